"""A consumer's position on disk."""

import logging
import os
import struct
from pathlib import Path

from xxhash import xxh3_64_digest

from loopwatch_processor.transport.journal.directory import sync_directory

logger = logging.getLogger(__name__)

SUFFIX = ".cursor"
_FIELDS = struct.Struct("<QQ")  # sequence number, position
_SLOT_BYTES = 4096  # a block each, so that one torn write cannot reach both


class CursorFile:
    """Two checksummed slots, overwritten in turn.

    A torn write leaves the other slot intact. Unlike write-and-rename it needs no free space, and a full disk
    is when consumers most need to move on.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._sequence, self.position = self._load()

    def save(self, position: int) -> None:
        sequence = self._sequence + 1
        fields = _FIELDS.pack(sequence, position)
        is_new = not self._path.exists()
        with self._path.open("wb" if is_new else "r+b") as file:
            if is_new:
                file.write(bytes(2 * _SLOT_BYTES))
            file.seek(sequence % 2 * _SLOT_BYTES)
            file.write(fields + xxh3_64_digest(fields))
            file.flush()
            os.fsync(file.fileno())
        if is_new:
            sync_directory(self._path.parent)
        self._sequence, self.position = sequence, position

    def _load(self) -> tuple[int, int | None]:
        if not self._path.exists():
            return 0, None
        content = self._path.read_bytes()
        slots = [content[:_SLOT_BYTES], content[_SLOT_BYTES:]]
        intact = [_FIELDS.unpack_from(slot) for slot in slots if _is_intact(slot)]
        if not intact:
            logger.warning("%s is damaged. Its consumer starts again at the oldest record kept.", self._path)
            return 0, None
        sequence, position = max(intact)
        return sequence, position


def _is_intact(slot: bytes) -> bool:
    return slot.startswith(xxh3_64_digest(slot[: _FIELDS.size]), _FIELDS.size)
