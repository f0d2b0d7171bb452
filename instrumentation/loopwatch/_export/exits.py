"""The ways in which a process stops without running `atexit`: `os._exit`, SIGTERM, and a platform that freezes it."""

import _thread
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Final, NoReturn

from loopwatch._export import sigterm
from loopwatch._export.backlog import LONGEST_WAIT_SECONDS
from loopwatch._faults import guarded, log

# AWS Lambda and Netlify, Google's Cloud Run functions, Azure Functions, and Vercel.
_FUNCTIONS: Final = "AWS_LAMBDA_FUNCTION_NAME", "FUNCTION_TARGET", "FUNCTIONS_WORKER_RUNTIME", "VERCEL"
_CONTAINERS: Final = "K_SERVICE"  # Cloud Run and Knative, which serve many requests at once


class RunEnds:
    """Says whether a run's end has to wait for its spans, because the process may stop right after it."""

    def __init__(self) -> None:
        self._is_function = any(map(os.environ.get, _FUNCTIONS))
        self._is_container = bool(os.environ.get(_CONTAINERS))

    def must_flush(self) -> bool:
        """A server's event loop is not held up for it, unless the platform leaves no choice."""
        if self._is_function:
            return True
        if multiprocessing.parent_process() is not None:  # its parent may terminate it as soon as it has answered
            target = getattr(multiprocessing.current_process(), "_target", None)
            owner = getattr(target, "__module__", "")
            if owner == "multiprocessing.pool":
                return True
            # An executor lets its workers leave by themselves.
            if owner != "concurrent.futures.process":
                if threading.current_thread() is threading.main_thread() and not _is_in_event_loop():
                    return True
                sigterm.cover_this_child()
        return self._is_container and not _is_in_event_loop()


def _is_in_event_loop() -> bool:
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return running_loop is not None and running_loop() is not None


@guarded
def on_own_thread(work: Callable[[], object], seconds: float = LONGEST_WAIT_SECONDS) -> bool:
    """Whether it ended in time. The caller may be a signal handler, and so hold any lock that the work needs."""
    done = _thread.allocate_lock()
    done.acquire()

    def run() -> None:
        try:
            guarded(work)()
        finally:
            done.release()

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError as error:  # as in an exit handler, on Python 3.12
        log.debug("loopwatch: sending spans on the app's own thread: %s", error)
        run()
    return done.acquire(timeout=seconds)


def closing_first(close: Callable[[], None], exit_now: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
    """Wraps `os._exit`, by which the children of multiprocessing, Celery, RQ and `os.fork` leave."""

    @wraps(exit_now)
    def _exit(status: int) -> NoReturn:
        try:
            close()
        finally:
            exit_now(status)

    return _exit
