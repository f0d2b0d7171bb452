"""Which step the running code gives evidence to, and which code is the user's own."""

import os
import sys
import sysconfig
from functools import lru_cache
from types import CodeType, FrameType
from typing import Final

from loopwatch import _faults
from loopwatch._runtime.steps.below import Below, diverted
from loopwatch._runtime.steps.operation import current, current_operation
from loopwatch._runtime.steps.undeclared import undeclared_tools
from loopwatch_core import vocabulary

_OURS: Final = os.path.dirname(_faults.__file__) + os.sep  # noqa: PTH120
_RUNS_TASKS: Final = os.sep.join((sysconfig.get_path("stdlib"), "asyncio", "events.py"))  # noqa: PTH118
_LIBRARY_FOLDERS: Final = (
    sysconfig.get_path("stdlib") + os.sep,
    _OURS,
    os.path.dirname(vocabulary.__file__) + os.sep,  # noqa: PTH120
    "<frozen ",
)


def open_below() -> Below | None:
    """The evidence of the step that the running code is directly inside. A model call takes none."""
    if (below := diverted.get()) is not None:
        return below
    operation = current_operation.get(None) or current()  # a tiny query takes little longer than a call of ours
    if operation is not None and operation.below is not None and not operation.ended:
        return operation.below
    below = operation.open_below() if operation is not None else None
    if below is None and (tools := undeclared_tools.get()) is not None:
        return tools.open_below(is_library) if operation is None or operation.step.kind == "agent" else None
    return below


@lru_cache(maxsize=4096)
def is_library(path: str) -> bool:
    return path.startswith(_LIBRARY_FOLDERS) or "site-packages" in path or "dist-packages" in path


def place_of(code: CodeType, line: int | None) -> str:
    return f"{os.path.basename(code.co_filename)}:{line}"  # noqa: PTH119


def users_place() -> str:
    """The innermost line of the user's code in this thread or task, or "" if there is none."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_library(path := frame.f_code.co_filename):
        frame = None if path == _RUNS_TASKS else frame.f_back
    return place_of(frame.f_code, frame.f_lineno) if frame is not None else ""


def steps_place() -> str:
    """The first line of the open step's function, or "" if that is not the user's."""
    code = getattr(getattr(current(), "function", None), "__code__", None)
    return place_of(code, code.co_firstlineno) if code is not None and not is_library(code.co_filename) else ""


def is_called_by_user() -> bool:
    """Whether the nearest code on the stack that is not ours is the user's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    return not is_library(frame.f_code.co_filename)
