"""Remembers that a destination has let a wait run out, so that the next waits for it are brief.

The memory is shared with forked children. Else each child of a pool would find out for itself, at the app's expense.
"""

import mmap
import struct
import time
from typing import Final, NamedTuple

_REMEMBERED_SECONDS: Final = 10.0
_RECORD: Final = struct.Struct("qd")  # a hash of the destination, and a monotonic time
_SLOTS: Final = 64

_shared = mmap.mmap(-1, _SLOTS * _RECORD.size)


class Wait(NamedTuple):
    """How long to wait for a destination. Unless it is exact, that is the time in which it has to take something."""

    seconds: float
    is_exact: bool = False  # the app has chosen it

    def patience(self, target: str) -> float:
        """The brief wait is enough for a destination that has come back, and is near."""
        return self.seconds / 25 if is_silent(target) and not self.is_exact else self.seconds


def note(target: str, is_silent: bool) -> None:
    until = time.monotonic() + _REMEMBERED_SECONDS if is_silent else 0.0
    _RECORD.pack_into(_shared, _offset(target), hash(target), until)


def is_silent(target: str) -> bool:
    known, until = _RECORD.unpack_from(_shared, _offset(target))
    return bool(known == hash(target) and time.monotonic() < until)


def _offset(target: str) -> int:
    return hash(target) % _SLOTS * _RECORD.size
