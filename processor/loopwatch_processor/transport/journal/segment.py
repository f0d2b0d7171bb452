"""One file of the journal: how its header and records are laid out, and how what a crash left is repaired."""

import logging
import os
import struct
from collections.abc import Generator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from loopwatch_core.errors import UsageError
from loopwatch_processor.otlp.batch import Batch, BatchKind

logger = logging.getLogger(__name__)

MARKER = b"\xf5LWR"  # 0xF5 never occurs in UTF-8, so text in a payload cannot look like a record's start
_FIELDS = struct.Struct("<4sBIQd")  # marker, kind, payload length, position, received_at
_CHECKSUM_BYTES = 8
HEADER_BYTES = _FIELDS.size + _CHECKSUM_BYTES


class JournalEntry(NamedTuple):
    """A batch as it was read from the journal, with its position."""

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


MAGIC = b"LWJOURNL"
FORMAT_VERSION = 1
_HIGHEST_CREDIBLE_VERSION = 100  # the header has no checksum
HEADER = struct.Struct("<8sI")
NAME_PATTERN = "[0-9]" * 20 + ".segment"


@dataclass
class Segment:
    """Holds the positions from `start` up to `end`. Positions count the bytes of records only."""

    path: Path
    start: int
    end: int
    sealed: bool = False  # nothing more will be written to it

    @classmethod
    def starting_at(cls, directory: Path, start: int) -> "Segment":
        return cls(directory / f"{start:020d}.segment", start, start)

    @property
    def size_bytes(self) -> int:
        return self.offset_of(self.end)

    def offset_of(self, position: int) -> int:
        return HEADER.size + position - self.start

    def read(self, position: int, end: int) -> Generator[JournalEntry, None, None]:
        """The intact records from `position` up to `end`. Damage leaves a gap between their positions."""
        with self.path.open("rb") as file:
            while position < end:
                entry = self._read_exactly(file, position, end) or self._resynchronise(file, position + 1, end)
                if entry is None:
                    return
                yield entry
                position = entry.next_position

    def _read_exactly(self, file: BinaryIO, position: int, end: int) -> JournalEntry | None:
        file.seek(self.offset_of(position))
        return read_record(file, position, end)

    def _resynchronise(self, file: BinaryIO, position: int, end: int) -> JournalEntry | None:
        file.seek(self.offset_of(position))
        rest = file.read(end - position)
        found = rest.find(MARKER)
        while found >= 0:
            if entry := self._read_exactly(file, position + found, end):
                return entry
            found = rest.find(MARKER, found + 1)
        return None


def recover_segments(directory: Path) -> list[Segment]:
    """The directory's segments, oldest first, all sealed."""
    segments = [_load(path) for path in sorted(directory.glob(NAME_PATTERN))]
    for segment, following in pairwise(segments):
        segment.end = min(segment.end, following.start)  # the rest is a refused write that could not be undone
    if segments:
        _cut_torn_tail(segments[-1])
    for segment in segments:
        if segment.end == segment.start:
            segment.path.unlink()
    return [segment for segment in segments if segment.end > segment.start]


def _load(path: Path) -> Segment:
    with path.open("rb") as file:
        magic, version = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size, b"\0"))
    if magic != MAGIC or version > _HIGHEST_CREDIBLE_VERSION:
        logger.warning("The header of %s is damaged. Its intact records will still be read.", path)
    elif version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has journal format {version}, and this loopwatch reads up to {FORMAT_VERSION}. "
            "Upgrade loopwatch, or choose another directory with --data."
        )
    start = int(path.stem)
    return Segment(path, start, start + max(0, path.stat().st_size - HEADER.size), sealed=True)


def _cut_torn_tail(segment: Segment) -> None:
    intact_end = max((entry.next_position for entry in segment.read(segment.start, segment.end)), default=segment.start)
    if intact_end < segment.end:
        logger.warning("Cut a torn tail of %d bytes off %s.", segment.end - intact_end, segment.path)
        segment.end = intact_end
    with segment.path.open("r+b") as file:
        file.truncate(segment.size_bytes)
        # A killed process may have written whole records without syncing them. Readers are about to see them.
        os.fsync(file.fileno())
