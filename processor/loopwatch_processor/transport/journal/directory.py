"""The journal's directory: owning it, and making what is in it durable."""

import errno
import os
import sys
from pathlib import Path
from typing import BinaryIO

from loopwatch_core.errors import UsageError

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


def claim_directory(directory: Path) -> BinaryIO:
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
