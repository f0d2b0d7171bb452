"""Lets the spans that are waiting leave before SIGTERM ends a program that has no handler of its own.

The program must not be able to tell. `signal.signal` and `signal.getsignal` show `SIG_DFL` in our handler's place, so
code that calls the previous handler, or sets one only where there is none, does what it did without us. And a Python
handler runs only when the main thread runs Python, so the system has ours only while spans are waiting. That is
switched through Python's C API, as `signal.signal` is for the main thread alone.
"""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from loopwatch._faults import guarded

_lock = threading.RLock()  # the program must not set a handler between our look at the present one and our switch
_holders: set[object] = set()
_flush: Callable[[], object] | None = None  # set while this is installed
_trampoline: int | None = None  # the C function behind every Python handler

# What `signal` itself calls, so that a name which was imported from it earlier is covered too.
_signal: Any = sys.modules["_signal"]
_set_handler, _get_handler = _signal.signal, _signal.getsignal


def _system_handler() -> int | None:
    """None is the default action."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    address: int | None = get(signal.SIGTERM)
    return address


def _set_system_handler(address: int | None) -> None:
    put = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
    put(signal.SIGTERM, address)


@guarded
def install(flush: Callable[[], object]) -> None:
    """Does nothing off the main thread, or in a container's first process, which the default action does not end."""
    global _flush
    if _flush is None and os.name == "posix" and os.getpid() != 1 and _is_main_thread():
        with _lock:
            _flush = flush
            _signal.signal, _signal.getsignal = _set_hiding_ours, _get_hiding_ours
            _take_over()


def uninstall() -> None:
    global _flush
    with _lock:
        _flush = None
        _switch()
        if _get_handler(signal.SIGTERM) is _on_sigterm and _system_handler() is None and _is_main_thread():
            _set_handler(signal.SIGTERM, _signal.SIG_DFL)
        if _get_handler(signal.SIGTERM) is not _on_sigterm and _signal.signal is _set_hiding_ours:
            _signal.signal, _signal.getsignal = _set_handler, _get_handler


def hold(holder: object) -> None:
    """SIGTERM flushes first, until `release`."""
    _holders.add(holder)
    _switch()


def release(holder: object) -> None:
    _holders.discard(holder)
    _switch()


@guarded
def _switch() -> None:
    with _lock:
        # Native code, such as `faulthandler` or a JVM, may have set a handler that Python does not know of.
        if _get_handler(signal.SIGTERM) is _on_sigterm and _system_handler() in (None, _trampoline):
            _set_system_handler(_trampoline if _holders and _flush and not _is_a_child() else None)


@guarded
def _take_over() -> None:
    global _trampoline
    if _flush is not None and _system_handler() is None:
        _set_handler(signal.SIGTERM, _on_sigterm)
        _trampoline = _system_handler()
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


def _on_sigterm(_number: int, _frame: object) -> None:
    flush = _flush
    try:
        uninstall()  # a second signal ends the process at once
        if flush is not None:
            flush()
    finally:
        _set_system_handler(None)
        os.kill(os.getpid(), signal.SIGTERM)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_a_child() -> bool:
    """`Process.terminate` is how programs end a child that is stuck in native code. It flushes after each run."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.parent_process() is not None


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    _holders.clear()
    _switch()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
