"""Propagates the current operation into threads, and as headers into `multiprocessing` children and process pools.

The app's own context variables are left as they are.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from multiprocessing.process import BaseProcess
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import remote
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.steps.operation import Operation, current, current_operation, thread_starters


def propagate_to_threads(patches: Patches) -> None:
    patches.replace(ThreadPoolExecutor, "submit", _thread_submit)
    patches.replace(threading.Thread, "start", _thread_start)


def _thread_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def wrapper(executor: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        operation = current()
        # That subclass pickles its jobs.
        if operation is None or type(executor).__name__ == "InterpreterPoolExecutor":
            return submit(executor, job, *args, **kwargs)
        # The pool may start a thread now, which will also serve other runs.
        return _within(None, submit, executor, partial(_within, operation, job), *args, **kwargs)

    return wrapper


def _within(operation: Operation | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current_operation.set(operation)
    try:
        return function(*args, **kwargs)
    finally:
        current_operation.reset(token)


def _thread_start(start: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(start)
    def wrapper(thread: threading.Thread, /, *args: Any, **kwargs: Any) -> Any:
        _note_starter(thread)
        return start(thread, *args, **kwargs)

    return wrapper


@guarded
def _note_starter(thread: threading.Thread) -> None:
    if (operation := current()) is not None:
        thread_starters[thread] = operation


@guarded
def propagate_to_processes(patches: Patches) -> None:
    from concurrent.futures import ProcessPoolExecutor  # that fails while the program exits

    patches.replace(BaseProcess, "start", _process_start)
    patches.replace(ProcessPoolExecutor, "submit", _process_submit)


@guarded
def current_headers() -> dict[str, str] | None:
    operation = current()
    if operation is None:
        return None
    operation.run.lose_sight()
    return remote.to_headers(operation.span, operation.step.agent, operation.conversation, operation.run.rules.routes)


def _process_start(start: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(start)
    def wrapper(process: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_pools = getattr(getattr(process, "_target", None), "__module__", "") == "concurrent.futures.process"
        if not (is_pools or process.daemon) and (headers := current_headers()):  # those go on to serve other runs
            vars(process)[remote.PROCESS_HEADERS] = headers
        return start(process, *args, **kwargs)

    return wrapper


def _process_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def wrapper(executor: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        headers = current_headers()
        return submit(executor, partial(_continuing, headers, job) if headers else job, *args, **kwargs)

    return wrapper


def _continuing(headers: dict[str, str], job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with remote.continuing(headers):
        return job(*args, **kwargs)
