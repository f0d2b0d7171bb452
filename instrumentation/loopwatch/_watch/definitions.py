"""Calls back between the lines of a module's top level, while it runs.

A script has no import to hook, and a module may use or store a function before its own import has finished. So a
trace function is set, only in that thread and only until the names that are waited for have been defined.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    # Gets the module's frame, and says whether it is still waiting for something.
    Listener = Callable[[FrameType], bool]

_listeners: dict[int, Listener] = {}  # by the id of a module's globals


def follow(namespace: dict[str, Any], listener: Listener) -> None:
    """Does nothing under a debugger or a coverage tool, whose own trace function must stay."""
    if sys.gettrace() not in (None, _on_call):
        return
    _listeners[id(namespace)] = listener
    frame: FrameType | None = sys._getframe()
    while frame is not None:  # it may be running already
        if frame.f_globals is namespace and frame.f_code.co_name == "<module>":
            frame.f_trace = _on_line
        frame = frame.f_back
    sys.settrace(_on_call)


def forget(namespace: dict[str, Any] | None = None) -> None:
    if namespace is None:
        _listeners.clear()
    else:
        _listeners.pop(id(namespace), None)
    if not _listeners and sys.gettrace() is _on_call:
        sys.settrace(None)


def _on_call(frame: FrameType, _event: str, _argument: object) -> Any:
    if id(frame.f_globals) in _listeners:
        return _on_line if frame.f_code.co_name == "<module>" else None
    if not _listeners:  # another thread saw the last of them
        sys.settrace(None)
    return None


def _on_line(frame: FrameType, event: str, _argument: object) -> Any:
    listener = _listeners.get(id(frame.f_globals))
    if listener is not None and listener(frame) and event != "return":
        return _on_line
    frame.f_trace = None
    forget(frame.f_globals)
    return None
