"""Sets up the allocator and the garbage collector for judging, and makes up for it now and then."""

import ctypes
import gc
import platform
import time
from typing import Final

_MALLOC_OPTIONS: Final = {
    "M_TRIM_THRESHOLD": (-1, 32 << 20),
    "M_MMAP_THRESHOLD": (-3, 16 << 20),
    "M_ARENA_MAX": (-8, 1),
}
_TIDY_EVERY: Final = 60.0


def collect_seldom() -> None:
    """Judging makes many short-lived containers and no cycles, so frequent collections would find nothing."""
    gc.set_threshold(50_000, 20, 20)


class Heap:
    def __init__(self) -> None:
        """Each batch needs a few large buffers for a moment, for which glibc would have the kernel clear new pages."""
        self._glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._tidied_at = time.monotonic()
        if self._glibc is not None:
            for option, value in _MALLOC_OPTIONS.values():
                self._glibc.mallopt(option, value)

    def settle(self) -> None:
        """For when the process has started: what it has made so far stays."""
        gc.freeze()
        collect_seldom()

    def tidy_if_due(self) -> None:
        """At those thresholds a full collection would never come, and libraries do leave cycles."""
        if time.monotonic() - self._tidied_at >= _TIDY_EVERY:
            gc.collect()
            if self._glibc is not None:
                self._glibc.malloc_trim(0)
            self._tidied_at = time.monotonic()
