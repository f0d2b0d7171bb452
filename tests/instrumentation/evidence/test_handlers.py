import asyncio
import contextlib
import copy
import gc
import inspect
import io
import json
import logging
import pdb
import socket
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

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
        with contextlib.suppress(TimeoutError):
            result = loopwatch.tool(name="get_weather")(function)()
            if inspect.iscoroutine(result):
                asyncio.run(result)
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
        loopwatch.tool(name="count")(lambda: 1)()  # with no framework, the first step starts the watch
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


def connect():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        socket.create_connection(closed.getsockname())


def refuse():
    raise ConnectionError("MARKER")


@monitored
@pytest.mark.parametrize(
    ("fail", "caught"),
    [
        (refuse, "ConnectionError"),
        (parse, "JSONDecodeError"),
        (connect, "ConnectionRefusedError"),
    ],
)
@pytest.mark.parametrize("heats_inside", [True, False])
def test_a_hot_handler_still_sees_a_real_failure(failure, fail, caught, heats_inside):
    def attempt(action):
        try:
            return action()
        except Exception:
            return []

    def heat():
        for _ in range(2000):
            attempt({}.popitem)

    def tool():
        if heats_inside:
            heat()
        return attempt(fail)

    heat()
    assert f"after catching {caught} at {line_of(attempt, 2)}" in failure(tool)


@monitored
def test_a_hot_clause_does_not_hide_the_one_beside_it(failure):
    def tool():
        for error in [KeyError] * 2000 + [type("Down", (ConnectionError,), {})]:
            try:
                raise error
            except KeyError:
                pass
            except OSError:
                break
        return []

    assert "after catching Down" in failure(tool)


@monitored
@pytest.mark.parametrize("times", [2, 15, 16, 17, 32, 33, 2000])
def test_a_failure_that_repeats_is_not_made_up_for_by_trying(failure, times):
    def tool():
        for _ in range(times):
            try:
                return refuse()
            except ConnectionError:
                continue
        return []

    assert "after catching ConnectionError" in failure(tool)


@monitored
def test_a_hot_handler_stops_firing(failure, monkeypatch):
    looks = []
    monkeypatch.setattr(handlers, "perf_counter", lambda: 1000.0)
    monkeypatch.setattr(handlers, "is_error", lambda _: looks.append(1))

    def tool():
        for key in range(5000):
            with contextlib.suppress(KeyError):
                {}[key]
        return 3

    assert failure(tool) is None
    assert 0 < len(looks) < 100


@monitored
@pytest.mark.parametrize("way", ["str", "repr", "sentence"])
def test_the_exceptions_message_as_the_result(failure, way):
    def tool():
        try:
            return {}["current_weather"] if way != "sentence" else int("mild and dry")
        except Exception as error:
            return {"str": str(error), "repr": repr(error), "sentence": f"Hmm, {error}"}[way]

    assert "after catching" in failure(tool)


def _optional() -> dict | None:
    return None


def _by_key():
    return {}.get("Oslo")


def _by_search():
    for station in ({"city": "Bergen"},):
        if station["city"] == "Oslo":
            return station
    return None


def _forgetful():
    {}.get("Oslo")


def _doubtful() -> dict | None:
    try:
        return None.temperature
    except Exception:
        return None


@monitored
@pytest.mark.parametrize(
    ("tool", "outcome"),
    [(_optional, "empty"), (_by_key, "empty"), (_by_search, "empty"), (_forgetful, "failed"), (_doubtful, "failed")],
)
def test_none_is_empty_if_it_is_meant_and_nothing_failed(failure, tool, outcome):
    failure(tool)
    assert failure.step["outcome"] == outcome


@monitored
@pytest.mark.parametrize("coverage_core", ["sysmon", "ctrace"])
@pytest.mark.parametrize("clause", ["except OSError", "except"])
def test_coverage_measures_the_same_lines_beside_us(failure, tmp_path, coverage_core, clause):
    coverage = pytest.importorskip("coverage")
    if coverage.Coverage.current() is not None:
        pytest.skip("this run is being measured itself")
    source = f"def tool():\n try:\n  refuse()\n  return 1\n {clause}:\n  return []\n"
    (path := tmp_path / "station.py").write_text(source)
    measure = coverage.Coverage(data_file=None, include=[str(path)], config_file=False)
    measure.set_option("run:core", coverage_core)
    with measure.collect():
        exec(compile(source, path, "exec"), names := {"refuse": refuse, "__file__": str(path)})
        message = failure(names["tool"])
    assert "after catching ConnectionError at station.py:3" in message
    assert sorted(measure.get_data().lines(str(path))) == [1, 2, 3, 5, 6]


@monitored
def test_pdb_steps_through_the_same_lines(failure):
    def tool():
        try:
            refuse()
        except OSError:
            return []

    def stepping():
        shown = io.StringIO()
        debugger = pdb.Pdb(stdin=io.StringIO("next\n" * 5 + "continue\n"), stdout=shown, nosigint=True, readrc=False)
        result = debugger.runcall(tool)
        sessions.append(shown.getvalue())
        return result

    sessions, earlier = [], sys.gettrace()
    try:
        assert "after catching ConnectionError" in failure(stepping)
        stepping()
    finally:
        sys.settrace(earlier)
    assert "except OSError" in sessions[0]
    assert sessions[0] == sessions[1]
