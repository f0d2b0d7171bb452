"""OTLP/JSON to protobuf.

The wire bytes are written directly, without the generated classes. On the tau-bench traces that took 15 µs a span,
against 106 µs with `json_format.ParseDict`. It also rejects span by span, takes ids in hex, and keeps fields that the
installed opentelemetry-proto is too old to know.
"""

from loopwatch_processor.otlp.json.request import Decoded, decode
from loopwatch_processor.otlp.json.syntax import InvalidJson

__all__ = ["Decoded", "InvalidJson", "decode"]
