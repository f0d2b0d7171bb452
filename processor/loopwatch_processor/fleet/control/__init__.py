"""The control service, on the OTLP/gRPC port."""
