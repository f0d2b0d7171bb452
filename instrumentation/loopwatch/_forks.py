"""Fork safety: a child inherits no lock that another thread holds, no half-imported module and no open channel.

Every Python child of an instrumented program imports this, so it imports next to nothing.
"""

from __future__ import annotations

import os
import time
from _thread import RLock, get_ident
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LONGEST_WAIT = 10.0  # seconds. The other thread may need a module that the forking one is importing

_listeners: set[ref[Any]] = set()  # a WeakSet would be one more import

_gate = RLock()  # held across a fork
_busy: list[int] = []  # the threads that are inside `without_forks`
_registered: dict[str, object] = {}


class without_forks:
    """A block that another thread's fork waits for. It is for imports and set-up, and never waits on the network."""

    def __enter__(self) -> None:
        with _gate:
            _busy.append(get_ident())
        if not _registered:
            _register_ahead_of_the_library()

    def __exit__(self, *_error: object) -> None:
        _busy.remove(get_ident())


def tell_of_forks(listener: object) -> None:
    """While it lives, it gets `before_fork`, `after_fork_in_parent` and `after_fork_in_child`, if it has them."""
    with without_forks():
        _listeners.add(ref(listener, _listeners.discard))


def _close_gate() -> None:
    me, deadline = get_ident(), time.monotonic() + _LONGEST_WAIT
    _gate.acquire()
    while set(_busy) - {me} and time.monotonic() < deadline:
        _gate.release()
        time.sleep(0.001)
        _gate.acquire()


def _open_gate() -> None:
    """A hook that was registered while this fork waited is called too, though it has not closed the gate."""
    if _gate._is_owned():  # type: ignore[attr-defined]
        _gate.release()


def _open_gate_in_child() -> None:
    _busy[:] = [thread for thread in _busy if thread == get_ident()]
    _open_gate()


def _register_ahead_of_the_library() -> None:
    """The latest hook runs first. These two modules' hooks take locks that the thread we wait for may need."""
    import logging  # noqa: F401
    from contextlib import suppress

    with suppress(RuntimeError):  # it cannot be imported while the program exits
        import concurrent.futures.thread  # noqa: F401

    from loopwatch._faults import guarded

    def tell(method: str) -> None:
        for listener in [each() for each in list(_listeners)]:
            if hasattr(listener, method):
                guarded(getattr(listener, method))()

    if _registered.setdefault("hooks", tell) is tell and hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lambda: tell("before_fork"),
            after_in_parent=lambda: tell("after_fork_in_parent"),
            after_in_child=lambda: tell("after_fork_in_child"),
        )
        _register_gate()


def _register_gate() -> None:
    os.register_at_fork(before=_close_gate, after_in_parent=_open_gate, after_in_child=_open_gate_in_child)


if hasattr(os, "register_at_fork"):
    _register_gate()
