"""OTLP requests as protobuf bytes, and their translation from JSON and from trace files."""
