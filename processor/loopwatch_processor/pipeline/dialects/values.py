"""Attribute values, from the encoded AnyValue that the wire view hands over, and the limits on what is read of one."""

import logging
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, Final, TypeVar

import msgspec
from google.protobuf.message import DecodeError

from loopwatch_core.attributes import POLICY_VERSION
from loopwatch_processor.otlp.wire_format import read_varint
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

# A span's attribute values, in the order of its keys. Its layout says which is which.
Attributes = Sequence[bytes]

ALWAYS_READ = 2 * 1024**2  # bytes of one value
MAX_PARTS = 500_000  # of a longer one
HIDDEN = "__REDACTED__"  # OpenInference's word for content that was left out
STRING = ITEM = b"\x0a"  # the tag of a string, and that of an item in a list or a map

_STRING_TAG = STRING[0]
_INT_TAG = 0x18
_MAX_NAME = 200
_MAX_STAMP = 4096
_MEMO_SIZE = 32_768
_LONE_SURROGATE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)  # or what to keep

T = TypeVar("T")

_decode_json = msgspec.json.Decoder().decode


def content(raw: bytes) -> bytes:
    """A string's bytes, or any other value as JSON. Strings are cut out by hand, as nearly all values are one."""
    if len(raw) > 2 and raw[0] == _STRING_TAG:
        if raw[1] < 128:
            return raw[2:]
        if raw[2] < 128:
            return raw[3:]
        return raw[read_varint(raw, 1)[1] :]
    parsed = _parse(raw)
    if parsed.HasField("string_value"):
        return parsed.string_value
    return msgspec.json.encode(_plain(parsed))


def text(raw: bytes) -> str:
    return content(raw).decode("utf-8", "replace")


def label(raw: bytes) -> str:
    """For a short value, such as a name. An unset value reads as empty."""
    named = content(raw)[: 4 * _MAX_NAME].decode("utf-8", "replace")[:_MAX_NAME] if raw else ""
    # Some emitters write every value as JSON.
    return named[1:-1] if len(named) > 2 and named[0] == named[-1] == '"' else named


def span_name(raw: bytes) -> str:
    return raw[:_MAX_NAME].decode("utf-8", "replace")


def count(raw: bytes) -> int:
    """A whole number, also where it was sent as text. 0 if it is none."""
    size = len(raw)
    if 1 < size <= 4 and raw[0] == _INT_TAG:  # seven bits a byte, the lowest first
        number = raw[1] & 0x7F
        if size > 2:
            number += (raw[2] & 0x7F) << 7
        return number if size < 4 else number + ((raw[3] & 0x7F) << 14)
    digits = content(raw).removesuffix(b".0")
    return int(digits) if digits.isdigit() and len(digits) < 16 else 0


class _Memo(dict[bytes, T]):
    """Decodes on a miss. A hit costs no Python call, as one of `lru_cache` with a size check before it would."""

    def __init__(self, decode: Callable[[bytes], T]) -> None:
        self._decode = decode

    def __missing__(self, raw: bytes) -> T:
        decoded = self._decode(raw)
        if len(self) >= _MEMO_SIZE:
            self.clear()
        if len(raw) <= _MAX_NAME:
            self[raw] = decoded
        return decoded


LABELS = _Memo(label)
COUNTS = _Memo(count)
FIRST_WORDS = _Memo(lambda raw: "".join(re.findall(r"[A-Za-z][\w.-]{0,63}", label(raw))[:1]))  # of a list, or alone


def label_under(key: str, raw: bytes) -> str:
    """A policy stamp names every policy of its run, so it may be longer than other labels."""
    return text(raw)[:_MAX_STAMP] if key == POLICY_VERSION and len(raw) > _MAX_NAME else LABELS[raw]


def value(raw: bytes) -> Any:
    return _plain(_parse(raw))


def has_too_many_parts(encoded: bytes, separator: bytes) -> bool:
    """Each part becomes a Python object, which can take twenty times its bytes."""
    return len(encoded) > ALWAYS_READ and encoded.count(separator) > MAX_PARTS


def _parse(raw: bytes) -> view.AnyValue:
    if raw[:1] != STRING and has_too_many_parts(raw, ITEM):
        log.debug("a value has too many parts, and reads as unset")
        return view.AnyValue()
    try:
        return view.AnyValue.FromString(raw)
    except DecodeError as error:
        log.debug("an attribute's value is not valid protobuf, and reads as unset: %s", error)
        return view.AnyValue()


def _plain(parsed: view.AnyValue) -> Any:
    field = parsed.WhichOneof("value")
    if field is None:
        return None
    if field == "array_value":
        return [_plain(item) for item in parsed.array_value.values]
    if field == "kvlist_value":
        return {pair.key.decode("utf-8", "replace"): _plain(pair.value) for pair in parsed.kvlist_value.values}
    scalar = getattr(parsed, field)
    return scalar.decode("utf-8", "replace") if isinstance(scalar, bytes) else scalar


def json_data(encoded: bytes | str) -> Any:
    """None if it is not JSON, as when the emitter cut it at its length limit."""
    if len(encoded) > ALWAYS_READ and has_too_many_parts(
        encoded.encode() if isinstance(encoded, str) else encoded, b","
    ):
        log.debug("an attribute has too many parts to be read")
        return None
    try:
        return _decode_json(encoded)
    except (ValueError, RecursionError) as error:
        log.debug("an attribute is not JSON: %s", error)
    if isinstance(encoded, str):
        return None
    # It may be only one byte that is not UTF-8, or half of a character that the emitter cut in two.
    return json_data(_LONE_SURROGATE.sub(r"\1", encoded.decode("utf-8", "replace")))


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
