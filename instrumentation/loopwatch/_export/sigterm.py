"""Lets the spans that are waiting leave before SIGTERM ends a program that has no handler of its own.

The program must not be able to tell. `signal.signal` and `signal.getsignal` show `SIG_DFL` in our handler's place, so
code that calls the previous handler, or sets one only where there is none, does what it did without us. And a Python
handler runs only when the main thread runs Python, so the system has ours only while spans are waiting. That is
switched through C, as `signal.signal` is for the main thread alone.
"""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from loopwatch._faults import guarded

_lock = threading.RLock()  # the program must not set a handler between our look at the present one and our switch
_holders: set[object] = set()
_forking: set[int] = set()  # threads
_flush: Callable[[], object] | None = None  # set while this is installed
_trampoline: int | None = None  # the C function behind every Python handler
_is_armed = False  # whether we gave that to the system
_is_ending = False
_covered_child = 0  # a process id

# What `signal` itself calls, so that a name which was imported from it earlier is covered too.
_signal: Any = sys.modules["_signal"]
_set_handler, _get_handler = _signal.signal, _signal.getsignal


class _System(NamedTuple):
    """The handlers that the operating system knows, as addresses. None is the default action."""

    get: Callable[[int], int | None]
    set: Callable[[int, int | None], int | None]  # gives the one before


@cache
def _system() -> _System:
    """glibc's `sysv_signal` restores the default as the signal comes, which lets another thread see that it came."""
    from ctypes import PYFUNCTYPE, c_int, c_void_p, pythonapi

    setter = "sysv_signal" if hasattr(pythonapi, "sysv_signal") else "PyOS_setsig"
    return _System(
        PYFUNCTYPE(c_void_p, c_int)(("PyOS_getsig", pythonapi)),
        PYFUNCTYPE(c_void_p, c_int, c_void_p)((setter, pythonapi)),
    )


@guarded
def install(flush: Callable[[], object]) -> None:
    """Does nothing off the main thread, or in a container's first process, which the default action does not end."""
    global _flush
    if _flush is None and os.name == "posix" and os.getpid() != 1 and _is_main_thread():
        with _lock:
            _flush = flush
            _signal.signal, _signal.getsignal = _set_hiding_ours, _get_hiding_ours
            _take_over()


@guarded
def uninstall() -> None:
    global _flush
    with _lock:
        _holders.clear()
        _switch()
        _flush = None
        if _is_ours() and _is_main_thread() and _system().get(signal.SIGTERM) is None:
            _set_handler(signal.SIGTERM, _signal.SIG_DFL)
        if not _is_ours() and _signal.signal is _set_hiding_ours:
            _signal.signal, _signal.getsignal = _set_handler, _get_handler


@guarded
def hold(holder: object, is_held: bool = True) -> None:
    """While anything holds it, SIGTERM flushes first. A holder's own thread has to say so again every so often."""
    (_holders.add if is_held else _holders.discard)(holder)
    _switch()


@guarded
def cover_this_child() -> None:
    """For a child of `multiprocessing` that serves many runs at once, and so cannot flush after each."""
    global _covered_child
    if _covered_child != os.getpid():
        _covered_child = os.getpid()
        _switch()


def _switch() -> None:
    global _is_armed
    with _lock:
        if not _is_ours() or _is_ending:
            return
        present = _system().get(signal.SIGTERM)
        if present not in (None, _trampoline):  # native code, such as `faulthandler` or a JVM, has set a handler
            return
        was_armed, _is_armed = _is_armed, bool(_holders and _flush and not _forking and not _is_left_alone())
        if _is_armed != was_armed:
            present = _system().set(signal.SIGTERM, _trampoline if _is_armed else None)
        if was_armed and present is None:  # it came, and the main thread is in native code
            _thread.start_new_thread(_on_sigterm, ())


@guarded
def _take_over() -> None:
    global _trampoline, _is_armed
    _is_armed = False
    if _flush is not None and not _is_ending and _system().get(signal.SIGTERM) is None:
        _set_handler(signal.SIGTERM, _on_sigterm)
        _trampoline = _system().get(signal.SIGTERM)
        _system().set(signal.SIGTERM, None)
        _switch()


def _set_hiding_ours(number: int, handler: object, /) -> object:
    if number != signal.SIGTERM:
        return _set_handler(number, handler)
    with _lock:
        previous = _set_handler(number, handler)
        _take_over()  # a server that has shut down restores the default, and raises the signal again
    return _signal.SIG_DFL if previous is _on_sigterm else previous


def _get_hiding_ours(number: int, /) -> object:
    handler = _get_handler(number)
    return _signal.SIG_DFL if handler is _on_sigterm else handler


def _on_sigterm(*_: object) -> None:
    global _is_ending
    _is_ending = True
    try:
        _system().set(signal.SIGTERM, None)  # a second signal ends the process at once
        if _flush is not None:
            _flush()
    finally:
        _system().set(signal.SIGTERM, None)
        os.kill(os.getpid(), signal.SIGTERM)


def _is_ours() -> bool:
    return _get_handler(signal.SIGTERM) is _on_sigterm


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_left_alone() -> bool:
    """`Process.terminate` is how programs end a child that is stuck in native code. Most flush after each run."""
    multiprocessing = sys.modules.get("multiprocessing")
    return (
        multiprocessing is not None and multiprocessing.parent_process() is not None and _covered_child != os.getpid()
    )


@guarded
def _before_fork() -> None:
    """Python forgets a signal that a new child has caught, so `terminate` right after `start` would not end it."""
    _forking.add(_thread.get_ident())
    _switch()


@guarded
def _after_fork_in_parent() -> None:
    _forking.discard(_thread.get_ident())
    _switch()


def _after_fork_in_child() -> None:
    global _lock, _is_ending
    _lock, _is_ending = threading.RLock(), False
    _holders.clear()
    _forking.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
