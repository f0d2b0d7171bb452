"""The ways out of the process: straight to the processor, or through OpenTelemetry's SDK."""
