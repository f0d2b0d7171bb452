"""How one batch is laid out on disk."""

import struct
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from loopwatch_processor.otlp.batch import Batch, BatchKind

MARKER = b"\xf5LWR"  # 0xF5 never occurs in UTF-8, so text in a payload cannot look like a record's start
_FIELDS = struct.Struct("<4sBIQd")  # marker, kind, payload length, position, received_at
_CHECKSUM_BYTES = 8
HEADER_BYTES = _FIELDS.size + _CHECKSUM_BYTES


class JournalEntry(NamedTuple):
    batch: Batch
    position: int
    next_position: int
    received_at: float  # wall-clock seconds


def record_size(batch: Batch) -> int:
    return HEADER_BYTES + len(batch.payload)


def encode_header(batch: Batch, position: int, received_at: float) -> bytes:
    fields = _FIELDS.pack(MARKER, batch.kind, len(batch.payload), position, received_at)
    return fields + _checksum(fields, batch.payload)


def read_record(file: BinaryIO, position: int, end: int) -> JournalEntry | None:
    """The record at the file's offset, or None unless it is whole, belongs at `position` and stops by `end`."""
    header = file.read(HEADER_BYTES)
    if len(header) < HEADER_BYTES:
        return None
    marker, kind, length, own_position, received_at = _FIELDS.unpack_from(header)
    next_position = position + HEADER_BYTES + length
    if marker != MARKER or own_position != position or next_position > end:
        return None
    payload = file.read(length)
    if header[_FIELDS.size :] != _checksum(header[: _FIELDS.size], payload):
        return None
    return JournalEntry(Batch(BatchKind(kind), payload), position, next_position, received_at)


def _checksum(fields: bytes, payload: bytes) -> bytes:
    # Seeding covers both parts without joining them, which would copy the payload.
    return xxh3_64_intdigest(payload, seed=xxh3_64_intdigest(fields)).to_bytes(_CHECKSUM_BYTES, "little")
