"""One file of the journal: a header, then records."""

import struct
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from loopwatch_processor.transport.journal.records import MARKER, JournalEntry, read_record

MAGIC = b"LWJOURNL"
FORMAT_VERSION = 1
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
