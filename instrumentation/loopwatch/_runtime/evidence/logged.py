"""Takes the exceptions that a step logs. Before Python 3.12, that is the only sight of a handler."""

import logging
import sys

from loopwatch import _faults
from loopwatch._runtime.evidence.places import is_library, open_below, place_of
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.steps.below import watch
from loopwatch._runtime.steps.errors import is_error
from loopwatch._runtime.steps.operation import current
from loopwatch_core.outcome.dependencies import Caught


def install(patches: Patches) -> None:
    patches.after(logging.Logger, "handle", _see_record)


def _see_record(_result: None, logger: logging.Logger, record: logging.LogRecord) -> None:
    if not watch.open or logger is _faults.log or logger.disabled:
        return
    error = _logged_error(record)
    if error is None or not is_error(error) or (below := open_below()) is None:
        return
    catcher = error.__traceback__
    body = getattr(getattr(current(), "function", None), "__code__", None)
    if catcher is not None and (not is_library(catcher.tb_frame.f_code.co_filename) or catcher.tb_frame.f_code is body):
        place = place_of(catcher.tb_frame.f_code, catcher.tb_lineno)
        if watch.cover is None and record.levelno < logging.ERROR:
            # A retry cannot be seen here, and below that level is how one is announced.
            below.caught = Caught(type(error).__name__, place)
        elif watch.cover is None or below.caught is None or not below.caught.is_of(error, place):
            below.see_caught(error, place, is_broad=True)
    elif below.caught is None and not isinstance(error, ImportError):  # libraries log each extra that is missing
        below.caught, below.is_doubtful = Caught(type(error).__name__, ""), True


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
