"""Evidence for the tools of a hand-written loop, which run between two requests with no step around them.

The app does other work then too. So only what happens inside a function that has a requested tool's name counts.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Final

from loopwatch._runtime.steps.below import Below, watch
from loopwatch._runtime.steps.operation import RequestedCall
from loopwatch_core.outcome.attempts import Attempt
from loopwatch_core.text import literals

_PLAIN: Final = (str, int, float, bool)  # comparing these runs none of the app's code

SeenTool = tuple[Below, CodeType]


class _OnlySuccesses(Below):
    """For a task whose stack shows no tool. It may be that tool's fallback, but its failure may be anybody's."""

    __slots__ = ("_of",)

    def __init__(self, of: Below) -> None:
        super().__init__()
        self._of = of

    def add(self, attempt: Attempt) -> None:
        if not attempt.is_failure:
            self._of.add(attempt)


class UndeclaredTools:
    """The evidence of the calls that one loop's model has last asked for."""

    __slots__ = ("_around", "_by_name", "_latest", "_seen")

    def __init__(self) -> None:
        self._by_name: dict[str, list[RequestedCall]] = {}
        self._seen: dict[str, SeenTool] = {}  # by call id
        self._around: set[int] = set()  # the ids of code that runs the loop, and happens to have a tool's name
        self._latest: tuple[object, Below] | None = None  # the thread or task in which a tool was last seen

    def expect(self, asked: Sequence[RequestedCall]) -> None:
        by_name: dict[str, list[RequestedCall]] = {}
        for call in asked:
            by_name.setdefault(call.name, []).append(call)
        self._by_name = by_name
        if asked:
            self._around = {id(frame.f_code) for frame in self._frames_with_a_name()}
            watch.opened(self)

    def close(self) -> dict[str, SeenTool]:
        """Gives each call's evidence and code, by its id."""
        watch.open.discard(id(self))
        seen, self._seen, self._by_name, self._latest = self._seen, {}, {}, None
        return seen

    def open_below(self, is_library: Callable[[str], bool]) -> Below | None:
        """The evidence of the call that the running code is inside."""
        if not self._by_name:
            return None
        tool = None
        for frame in self._frames_with_a_name():  # the outermost, since one tool may use another
            if id(frame.f_code) not in self._around and not is_library(frame.f_code.co_filename):
                tool = frame
        if tool is None:
            latest = self._latest
            return _OnlySuccesses(latest[1]) if latest is not None and latest[0] != _thread_and_task() else None
        call = self._call_run_by(tool)
        if call is None:
            return None
        seen = self._seen.get(call.call_id) or self._seen.setdefault(call.call_id, (Below(), tool.f_code))
        self._latest = _thread_and_task(), seen[0]
        return seen[0]

    def _frames_with_a_name(self) -> Iterator[FrameType]:
        names = self._by_name
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if frame.f_code.co_name in names:
                yield frame
            frame = frame.f_back

    def _call_run_by(self, frame: FrameType) -> RequestedCall | None:
        calls = self._by_name.get(frame.f_code.co_name, [])
        if len(calls) > 1:
            values = frame.f_locals
            fitting = [call for call in calls if _has_arguments(values, call)]
            if len(fitting) != 1:  # with a part of its evidence, a call that recovered could look as if it had not
                for call in self._by_name.pop(frame.f_code.co_name, ()):
                    self._seen.pop(call.call_id, None)
                return None
            calls = fitting
        return calls[0] if calls else None


def _has_arguments(values: Mapping[str, object], call: RequestedCall) -> bool:
    arguments = literals.parse(call.arguments) if isinstance(call.arguments, str) else call.arguments
    if not isinstance(arguments, Mapping):
        return False
    plain = [(values.get(name), value) for name, value in arguments.items() if type(value) in _PLAIN]
    return all(type(held) in _PLAIN and held == value for held, value in plain)


def _thread_and_task() -> tuple[int, int]:
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio is not None else None
    return threading.get_ident(), id(asyncio.current_task(loop)) if asyncio is not None and loop is not None else 0


# Of the loop whose requests this thread or task sends.
undeclared_tools: ContextVar[UndeclaredTools | None] = ContextVar("loopwatch.undeclared_tools", default=None)
