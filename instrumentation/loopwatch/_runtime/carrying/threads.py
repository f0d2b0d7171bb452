"""Carries the current operation into worker threads. The app's own context variables are left as they are."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import context
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.steps.operation import Operation


def carry_context(patches: Patches) -> None:
    patches.replace(ThreadPoolExecutor, "submit", _carrying_submit)
    patches.replace(threading.Thread, "start", _carrying_start)


def _carrying_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def carry(executor: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        operation = context.current()
        # That subclass pickles its jobs.
        if operation is None or type(executor).__name__ == "InterpreterPoolExecutor":
            return submit(executor, job, *args, **kwargs)
        # The pool may start a thread now, which will also serve other runs.
        return _within(None, submit, executor, partial(_within, operation, job), *args, **kwargs)

    return carry


def _within(operation: Operation | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = context.variable.set(operation)
    try:
        return function(*args, **kwargs)
    finally:
        context.variable.reset(token)


def _carrying_start(start: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(start)
    def carry(thread: threading.Thread, /, *args: Any, **kwargs: Any) -> Any:
        _note_starter(thread)
        return start(thread, *args, **kwargs)

    return carry


@guarded
def _note_starter(thread: threading.Thread) -> None:
    if (operation := context.current()) is not None:
        context.thread_starters[thread] = operation
