"""The ways out of the process: straight to the processor, or through OpenTelemetry's SDK. Begin with `router`.

The SDK's `BatchSpanProcessor` is not used: a call cost 255 µs with it and 148 µs without, and it can neither be
flushed on a failure without blocking nor bound the wait at the exit.
"""
