"""Counts the parts of a large request before it is parsed: an empty one takes 2 bytes to send and 100 or more to hold.

The counting allocates nothing for a part, and stops at the limit.
"""

from typing import Final, TypeAlias

from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.receive.refusals import TooLarge
from loopwatch_processor.wire_format import DELIMITED, FIXED_SIZES, VARINT, read_varint

MAX_RECORDS: Final = 200_000  # spans or log records, with their scopes and resources
MAX_FIELDS: Final = 3_000_000
MAX_JSON_VALUES: Final = 5_000_000

_Layout: TypeAlias = dict[int, "_Layout"]  # by field number, the messages in a message that are looked into

_ATTRIBUTE: Final[_Layout] = {}
_RESOURCE: Final[_Layout] = {1: _ATTRIBUTE}
_SPAN: Final[_Layout] = {9: _ATTRIBUTE, 11: {3: _ATTRIBUTE}}
_LOG_RECORD: Final[_Layout] = {6: _ATTRIBUTE}
_REQUESTS: Final[dict[BatchKind, _Layout]] = {
    BatchKind.TRACES: {1: {1: _RESOURCE, 2: {2: _SPAN}}},
    BatchKind.LOGS: {1: {1: _RESOURCE, 2: {2: _LOG_RECORD}}},
}
_PRINTABLE: Final = bytes(range(32, 256))
_NOT_JSON_SYNTAX: Final = bytes(set(range(256)) - set(b'"{[,'))
_PIECE_BYTES: Final = 1 << 20


def check_records(count: int) -> None:
    if count > MAX_RECORDS:
        raise TooLarge(f"has over {MAX_RECORDS:,} spans, log records, scopes and resources")


def check_protobuf(batch: Batch) -> None:
    payload = batch.payload
    if len(payload) <= 2 * MAX_FIELDS:
        return
    # A field under 32 bytes has a tag or a length that is not printable. That spares most requests the walk.
    if len(payload.translate(None, _PRINTABLE)) + len(payload) // 32 > MAX_FIELDS:
        _Walk(payload).through(0, len(payload), _REQUESTS[batch.kind])


def check_json(data: bytes) -> None:
    """An object or an array counts as two values, as it takes that much more memory."""
    if len(data) <= MAX_JSON_VALUES // 2 or _values_in(data) <= MAX_JSON_VALUES:
        return
    syntax = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_JSON_SYNTAX)
    values = quotes = 0
    for start in range(0, len(syntax), _PIECE_BYTES):
        between_quotes = syntax[start : start + _PIECE_BYTES].split(b'"')
        values += _values_in(b"".join(between_quotes[quotes % 2 :: 2]))
        quotes += len(between_quotes) - 1
        if values > MAX_JSON_VALUES:
            raise TooLarge(f"has over {MAX_JSON_VALUES:,} JSON values")


def _values_in(text: bytes) -> int:
    return text.count(b",") + 2 * (text.count(b"{") + text.count(b"["))


class _Walk:
    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._fields = 0

    def through(self, at: int, end: int, layout: _Layout) -> None:
        """Damage ends the walk through this message, as it ends the parsing of it."""
        payload = self._payload
        while at < end:
            self._fields += 1
            if self._fields > MAX_FIELDS:
                raise TooLarge(f"has over {MAX_FIELDS:,} fields and attributes")
            tag, at = read_varint(payload, at)
            if tag & 7 == DELIMITED:
                size, start = read_varint(payload, at)
                at = start + size
                inner = layout.get(tag >> 3)
                if inner is not None and not self._is_pair(inner, start, min(at, end)):
                    self.through(start, min(at, end), inner)
            else:
                at = read_varint(payload, at)[1] if tag & 7 == VARINT else at + FIXED_SIZES.get(tag & 7, 0)

    def _is_pair(self, layout: _Layout, start: int, end: int) -> bool:
        """Whether it is an attribute of one key and one value, which counts as one field."""
        if layout is not _ATTRIBUTE or end - start < 4 or self._payload[start] != 0x0A:
            return False
        size, at = read_varint(self._payload, start + 1)
        if at + size >= end or self._payload[at + size] != 0x12:
            return False
        return sum(read_varint(self._payload, at + size + 1)) == end
