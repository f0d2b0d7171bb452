"""Runs in the measured processor, and gives each thread's name to the kernel, as Python itself does from 3.14."""

import threading
from contextlib import suppress
from pathlib import Path

_start = threading.Thread.start


def _start_named(thread: threading.Thread) -> None:
    _start(thread)
    with suppress(FileNotFoundError, ProcessLookupError):  # it has ended already
        Path(f"/proc/self/task/{thread.native_id}/comm").write_text(thread.name[:15])


threading.Thread.start = _start_named
