"""Remembers that a destination has let a wait run out, so that the next waits for it are brief.

The memory is shared with forked children. Else each child of a pool would find out for itself, at the app's expense.
"""

import mmap
import struct
import time
from typing import Final

_REMEMBERED_SECONDS: Final = 10.0
_RECORD: Final = struct.Struct("qd")  # a hash of the destination, and a monotonic time
_SLOTS: Final = 64

_shared = mmap.mmap(-1, _SLOTS * _RECORD.size)


def note(target: str, is_silent: bool) -> None:
    until = time.monotonic() + _REMEMBERED_SECONDS if is_silent else 0.0
    _RECORD.pack_into(_shared, _offset(target), hash(target), until)


def is_silent(target: str) -> bool:
    known, until = _RECORD.unpack_from(_shared, _offset(target))
    return bool(known == hash(target) and time.monotonic() < until)


def patience(target: str, seconds: float) -> float:
    """How long to wait for it. The brief wait is enough for one that has come back, and is near."""
    return seconds / 25 if is_silent(target) else seconds


def _offset(target: str) -> int:
    return hash(target) % _SLOTS * _RECORD.size
