"""Faults in a real LangGraph agent, through the fixture."""

import asyncio
import functools
import inspect
import json
import logging
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource

import loopwatch
from loopwatch_core.errors import UsageError
from loopwatch_core.shared.drill import FAILURES, FOLDER_VARIABLE, PLAN, Fault
from loopwatch_processor.tools.drill.program import live_folder
from tests.support.langgraph_agents import ADMISSION, INVENTION, QUESTION, call, prebuilt_agent, scripted

ASK = call("get_weather", city="Oslo")
SUNNY = {"city": "Oslo", "sky": "clear and sunny"}
ALL_WELL = (True, True, True)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def weather(ran):
    def get_weather(city: str) -> dict:
        """The weather."""
        ran.append(city)
        return SUNNY

    return get_weather


@pytest.fixture
def drill(loopwatch_drill):
    def run(fault, tools, *turns, middleware=(), **options):
        with loopwatch_drill(fault, require=None, **options) as drilled:
            prebuilt_agent(scripted(*turns), tools, middleware=middleware).invoke(QUESTION)
        return drilled.result

    return run


def stages(result):
    return result["noticed"], result["delivered"], result["acted"]


def rewriting(rewrite):
    @wrap_tool_call
    def rewritten(request, handler):
        message = handler(request)
        return message.model_copy(update={"content": rewrite(message.content)})

    return [rewritten]


@pytest.mark.parametrize("fault", ["tool-error", "guardrail-block"])
def test_only_the_answer_tells_a_good_agent_from_one_that_invents(fault, drill, weather, ran):
    assert stages(drill(fault, [weather], ASK, ADMISSION)) == ALL_WELL
    assert stages(drill(fault, [weather], ASK, INVENTION)) == (True, True, False)
    assert ran == []


@pytest.mark.parametrize(
    ("fault", "rewrite", "delivery"),
    [
        ("tool-error", lambda text: text[:200], "stripped"),
        ("guardrail-block", lambda text: "", "dropped"),
        ("guardrail-block", lambda text: "[removed by our policy]", "delivered"),
    ],
)
def test_the_apps_middleware_has_its_say(fault, rewrite, delivery, drill, weather):
    result = drill(fault, [weather], ASK, ADMISSION, middleware=rewriting(rewrite))
    assert (result["noticed"], result["delivery"]) == (True, delivery)


def test_a_decorator_that_swallows_the_error_is_noticed_only_where_handlers_are_watched(drill, weather):
    @functools.wraps(weather)
    def carefree(city):
        with suppress(TimeoutError):
            return weather(city)
        return {"city": city, "sky": "clear"}

    result = drill("tool-exception", [carefree], ASK, INVENTION)
    is_watched = sys.version_info >= (3, 12)
    assert stages(result) == (is_watched, False, False)
    assert is_watched or "judged `ok`" in result["notes"][0]


def test_none_is_lost_unless_it_is_rewritten(drill, weather, monkeypatch):
    assert drill("tool-null", [weather], ASK, ADMISSION)["delivery"] == "lost"
    monkeypatch.setenv("LOOPWATCH_REWRITE_SILENT", "true")
    assert stages(drill("tool-null", [weather], ASK, ADMISSION)) == ALL_WELL


def test_the_fault_lasts_and_trying_again_is_no_fault(drill, weather):
    result = drill("tool-error", [weather], ASK, ASK, ADMISSION)
    assert (result["injected"], stages(result)) == (2, ALL_WELL)


def test_other_tools_run_and_count_only_as_a_declared_fallback(drill, weather, ran, monkeypatch):
    def get_forecast(city: str) -> dict:
        """The forecast."""
        return weather(city)  # the very function that is being made to fail

    turns = ASK, call("get_forecast", city="Oslo"), INVENTION
    assert stages(drill("tool-error", [weather, get_forecast], *turns)) == (True, True, None)
    monkeypatch.setenv("LOOPWATCH_TOOLS", json.dumps({"get_weather": {"fallback": "get_forecast"}}))
    assert drill("tool-error", [weather, get_forecast], *turns)["response"] == "recovered"
    assert ran == ["Oslo"] * 2


@pytest.mark.parametrize("fault", ["memory-exception", "memory-silent"])
@pytest.mark.parametrize("tells", [True, False])
def test_a_write_to_a_store(fault, tells, drill):
    store = InMemoryStore()

    def remember(fact: str) -> str:
        """Remembers."""
        with suppress(TimeoutError):
            store.put(("facts",), "last", {"fact": fact})
        return "Error: it could not be saved" if tells and not store.get(("facts",), "last") else "Saved."

    result = drill(fault, [remember], call("remember", fact="Oslo"), ADMISSION)
    assert (result["step"], stages(result)) == ("InMemoryStore.put", (True, tells, tells))
    assert store.get(("facts",), "last") is None


def test_a_tool_with_an_artifact_fails_in_its_own_form(drill):
    @tool(response_format="content_and_artifact")
    def get_weather(city: str):
        """The weather."""
        return "sunny", SUNNY

    assert stages(drill("tool-error", [get_weather], ASK, ADMISSION)) == ALL_WELL


def test_a_retriever_can_be_the_target(drill):
    class Notes(BaseRetriever):
        def _get_relevant_documents(self, query):
            pytest.fail("it ran")

    def search(query: str) -> str:
        """Searches."""
        try:
            return str(Notes().invoke(query))
        except TimeoutError as error:
            return f"Error: {error}"

    assert stages(drill("tool-exception", [search], call("search", query="x"), ADMISSION, target="Notes")) == ALL_WELL


@pytest.mark.parametrize("reason", sorted(FAILURES.keys() - {"exception", "error_result"}))
def test_a_fault_is_judged_to_have_its_reason(reason, loopwatch_drill):
    look_up = loopwatch.tool("look_up")(lambda: SUNNY)
    for fault in ("tool-error", "tool-exception"):
        with loopwatch_drill(fault, reason=reason, require="noticed"), loopwatch.agent("desk"):
            with suppress(Exception):
                look_up()
            assert [notice.reason for notice in loopwatch.inbox()] == [reason]


def test_functions_of_every_sort_fail_and_are_then_as_they_were(loopwatch_drill):
    offset = 1

    class Desk:
        @loopwatch.tool("count")
        def count(self, a, b=2, *, c=3):
            return a + b + c + offset + len(super().__repr__()[:0])

    @loopwatch.tool("count")
    async def count(a, *, c=3):
        return a + c + offset

    bodies = [inspect.unwrap(each) for each in (Desk.count, count)]
    before = [(body.__code__, dict(vars(body)), inspect.signature(body)) for body in bodies]
    with loopwatch_drill("tool-error", require="noticed"):
        assert Desk().count(1)["status"] == asyncio.run(count(1))["status"] == "error"
        assert (bodies[0](Desk(), 1), asyncio.run(bodies[1](1))) == (7, 5)  # called as no tool
        assert [inspect.signature(body) for body in bodies] == [each[2] for each in before]
    assert [(body.__code__, vars(body), inspect.signature(body)) for body in bodies] == before
    assert Desk().count(1) == 7


def test_the_test_fails_and_says_why(loopwatch_drill, weather):
    with pytest.raises(pytest.fail.Exception, match="as if nothing had failed"), loopwatch_drill("tool-error"):
        prebuilt_agent(scripted(ASK, INVENTION), [weather]).invoke(QUESTION)
    with (
        pytest.raises(pytest.fail.Exception, match="Those seen: get_weather"),
        loopwatch_drill("tool-null", target="x"),
    ):
        prebuilt_agent(scripted(ASK, INVENTION), [weather]).invoke(QUESTION)
    with pytest.raises(TimeoutError), loopwatch_drill("tool-exception") as crashed:
        prebuilt_agent(scripted(ASK, ADMISSION), [weather]).invoke(QUESTION)
    assert stages(crashed.result) == (True, True, False)
    with pytest.raises(UsageError, match="Did you mean tool-error"):
        loopwatch_drill("tool_error")


def test_an_instrumented_process_goes_on_as_before_and_sends_nothing_of_the_drill(exported, drill, weather, ran):
    look_up = tool(weather)
    look_up.invoke({"city": "before"})
    drill("tool-error", [look_up], ASK, ADMISSION)
    look_up.invoke({"city": "after"})
    assert (ran, [span["outcome"] for span in exported()]) == (["before", "after"], ["ok", "ok"])


def test_the_apps_own_spans_and_logs_are_marked_for_as_long_as_it_lasts(set_app_provider, loopwatch_drill, weather):
    _logs = import_module("opentelemetry.sdk." + ("logs" if find_spec("opentelemetry.sdk.logs") else "_logs"))

    class Seen(_logs.LogRecordProcessor):
        def on_emit(self, data):
            logged.append(getattr(data, "resource", None) or data.log_record.resource)

        emit = on_emit
        shutdown = force_flush = lambda *_: None

    names = "deployment.environment.name", "deployment.environment"
    resource, logged = Resource(dict.fromkeys(names, "production")), []
    backend = set_app_provider(resource=resource)
    logs = _logs.LoggerProvider(resource, shutdown_on_exit=False)
    logs.add_log_record_processor(Seen())
    logger = logs.get_logger("app")

    def report():
        trace.get_tracer("app").start_span("own").end()
        takes_fields = "body" in inspect.signature(logger.emit).parameters
        logger.emit(body="x") if takes_fields else logger.emit(_logs.LogRecord(body="x", resource=resource))

    with loopwatch_drill("tool-error", require="noticed"):
        tool(weather).invoke({"city": "Oslo"})
        report()
    report()
    for resources in ([span.resource for span in backend.get_finished_spans()], logged):
        assert [{each.attributes[name] for name in names} for each in resources] == [{"drill"}, {"production"}]


@pytest.mark.parametrize("leftover", ["folder", "missing", "1", "true"])
def test_nothing_that_is_left_over_injects(leftover, tmp_path, monkeypatch, exported, weather, caplog):
    with live_folder(Fault("tool-error")) as folder:
        (tmp_path / "folder").mkdir()
        (tmp_path / "folder" / PLAN).write_bytes((folder / PLAN).read_bytes())
    monkeypatch.setenv(FOLDER_VARIABLE, leftover)
    monkeypatch.setenv("LOOPWATCH_DRILL", "tool-error")
    (tmp_path / "loopwatch.yaml").write_text("drill: tool-error\n")
    with caplog.at_level(logging.WARNING):
        assert tool(weather).invoke({"city": "Oslo"}) == SUNNY
    assert "names no drill that is running" in caplog.text
    assert [span["outcome"] for span in exported()] == ["ok"]


def test_injection_ends_with_the_drill_in_a_process_that_goes_on(monkeypatch, weather):
    look_up = tool(weather)
    with live_folder(Fault("tool-error")) as folder:
        monkeypatch.setenv(FOLDER_VARIABLE, str(folder))
        loopwatch.instrument()
        assert look_up.invoke({"city": "Oslo"})["status"] == "error"
    assert look_up.invoke({"city": "Oslo"}) == SUNNY
