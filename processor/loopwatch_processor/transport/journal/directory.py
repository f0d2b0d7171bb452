"""The journal's directory: its lock, durable appends, and the files that hold the consumers' positions."""

import errno
import logging
import os
import struct
import sys
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_64_digest

from loopwatch_core.errors import UsageError

logger = logging.getLogger(__name__)

_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
_JOINED_UP_TO = 1 << 20

if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

    def sync_directory(directory: Path) -> None:
        """Windows cannot open a directory to sync it."""

else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def sync_directory(directory: Path) -> None:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def lock_directory(directory: Path) -> BinaryIO:
    """Creates and locks the directory. The lock lasts until the returned file is closed or the process dies."""
    _create(directory)
    if not os.access(directory, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    lock_file = (directory / "lock").open("ab")
    try:
        _lock(lock_file)
    except (BlockingIOError, PermissionError) as error:
        lock_file.close()
        raise UsageError(
            f"Another loopwatch processor is using {directory}. Stop it, or choose another directory with --data."
        ) from error
    return lock_file


def append_durably(path: Path, pieces: list[bytes], is_new: bool) -> None:
    """With few system calls, since after each one the thread waits its turn behind the judge.

    The file is opened each time, so that a write to one that someone has deleted fails.
    """
    descriptor = os.open(path, _APPEND | os.O_CREAT | os.O_TRUNC if is_new else _APPEND, 0o666)
    try:
        for piece in [b"".join(pieces)] if sum(map(len, pieces)) <= _JOINED_UP_TO else pieces:
            rest = memoryview(piece)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    if is_new:
        sync_directory(path.parent)


def _create(directory: Path) -> None:
    missing = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # spans can hold prompts
    for path in missing:
        sync_directory(path.parent)


CURSOR_SUFFIX = ".cursor"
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
