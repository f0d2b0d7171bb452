"""What the contract does not cover of LlamaIndex, on an LLM class that uses no OpenAI client."""

# ruff: noqa: E402 (the framework may be missing)

import asyncio
from contextlib import suppress

import pytest

from tests.frameworks.contract import require

require("llama_index.core")

from llama_index.core import MockEmbedding, StorageContext, VectorStoreIndex
from llama_index.core.agent.workflow import AgentWorkflow, CodeActAgent, FunctionAgent, ReActAgent
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM, MockLLM
from llama_index.core.memory import BaseMemoryBlock
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import Document, NodeWithScore, TextNode
from llama_index.core.tools import FunctionTool, RetrieverTool
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.core.workflow import (
    Context,
    Event,
    HumanResponseEvent,
    InputRequiredEvent,
    StartEvent,
    StopEvent,
    Workflow,
    step,
)

import loopwatch

BAD = {"source": "the coastal station by the old lighthouse", "status": "error", "message": "it timed out"}
ANSWER = "It is sunny and warm in Oslo."
ACTION = "Thought: I need the weather.\nAction: get_weather\nAction Input: {}"


def ask(name="get_weather", call_id="call_1", **arguments):
    return [ToolCallBlock(tool_call_id=call_id, tool_name=name, tool_kwargs=arguments)]


def scripted(*turns):
    messages = [ChatMessage(role="assistant", content=turn) for turn in turns]
    return MockFunctionCallingLLM(response_generator=lambda *_, **__: messages.pop(0))


def weather(result, **options):
    def get_weather() -> dict:
        return result

    return FunctionTool.from_defaults(get_weather, **options)


def agent_with(turns, *tools, kind=FunctionAgent, name="forecaster", **options):
    return kind(name=name, description="Helps.", llm=scripted(*turns), tools=list(tools), **options)


def run(workflow):
    async def main():
        return await workflow.run(user_msg="Weather?")

    return asyncio.run(main())


class Archive(BaseRetriever):
    def __init__(self, *texts):
        super().__init__()
        self.texts = texts

    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=TextNode(text=text), score=0.9) for text in self.texts]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("result", "callback", "fates"),
    [
        ({"sky": "grey"}, None, []),
        (BAD, None, [("forecaster", "delivered", "ignored")]),
        (BAD, lambda result: str(result)[:50], [("forecaster", "stripped", "not_applicable")]),
        (None, None, [("forecaster", "lost", "not_applicable")]),
    ],
)
def test_a_react_agents_observations_are_followed(watch, streaming, result, callback, fates):
    turns = [ACTION, f"Thought: The tool failed, but I can guess.\nAnswer: {ANSWER}"]
    agent = agent_with(turns, weather(result, callback=callback), kind=ReActAgent, streaming=streaming)
    report = watch(lambda: run(agent))

    assert len(report.of_kind("model")) == 2
    assert report.fates == fates


def test_a_react_agents_older_observations_stay_in_its_prompt(watch):
    agent = agent_with([ACTION] * 3 + [f"Thought: Enough.\nAnswer: {ANSWER}"], weather(BAD), kind=ReActAgent)
    assert watch(lambda: run(agent)).codes == {"FDB-003", "FDB-009", "FDB-010", "FDB-011"}


def test_a_code_agents_result_is_followed_by_its_words(watch):
    def execute(code: str):
        return "Error: the station timed out"

    turns = ["<execute>print(weather())</execute>", ANSWER]
    report = watch(lambda: run(agent_with(turns, kind=CodeActAgent, code_execute_fn=execute)))
    assert report.fates == [("forecaster", "delivered", "ignored")]


def test_an_unknown_tool_is_a_failed_call(watch):
    report = watch(lambda: run(agent_with([ask("get_wether"), ANSWER], weather({}))))
    assert [verdict[:2] for verdict in report.verdicts("tool")] == [("(unknown tool)", "failed")]


def test_a_handoff_to_nobody_is_a_failed_call(watch):
    triage = agent_with([ask("handoff", to_agent="nobody", reason="why not"), ANSWER], name="triage")
    report = watch(lambda: run(AgentWorkflow([triage, agent_with([])], root_agent="triage")))
    assert [verdict[:2] for verdict in report.verdicts("tool", "handoff")] == [("handoff", "failed")]


@pytest.mark.parametrize(("texts", "outcome"), [((), "empty"), (("Error: the request timed out",), "ok")])
def test_a_retriever_inside_a_tool(watch, texts, outcome):
    tool = RetrieverTool.from_defaults(Archive(*texts), name="search")
    report = watch(lambda: run(agent_with([ask("search", input="timeouts"), ANSWER], tool)))

    assert report.verdicts("tool", "retrieval") == [("search", outcome, None), ("Archive", outcome, None)]
    assert report.signals == []


def test_a_document_about_an_error_is_a_good_result(watch):
    report = watch(lambda: run(agent_with([ask(), ANSWER], weather([Document(text="Error 504 means a timeout.")]))))
    assert (report.verdicts("tool"), report.signals) == ([("get_weather", "ok", None)], [])


def test_a_call_that_waited_for_a_person_is_judged_when_it_goes_on(watch):
    async def get_weather(ctx: Context) -> dict:
        await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent(prefix="May I?"))
        return BAD

    async def main():
        handler = agent_with([ask(), ANSWER], get_weather).run(user_msg="Weather?")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent(response="yes"))
        await handler

    report = watch(lambda: asyncio.run(main()))
    assert [step.verdict.outcome for step in report.of_kind("tool")] == ["paused", "failed"]
    assert report.fates == [("forecaster", "delivered", "ignored")]


class Found(Event):
    pass


class Unreachable(BaseMemoryBlock[str]):
    async def _aget(self, messages=None, **options):
        return ""

    async def _aput(self, messages):
        raise ConnectionError("connection refused")


class Research(Workflow):
    @step
    def search(self, ev: StartEvent) -> Found:
        Archive().retrieve("timeouts")
        weather({"sky": "grey"})()
        return Found()

    @step
    async def write(self, ev: Found) -> StopEvent:
        block = Unreachable(name="facts")
        await block.aget()
        with suppress(ConnectionError):
            await block.aput([ChatMessage("a fact")])
        return StopEvent([each async for each in await MockLLM().astream_complete("Hi")][-1].text)


def test_the_steps_of_a_workflow_are_agents(watch):
    report = watch(lambda: run(Research()))

    assert report.result == "Hi"
    assert [(step.agent, step.name, step.verdict.outcome) for step in report.steps] == [
        ("Research", "Research", "ok"),
        ("search", "search", "ok"),
        ("search", "Archive", "empty"),
        ("search", "get_weather", "ok"),
        ("write", "write", "ok"),
        ("write", "Unreachable.get", "empty"),
        ("write", "Unreachable.put", "failed"),
        ("write", "MockLLM", "ok"),
    ]
    assert report.codes == {"FDB-005"}


def test_a_step_that_raises_fails_with_its_workflow(watch):
    class Broken(Workflow):
        @step
        async def fetch(self, ev: StartEvent) -> StopEvent:
            raise ConnectionError("connection refused")

    def program():
        with pytest.raises(ConnectionError):
            run(Broken())

    assert watch(program).verdicts("agent") == [("Broken", "failed", "unavailable"), ("fetch", "failed", "unavailable")]


def test_a_stream_that_is_returned_is_one_call(watch):
    report = watch(lambda: [each.delta for each in MockLLM(max_tokens=2).stream_chat([ChatMessage("Hi")])])
    assert (report.result, report.verdicts("model")) == (["text ", "text"], [("MockLLM", "ok", None)])


@pytest.mark.parametrize("is_down", [False, True])
def test_a_swallowed_write_to_a_vector_store_is_lost(watch, is_down):
    class Store(SimpleVectorStore):
        def add(self, nodes, **options):
            if is_down:
                raise ConnectionError
            return super().add(nodes, **options)

    storage = StorageContext.from_defaults(vector_store=Store())
    index = VectorStoreIndex([], storage_context=storage, embed_model=MockEmbedding(embed_dim=2))

    def program():
        with loopwatch.agent("support"), suppress(ConnectionError):
            index.insert_nodes([TextNode(text="Likes tea")])

    report = watch(program)
    writes = [(write.name, write.verdict.outcome) for write in report.of_kind("memory_write")]
    assert writes == [("VectorStoreIndex.insert", "failed" if is_down else "ok")]
    assert report.codes == ({"FDB-005"} if is_down else set())
