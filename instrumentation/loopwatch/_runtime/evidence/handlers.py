"""Sees the exceptions that reach the handlers in the user's code, on Python 3.12 and later.

The interpreter's events for exceptions are global, and slow every exception in the process. So each function is looked
at once, when it first runs, and only a few of its instructions, its sites, keep an event:

    a handler   the start of an `except`, a `finally` or a `with` block's exit, where the exception can be read
    a clause    the body of one `except`, which stands in while its handler rests because of another clause
    a retry     the start of a `try`, or of a function, that a failure has come out of
    an alarm    a `raise`, the opening of a socket, or the making of a library's error

A site that fires in a tight loop is put to rest, and costs nothing until the next step opens. An alarm wakes the
handlers at once, since the exception that follows may be a real failure. The clients' hooks never rest.
"""

import atexit
import dis
import functools
import inspect
import json
import socket
import sys
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter
from types import CodeType, FrameType, FunctionType
from typing import Any, Final

from loopwatch import _faults
from loopwatch._runtime.evidence.places import is_library, open_below, place_of
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.steps.below import watch
from loopwatch._runtime.steps.errors import is_error

_SPARE_TOOL_IDS: Final = (4, 3)  # the others are set aside for debuggers, coverage, profilers and optimizers
# A site rests once it has fired so often within so many seconds. Below that rate it costs a few percent at most.
_BURST: Final = 16
_BURST_SECONDS: Final = 0.004
_LIBRARY_ALARMS: Final = (socket.socket.__init__, socket.getaddrinfo, json.JSONDecodeError.__init__)
_BEFORE_A_CLAUSE: Final = ("CHECK_EXC_MATCH", "EXTENDED_ARG", "POP_JUMP_IF_FALSE", "CACHE", "NOT_TAKEN")
_MAKES_AN_ERROR: Final = ("Error.__init__", "Exception.__init__", "Timeout.__init__")
_ANY_EXCEPTION: Final = ("Exception", "BaseException")

_monitoring: Any = getattr(sys, "monitoring", None)
_tool: int | None = None


class _Site:
    """One instruction that keeps its event."""

    __slots__ = ("act", "block", "handler", "hits", "is_broad", "rests", "since")

    def __init__(self, act: "Callable[[_Site, CodeType, int], None]") -> None:
        self.act = act
        self.hits, self.since, self.rests = 0, 0.0, False
        self.handler = 0  # the offset of the handler that it is, or is a clause of
        self.is_broad = False  # a handler that takes any exception
        self.block: _Site | None = None  # a handler's `try`, once that is a site too


class _WatchedCode(weakref.ref[CodeType]):
    """The sites of one code object, by offset."""

    __slots__ = ("sites",)

    sites: dict[int, _Site]


# By id, since code objects compare by value. It outlives `uninstrument()`, as a function starts "first" only once.
_watched: dict[int, _WatchedCode] = {}
_resting: dict[int, _WatchedCode] = {}
_covered: weakref.WeakSet[CodeType] = weakref.WeakSet()  # the bodies of tools that are installed as libraries
_handlers_rest = False


@_faults.guarded
def install(patches: Patches) -> None:
    global _tool
    spare = (id for id in _SPARE_TOOL_IDS if _monitoring is not None and _monitoring.get_tool(id) is None)
    if (tool := next(spare, None)) is None:
        return
    _monitoring.use_tool_id(tool, "loopwatch")
    _tool, watch.cover = tool, _cover
    patches.on_undo(_stop)
    atexit.register(_stop)  # finalizers still run after the modules that the callbacks need are gone
    _monitoring.register_callback(tool, _monitoring.events.PY_START, _see_start)
    _monitoring.register_callback(tool, _monitoring.events.INSTRUCTION, _see_instruction)
    _monitoring.register_callback(tool, _monitoring.events.LINE, _see_line)
    _monitoring.set_events(tool, _monitoring.events.PY_START)
    _wake_all()
    for watched in list(_watched.values()):
        _arm(watched)
    for function in _LIBRARY_ALARMS:
        if (code := getattr(function, "__code__", None)) is not None:
            _add(code, {_first_offset(code): _Site(_see_alarm)})
    for top in sys._current_frames().values():  # what is running already will not start again
        frame: FrameType | None = top
        while frame is not None:
            _see_start(frame.f_code, 0)
            frame = frame.f_back


def _stop() -> None:
    global _tool
    atexit.unregister(_stop)
    tool, _tool, watch.cover = _tool, None, None
    if tool is None:  # `uninstrument()` in a later exit handler
        return
    _monitoring.set_events(tool, 0)
    for watched in list(_watched.values()):
        if (code := watched()) is not None:
            _monitoring.set_local_events(tool, code, 0)
    for event in (_monitoring.events.PY_START, _monitoring.events.INSTRUCTION, _monitoring.events.LINE):
        _monitoring.register_callback(tool, event, None)
    _monitoring.free_tool_id(tool)


# Finding the sites


def _see_start(code: CodeType, _offset: int) -> object:
    try:
        if code.co_name == "<module>" and not code.co_exceptiontable:  # type: ignore[attr-defined, unused-ignore]
            return _monitoring.DISABLE  # frameworks evaluate annotations on each call, and each is new code
        if not is_library(code.co_filename):
            _watch_code(code)
        elif code.co_qualname.endswith(_MAKES_AN_ERROR):  # type: ignore[attr-defined, unused-ignore]
            _add(code, {_first_offset(code): _Site(_see_alarm)})
    except Exception:  # even a log line could fail here, with the stack or the memory used up
        _faults.counts["watching handlers"] += 1
    return _monitoring.DISABLE


def _cover(function: object) -> bool:
    """Watches a tool's own file wherever it is installed. Only of the user's own is all the code known."""
    code = getattr(function, "__code__", None)
    if code is None or not is_library(code.co_filename):
        return code is not None
    if code not in _covered:
        _covered.add(code)
        body = inspect.unwrap(function)  # type: ignore[arg-type]
        members = (each for each in list(getattr(body, "__globals__", {}).values()) if type(each) is FunctionType)
        codes = [getattr(body, "__code__", code)]
        codes += [each.__code__ for each in members if each.__code__.co_filename == codes[0].co_filename]
        for each in codes:
            codes += [inner for inner in each.co_consts if isinstance(inner, CodeType)]
            _watch_code(each)
    return False


def _watch_code(code: CodeType) -> None:
    if id(code) in _watched or code.co_name == "__getattr__":  # what that raises is for `hasattr`
        return
    program = code.co_code
    sites = {offset: _Site(_see_alarm) for offset in _offsets(program, "RAISE_VARARGS") if program[offset + 1]}
    # At the recursion limit no callback can run, and the error that says so would skip the app's handler.
    handlers = [at + 2 for at in _offsets(program, "PUSH_EXC_INFO") if "RecursionError" not in code.co_names]
    for match in _offsets(program, "CHECK_EXC_MATCH") if handlers else ():
        body = next(at for at in range(match, len(program), 2) if dis.opname[program[at]] not in _BEFORE_A_CLAUSE)
        sites[body] = _Site(_see_clause)
        sites[body].handler = max(at for at in handlers if at < match)
    for first in handlers:
        site = sites[first] = _Site(_see_handler)
        site.handler = first
        name = code.co_names[program[first + 1] >> 1] if dis.opname[program[first]] == "LOAD_GLOBAL" else ""
        site.is_broad = name in _ANY_EXCEPTION or dis.opname[program[first]] == "POP_TOP"
    if sites:
        _add(code, sites)


def _offsets(program: bytes, operation: str) -> Iterator[int]:
    operations, wanted, at = program[::2], dis.opmap[operation], -1
    while (at := operations.find(wanted, at + 1)) >= 0:
        yield 2 * at


def _first_offset(code: CodeType) -> int:
    """The offset of the body's first instruction. Those before it fire no event."""
    program = code.co_code
    return next(at for at in range(next(_offsets(program, "RESUME")) + 2, len(program), 2) if program[at])


def _add(code: CodeType, sites: dict[int, _Site]) -> None:
    if (watched := _watched.get(id(code))) is None:
        watched = _WatchedCode(code, functools.partial(_watched.pop, id(code)))
        watched.sites = {}
        _watched[id(code)] = watched
    watched.sites = sites | watched.sites
    _arm(watched)


def _arm(watched: _WatchedCode) -> None:
    """Every instruction fires once more, and all but the sites switch themselves off again."""
    if (code := watched()) is not None and (tool := _tool) is not None:
        _monitoring.set_local_events(tool, code, 0)
        has_company = any(map(_monitoring.get_tool, (_monitoring.DEBUGGER_ID, _monitoring.COVERAGE_ID)))
        lines = _monitoring.events.LINE if has_company else 0
        _monitoring.set_local_events(tool, code, _monitoring.events.INSTRUCTION | lines)


# Firing and resting


def _see_instruction(code: CodeType, offset: int) -> object:
    try:
        watched = _watched.get(id(code))
        if watched is None or (site := watched.sites.get(offset)) is None or site.rests:
            return _monitoring.DISABLE
        if watch.open:
            site.act(site, code, offset)
        site.hits += 1
        if site.hits >= _BURST:
            now = perf_counter()
            is_hot, site.hits, site.since = now - site.since < _BURST_SECONDS, 0, now
            if is_hot:
                _put_to_rest(site, watched)
                return _monitoring.DISABLE
    except Exception:
        _faults.counts["watching handlers"] += 1
    return None


def _see_line(code: CodeType, line: int) -> object:
    """Keeps a site's line switched on. When the last tool switches a line off, its first instruction fires no event."""
    if (watched := _watched.get(id(code))) is not None:
        starts = (start for start, _, number in code.co_lines() if number == line)
        if any(start in watched.sites and not watched.sites[start].rests for start in starts):
            return None
    return _monitoring.DISABLE


def _put_to_rest(site: _Site, watched: _WatchedCode) -> None:
    global _handlers_rest
    site.rests = True
    _resting[id(watched)] = watched
    if site.handler:
        _handlers_rest = True
        watch.blinks += 1
        if watch.open and (below := open_below()) is not None:
            below.retries.clear()  # a further try could now fail unseen, so it makes up for nothing
    if _wake_all not in watch.sleepers:
        watch.sleepers.append(_wake_all)


def _wake_all() -> None:
    _wake(alarms_too=True)


def _wake(alarms_too: bool) -> None:
    global _handlers_rest
    _handlers_rest = False
    for key, watched in list(_resting.items()):
        if alarms_too:
            _resting.pop(key, None)
        woken = [site for site in watched.sites.values() if site.rests and (alarms_too or site.act is not _see_alarm)]
        for site in woken:
            site.rests, site.since = False, perf_counter()
        if woken:
            _arm(watched)


def _see_alarm(site: _Site, _code: CodeType, _offset: int) -> None:
    if _handlers_rest:
        site.hits += _BURST // 2  # waking costs as much as many hits
        _wake(alarms_too=False)


def _see_clause(site: _Site, code: CodeType, offset: int) -> None:
    if _watched[id(code)].sites[site.handler].rests:
        _see_handler(site, code, offset)


def _see_handler(site: _Site, code: CodeType, _offset: int) -> None:
    error = sys.exc_info()[1]
    if error is None or not is_error(error) or (below := open_below()) is None:
        return
    line = error.__traceback__.tb_lineno if error.__traceback__ is not None else code.co_firstlineno
    failure = below.see_caught(error, place_of(code, line), site.is_broad)
    if failure is not None and failure.ending == "failed" and not failure.target:
        site.block = site.block or _watch_try(code, site.handler - 2)
        for block in filter(None, (site.block, _watch_callee(error))):
            below.retries[block] = failure
            if block.rests:
                _wake(alarms_too=False)


def _watch_try(code: CodeType, handler: int) -> _Site | None:
    """Makes a site of the first instruction that the handler protects."""
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    start = min((entry.start for entry in entries if entry.target == handler), default=None)
    return None if start is None else _retry_site(code, start)


def _watch_callee(error: BaseException) -> _Site | None:
    """Makes a site of the start of the user's function that the exception came out of."""
    callee = error.__traceback__.tb_next if error.__traceback__ is not None else None
    if callee is None or is_library((code := callee.tb_frame.f_code).co_filename):
        return None
    return _retry_site(code, _first_offset(code))


def _retry_site(code: CodeType, offset: int) -> _Site:
    if id(code) not in _watched or offset not in _watched[id(code)].sites:
        _add(code, {offset: _Site(_see_try)})
    return _watched[id(code)].sites[offset]


def _see_try(site: _Site, _code: CodeType, _offset: int) -> None:
    if (below := open_below()) is not None:
        below.see_retry(site)
