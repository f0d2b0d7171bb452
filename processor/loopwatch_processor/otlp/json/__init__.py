"""OTLP/JSON to protobuf.

The wire bytes are written directly, without the generated classes. That is fast, and it keeps fields that the
installed opentelemetry-proto is too old to know.
"""

from loopwatch_processor.otlp.json.request import Decoded, decode
from loopwatch_processor.otlp.json.syntax import InvalidJson

__all__ = ["Decoded", "InvalidJson", "decode"]
