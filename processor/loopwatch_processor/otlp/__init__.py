"""OTLP requests as protobuf bytes, and their translation from JSON."""
