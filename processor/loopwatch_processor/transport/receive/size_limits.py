"""The limits on a request's parts, and on the memory of all requests being received.

The parts of a large request are counted before it is parsed, since an empty one takes 2 bytes to send and 100 or more
to hold. The counting allocates nothing for a part, and stops at the limit.
"""

import threading
from typing import Final, TypeAlias

from loopwatch_processor.common import limits
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.otlp.wire_format import DELIMITED, FIXED_SIZES, VARINT, read_varint
from loopwatch_processor.transport.receive.refusals import PushedBack, TooLarge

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
        _FieldWalk(payload).through(0, len(payload), _REQUESTS[batch.kind])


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


class _FieldWalk:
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


SHARED_BYTES: Final = 32 << 20
SMALL_REQUEST: Final = 1 << 20  # these never wait: the number of workers bounds them
_WAIT_SECONDS: Final = 2.0


class RequestMemory:
    """Requests grow as they are read. One at a time may outgrow what is shared, so that one can always finish."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._shares: dict[MemoryReservation, int] = {}
        self._exempt: MemoryReservation | None = None

    def grant(self, reservation: "MemoryReservation") -> None:
        with self._changed:
            if not self._changed.wait_for(
                lambda: self._fits(reservation) or self._exempt in (None, reservation), _WAIT_SECONDS
            ):
                limits.hit("request_memory")
                raise PushedBack("loopwatch is busy with other large requests. Try again shortly.")
            if self._exempt is not reservation and self._fits(reservation):
                self._shares[reservation] = reservation.size
            elif self._exempt is None:
                self._exempt = reservation
                self._shares.pop(reservation, None)
                self._changed.notify_all()

    def release(self, reservation: "MemoryReservation") -> None:
        with self._changed:
            self._shares.pop(reservation, None)
            if self._exempt is reservation:
                self._exempt = None
            self._changed.notify_all()

    def _fits(self, reservation: "MemoryReservation") -> bool:
        return sum(self._shares.values()) - self._shares.get(reservation, 0) + reservation.size <= SHARED_BYTES


class MemoryReservation:
    """The memory of one request, as it came and decompressed."""

    def __init__(self, memory: RequestMemory) -> None:
        self.size = 0
        self._memory = memory

    def grow(self, size: int) -> None:
        """Raises PushedBack if no room comes free."""
        self.size += size
        if self.size > SMALL_REQUEST:
            self._memory.grant(self)

    def release(self) -> None:
        if self.size > SMALL_REQUEST:
            self._memory.release(self)
