import asyncio
import contextlib
import copy
import gc
import inspect
import json
import logging
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import StructuredTool

import loopwatch
from loopwatch._runtime.evidence import handlers

monitored = pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
log = logging.getLogger("weather")
BARE = "get_weather returned None"


def parse():
    return json.loads("<html>MARKER")


def line_of(function, offset):
    return f"test_handlers.py:{function.__code__.co_firstlineno + offset}"


@pytest.fixture
def failure(exported, receiver):
    """Runs a function as a tool, and gives the message that describes its failure."""

    def run(function):
        options = {"name": "get_weather", "description": "The weather."}
        with contextlib.suppress(TimeoutError):
            if inspect.iscoroutinefunction(function):
                asyncio.run(StructuredTool.from_function(coroutine=function, **options).ainvoke({}))
            else:
                StructuredTool.from_function(function, **options).invoke({})
        step = exported().one("execute_tool get_weather")
        assert b"MARKER" not in b"".join(receiver.requests)
        run.step = step
        return step.findings.get("FDB-001")

    return run


@pytest.fixture
def _log_only(monkeypatch, caplog):
    monkeypatch.setattr(handlers, "_SPARE_TOOL_IDS", ())
    caplog.set_level(logging.DEBUG, log.name)


@monitored
def test_a_silent_failure_names_the_exception_and_keeps_its_reason(failure):
    def tool():
        try:
            return parse()
        except ValueError:
            return None

    assert failure(tool) == f"{BARE} after catching JSONDecodeError at {line_of(tool, 2)}"
    assert failure.step.verdict == ("failed", "null_result", True)


@monitored
def test_a_coroutine_that_suppresses_it_and_goes_on(failure):
    async def tool():
        with contextlib.suppress(ValueError):
            parse()
        await asyncio.sleep(0.001)
        async for _ in numbers():
            pass
        with contextlib.suppress(StopIteration):
            next(iter(()))

    async def numbers():
        yield 1

    assert failure(tool) == f"{BARE} after catching JSONDecodeError at {line_of(tool, 2)}"


@monitored
def test_a_helper_that_catches_it_in_another_thread(failure):
    def helper():
        with contextlib.suppress(ValueError):
            parse()

    def tool():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(helper).result() or {"status": "error"}

    assert failure(tool).endswith(f"after catching JSONDecodeError at {line_of(helper, 2)}")


@monitored
def test_exceptions_that_libraries_steer_with_are_ignored(failure):
    class Lazy:
        def __getattr__(self, name):
            with contextlib.nullcontext():
                raise AttributeError(name)

    def tool():
        copy.deepcopy(Lazy())
        hasattr(Lazy(), "absent")

    assert failure(tool) == BARE


@monitored
def test_a_tool_that_raises_names_no_earlier_exception(failure):
    def tool():
        with contextlib.suppress(ValueError):
            parse()
        raise TimeoutError

    assert "catching" not in failure(tool)


@monitored
def test_a_tool_that_recovers_has_no_finding_and_its_frames_are_freed(failure):
    class Local:
        pass

    alive = []

    def fetch():
        local = Local()
        alive.append(weakref.ref(local))
        json.loads("three degrees")

    def tool():
        with contextlib.suppress(ValueError):
            fetch()
        gc.collect()
        alive.append(alive[0]())
        return {"temperature": 3}

    assert failure(tool) is None
    assert alive[1] is None


@monitored
def test_a_handler_at_the_recursion_limit_still_runs(exported):
    def depth(reached=0):
        try:
            return depth(reached + 1)
        except RecursionError:
            return reached

    depth()  # a coverage tool has callbacks of its own for a line's first run
    watched = depth()
    loopwatch.uninstrument()
    assert watched == depth()


@monitored
def test_it_takes_a_spare_tool_id_and_gives_it_back():
    def owners():
        return [sys.monitoring.get_tool(id) for id in range(6)]

    sys.monitoring.use_tool_id(4, "another tool")
    try:
        before = owners()
        loopwatch.instrument()
        assert owners() == [*before[:3], "loopwatch", *before[4:]]
        loopwatch.uninstrument()
        assert owners() == before
    finally:
        sys.monitoring.free_tool_id(4)


@monitored
def test_a_debuggers_trace_function_still_sees_the_exception(failure):
    events = []

    def tracer(frame, event, argument):
        events.append(event)
        return tracer if frame.f_code is tool.__code__ else None

    def tool():
        with contextlib.suppress(ValueError):
            parse()

    earlier = sys.gettrace()
    sys.settrace(tracer)
    try:
        message = failure(tool)
    finally:
        sys.settrace(earlier)
    assert "exception" in events
    assert "JSONDecodeError" in message


@pytest.mark.usefixtures("_log_only")
@pytest.mark.parametrize("way", ["exception", "argument", "message", "text"])
def test_an_exception_that_is_logged(failure, caplog, way):
    def tool():
        try:
            parse()
        except ValueError as error:
            if way == "exception":
                log.exception("no weather")
            else:
                log.debug(*{"argument": ("no weather: %r", error), "message": (error,), "text": (f"{error}",)}[way])

    assert failure(tool) == f"{BARE} after catching JSONDecodeError at {line_of(tool, 2)}"
    assert [record.funcName for record in caplog.records if record.name == log.name] == ["tool"]


@pytest.mark.usefixtures("_log_only")
def test_a_level_that_is_off_stays_off(failure, caplog):
    caplog.set_level(logging.INFO, log.name)

    def tool():
        try:
            parse()
        except ValueError:
            log.debug("no weather", exc_info=True)

    assert failure(tool) == BARE
    assert not caplog.records


@pytest.mark.usefixtures("_log_only")
def test_an_exception_being_handled_around_the_call_is_not_the_tools(failure):
    def tool():
        log.info("asking the station")

    try:
        parse()
    except ValueError:
        assert failure(tool) == BARE
