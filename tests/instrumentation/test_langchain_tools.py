"""What a tool did, judged from its raw value."""

import asyncio
import sys
from typing import Annotated, Any, Optional

import pytest
from langchain.tools import ToolRuntime
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import (
    BaseTool,
    InjectedToolCallId,
    StructuredTool,
    ToolException,
    create_retriever_tool,
    tool,
)
from langgraph.prebuilt import InjectedState
from langgraph.types import Command

from tests.support.langgraph_agents import ADMISSION, QUESTION, call, prebuilt_agent, scripted


def run_once(the_tool, **arguments):
    return prebuilt_agent(scripted(call(the_tool.name, **arguments), ADMISSION), [the_tool]).invoke(QUESTION)


def tool_of(function, name="get_weather", **options):
    return StructuredTool.from_function(function, name=name, description="A tool.", **options)


class Library(BaseRetriever):
    texts: list

    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(text, metadata={"score": 0.2}) for text in self.texts]


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        ({"temperature": 3}, ("ok", None, None)),
        ("The log is about an error in March.", ("ok", None, None)),
        ([], ("empty", None, None)),
        (None, ("failed", "null_result", True)),
        ("Error: connection refused", ("failed", "unavailable", True)),
        ({"status": "error", "message": "timed out"}, ("failed", "timeout", True)),
        ({"success": False, "error": TimeoutError("timed out")}, ("failed", "timeout", True)),
    ],
)
def test_a_returned_value_is_judged_and_never_gets_error_status(exported, result, verdict):
    run_once(tool_of(lambda: result))
    span = exported().one("execute_tool get_weather")
    assert span.verdict == verdict
    assert not span.is_error
    assert ("FDB-003" in span.findings) == (verdict[0] == "failed")
    assert (span["result.shape"] is not None) == (verdict[0] == "ok")


@pytest.mark.parametrize(
    ("name", "annotation", "outcome"),
    [
        ("get_weather", None, "ok"),
        ("get_weather", "None", "ok"),
        ("send_mail", dict, "failed"),
        ("send_mail", "dict[str, int | None]", "failed"),
        ("send_mail", Optional[dict], "ok"),  # noqa: UP045
        ("send_mail", Any, "ok"),
        ("get_weather", "dict | None", "empty" if sys.version_info >= (3, 12) else "failed"),  # as handlers are watched
    ],
)
def test_the_return_annotation_says_what_none_means_or_else_the_name(exported, name, annotation, outcome):
    def function():
        return None

    function.__annotations__["return"] = annotation
    run_once(tool_of(function, name))
    assert exported().one(f"execute_tool {name}")["outcome"] == outcome


def test_the_config_file_overrides_a_rule(exported, tmp_path):
    (tmp_path / "loopwatch.yaml").write_text("tools:\n  get_weather:\n    none_is: empty\n")
    run_once(tool_of(lambda: None))
    assert exported().one("execute_tool get_weather")["outcome"] == "empty"


def test_an_exception_ends_the_span_and_reaches_the_app_unchanged(exported):
    error = TimeoutError("too slow")

    def function():
        raise error

    with pytest.raises(TimeoutError) as caught:
        run_once(tool_of(function))
    spans = exported()
    span = spans.one("execute_tool get_weather")
    assert caught.value is error
    assert span.verdict == ("failed", "timeout", False)
    assert (span.is_error, span.attributes["error.type"]) == (True, "TimeoutError")
    assert spans.signals == [("get_weather", "assistant", "delivered", "escalated")]
    assert spans.one("invoke_agent assistant").is_error


def test_an_exception_that_the_tool_is_set_to_handle_is_still_seen(exported):
    def function():
        raise ToolException("rate limit reached")

    run_once(tool_of(function, handle_tool_error="Something went wrong."))
    spans = exported()
    assert spans.one("execute_tool get_weather").verdict == ("failed", "rate_limited", False)
    assert spans.signals == [("get_weather", "assistant", "delivered", "escalated")]


@pytest.mark.parametrize("handled", [False, True])
def test_bad_arguments_are_the_callers_fault(exported, handled):
    def function(days: int):
        return "fine"

    run_once(tool_of(function, handle_validation_error=handled), days="many")
    spans = exported()
    assert spans.one("execute_tool get_weather").verdict == ("failed", "invalid_arguments", False)
    assert spans.signals == [("get_weather", "assistant", "delivered", "escalated")]


def test_a_call_of_a_tool_that_does_not_exist_is_a_failed_step(exported):
    prebuilt_agent(scripted(call("get_wether"), ADMISSION), [tool_of(lambda: "fine")]).invoke(QUESTION)
    spans = exported()
    assert spans.one("execute_tool (unknown tool)").verdict == ("failed", "invalid_arguments", False)
    assert spans.signals == [("(unknown tool)", "assistant", "delivered", "escalated")]


@pytest.mark.parametrize(("status", "silent"), [("success", True), ("error", False)])
def test_a_failure_inside_a_command_is_found(exported, status, silent):
    def function(call_id: Annotated[str, InjectedToolCallId]):
        return Command(update={"messages": [ToolMessage("Error: timed out", tool_call_id=call_id, status=status)]})

    run_once(tool_of(function))
    assert exported().one("execute_tool get_weather").verdict == ("failed", "timeout", silent)


def test_injected_arguments_do_not_hide_a_loop(exported):
    @tool
    def get_weather(city: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Weather."""
        return "Error: timed out"

    prebuilt_agent(scripted(*[call("get_weather", city="Oslo")] * 3, ADMISSION), [get_weather]).invoke(QUESTION)
    spans = exported()
    assert len({span["arguments.fingerprint"] for span in spans.named("execute_tool get_weather")}) == 1
    assert "FDB-010" in spans.findings


def test_a_tool_by_itself_is_its_own_small_trace(exported):
    assert tool_of(lambda: None).invoke({}) is None
    spans = exported()
    assert spans.roots == [spans.one("execute_tool get_weather")]
    assert spans.signals == [("get_weather", "unknown", "unknown", "unknown")]


def test_an_override_that_calls_super_and_an_async_call_of_a_sync_tool_are_one_step_each(exported):
    class Clock(BaseTool):
        name: str = "clock"
        description: str = "The time."

        def run(self, *args, **kwargs):
            return super().run(*args, **kwargs)

        def _run(self):
            return "noon"

    assert (Clock().invoke({}), asyncio.run(Clock().ainvoke({}))) == ("noon", "noon")
    assert exported().names == ["execute_tool clock"] * 2


@pytest.mark.parametrize(("texts", "outcome"), [([], "empty"), (["Error: how to read a timeout"], "ok")])
def test_a_retriever_inside_a_tool_is_a_step_of_the_same_agent(exported, texts, outcome):
    run_once(create_retriever_tool(Library(texts=texts), "search_files", "Searches."), query="timeouts")
    spans = exported()
    retrieval = spans.one("retrieval Library")
    assert (retrieval["outcome"], retrieval["step"], retrieval.agent) == (outcome, "Library", "assistant")
    assert retrieval.parent_id == spans.one("execute_tool search_files").id


def test_weak_hits_are_empty(exported, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_TOOLS", '{"Library": {"min_score": 0.5}}')
    assert len(asyncio.run(Library(texts=["far off"]).ainvoke("weather"))) == 1
    assert exported().one("retrieval Library")["outcome"] == "empty"
