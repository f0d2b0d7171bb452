"""Names the exception that a call swallowed before it failed silently: its type and place, never its message.

Python 3.12 and later report each exception that passes through a frame. On every version, the log is a source too.
"""

import atexit
import logging
import os
import sys
import sysconfig
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, TracebackType
from typing import Any, Final

from loopwatch import _faults
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.steps.calls import Call
from loopwatch._runtime.steps.operation import current, current_operation
from loopwatch_core.outcome.exceptions import Raised

_SPARE_TOOL_IDS: Final = (4, 3)  # the others are set aside for debuggers, coverage, profilers and optimizers
_LIBRARY_FOLDERS: Final = (
    sysconfig.get_path("stdlib") + os.sep,
    os.path.dirname(_faults.__file__) + os.sep,  # noqa: PTH120
    "<frozen ",
)

_current = current_operation.get  # for libraries, `threading` included, where asking for the current thread is not safe


def install(patches: Patches) -> None:
    """Until the patches are undone."""
    patches.after(logging.Logger, "handle", _see_record)
    if (stop := _start_monitoring()) is not None:
        patches.on_undo(stop)


# From the interpreter


@_faults.guarded
def _start_monitoring() -> Callable[[], None] | None:
    """Returns the function that stops it."""
    monitoring: Any = getattr(sys, "monitoring", None)
    tool = monitoring and next((id for id in _SPARE_TOOL_IDS if monitoring.get_tool(id) is None), None)
    if tool is None:
        return None
    # Not EXCEPTION_HANDLED: where its callback cannot run, as at the recursion limit, the app's handler is skipped.
    callbacks = {monitoring.events.RAISE: _see_raise, monitoring.events.PY_UNWIND: _see_unwind}
    monitoring.use_tool_id(tool, "loopwatch")
    for event, callback in callbacks.items():
        monitoring.register_callback(tool, event, callback)
    monitoring.set_events(tool, sum(callbacks))

    def stop() -> None:
        atexit.unregister(stop)
        if monitoring.get_tool(tool) != "loopwatch":  # `uninstrument()` in a later exit handler
            return
        monitoring.set_events(tool, 0)
        for event in callbacks:
            monitoring.register_callback(tool, event, None)
        monitoring.free_tool_id(tool)

    atexit.register(stop)  # finalizers still raise after the modules that the callbacks need are gone
    return stop


def _see_raise(code: CodeType, _offset: int, error: BaseException) -> None:
    """An exception has reached a frame. It counts as caught there unless the frame then unwinds."""
    try:
        # A framework raises a dozen exceptions for each call, so those get by with no further Python frame.
        if _is_library(code.co_filename) and code is not getattr(_current(None), "code", None):
            return
        if (call := _call_to_tell(error)) is not None and error.__traceback__ is not None:
            call.step.caught = _describe(error, error.__traceback__)
    except Exception:  # even a log line could fail here, with the stack or the memory used up
        _faults.counts["watching exceptions"] += 1


def _see_unwind(code: CodeType, _offset: int, error: BaseException) -> None:
    try:
        operation = _current(None)
        if operation is None or not operation.step.caught:  # nothing to take back, as nearly always
            return
        if (call := _call_to_tell(error)) is not None and _is_users(code, call):
            call.step.caught = ""
    except Exception:
        _faults.counts["watching exceptions"] += 1


def _call_to_tell(error: BaseException) -> Call | None:
    call = current()
    return call if isinstance(call, Call) and not call.ended and _is_error(error) else None


# From the log


def _see_record(_result: None, logger: logging.Logger, record: logging.LogRecord) -> None:
    call = current()
    if not isinstance(call, Call) or call.ended or logger is _faults.log or logger.disabled:
        return
    error = _logged_error(record)
    if error is None or not _is_error(error):
        return
    catcher = error.__traceback__
    if catcher is not None and _is_users(catcher.tb_frame.f_code, call):
        call.step.caught = _describe(error, catcher)
    elif not call.step.caught and not isinstance(error, ImportError):  # libraries log each extra that is missing
        call.step.caught = type(error).__name__


def _logged_error(record: logging.LogRecord) -> BaseException | None:
    """The exception that came with the record, else the one in whose `except` block it was logged."""
    attached = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
    for value in (attached, record.msg, *(record.args if isinstance(record.args, tuple) else ())):
        if isinstance(value, BaseException):
            return value
    _, handled, catcher = sys.exc_info()
    if catcher is None:
        return None
    code = catcher.tb_frame.f_code
    return handled if (code.co_filename, code.co_name) == (record.pathname, record.funcName) else None


# For both


def _describe(error: BaseException, catcher: TracebackType) -> str:
    file = os.path.basename(catcher.tb_frame.f_code.co_filename)  # noqa: PTH119
    return f"{type(error).__name__} at {file}:{catcher.tb_lineno}"


def _is_users(code: CodeType, call: Call) -> bool:
    """Libraries steer with exceptions all the time. The tool's own body counts wherever it is installed."""
    return not _is_library(code.co_filename) or code is call.code


@lru_cache(maxsize=2048)
def _is_library(path: str) -> bool:
    return path.startswith(_LIBRARY_FOLDERS) or "site-packages" in path or "dist-packages" in path


def _is_error(error: BaseException) -> bool:
    if not isinstance(error, Exception) or isinstance(error, (StopIteration, StopAsyncIteration)):
        return False
    return not any(Raised(base.__name__).is_pause for base in type(error).__mro__)
