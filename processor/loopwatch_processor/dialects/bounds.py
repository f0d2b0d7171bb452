"""Limits on what is read of one attribute."""

from itertools import accumulate
from typing import Final

from loopwatch_processor.dialects.values import ITEM, STRING, content, has_too_many_parts
from loopwatch_proto import otlp_view_pb2 as view

MAX_ATTRIBUTE: Final = 16 * 1024**2
MAX_KEYS: Final = 20_000  # of one span
MAX_EVENTS: Final = 10_000  # the last of a span
MAX_DEPTH: Final = 512

_KEPT_END: Final = 64 * 1024
_GAP: Final = b"\n...\n"  # never valid JSON, so that a prompt with its middle gone is not read as whole
_SEARCHED: Final = 256 * 1024
_STEPS: Final = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NO_BRACKETS: Final = bytes(set(range(256)) - set(b"[{]}"))


def is_too_large(raw: bytes) -> bool:
    return len(raw) > MAX_ATTRIBUTE or has_too_many_parts(raw, b"," if raw.startswith(STRING) else ITEM)


def shortened(raw: bytes) -> bytes:
    """Both ends of a string, as if its emitter had cut it. Any other value is left unset."""
    if not raw.startswith(STRING):
        return b""
    start = content(raw[: 2 * _KEPT_END])[:_KEPT_END]  # of a part, since `content` copies
    return view.AnyValue(string_value=start + _GAP + raw[-_KEPT_END:]).SerializeToString()


def is_too_deep(text: bytes) -> bool:
    steps = text[:_SEARCHED].translate(_STEPS, _NO_BRACKETS)
    return len(steps) > MAX_DEPTH and max(accumulate(memoryview(steps).cast("b"))) > MAX_DEPTH
