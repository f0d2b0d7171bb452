"""Graphs: whose step is whose, handoffs, pauses, stores and threads."""

import asyncio
import contextvars
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import GetOp, PutOp
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt

from loopwatch._runtime import current
from tests.support.langgraph_agents import (
    ADMISSION,
    INVENTION,
    QUESTION,
    call,
    hand_built_agent,
    pipeline,
    prebuilt_agent,
    scripted,
)

OSLO = call("get_weather", city="Oslo")
THREAD = {"configurable": {"thread_id": "t1"}}
ADMITTED = ("get_weather", "assistant", "delivered", "escalated")


@tool
def get_weather(city: str) -> str:
    """The weather."""
    return "Error: timed out"


@tool
def search_notes(query: str) -> list:
    """Notes."""
    return []


def test_nodes_are_agents_and_a_tool_node_is_not(exported):
    hand_built_agent(scripted(OSLO, ADMISSION), [get_weather]).invoke(QUESTION)
    agents = [name for name in exported().names if name.startswith("invoke_agent")]
    assert agents == ["invoke_agent assistant", "invoke_agent assistant", "invoke_agent graph"]


def test_a_home_made_tool_node_that_passes_no_call_id(exported):
    def run_tools(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(get_weather.invoke(each["args"]), tool_call_id=each["id"]) for each in calls]}

    hand_built_agent(scripted({**OSLO, "id": "c1"}, ADMISSION), [], tool_node=run_tools).invoke(QUESTION)
    spans = exported()
    assert spans.one("execute_tool get_weather").attributes["gen_ai.tool.call.id"] == "c1"
    assert spans.signals == [ADMITTED]


def test_the_functional_api(exported):
    model = scripted(OSLO, ADMISSION)

    @task
    def assistant(messages):
        return model.invoke(messages)

    @task
    def use_tool(request):
        return get_weather.invoke(request)

    @entrypoint()
    def workflow(messages):
        while (reply := assistant(messages).result()).tool_calls:
            messages = [*messages, reply, use_tool(reply.tool_calls[0]).result()]
        return reply.content

    assert workflow.invoke(QUESTION["messages"]) == ADMISSION
    assert exported().signals == [ADMITTED]


def test_a_subgraph_that_is_a_node_is_one_agent(exported):
    pipeline(assistant=prebuilt_agent(scripted(OSLO, ADMISSION), [get_weather], name=None)).invoke(QUESTION)
    spans = exported()
    assert spans.one("execute_tool get_weather").parent_id == spans.one("invoke_agent assistant").id
    assert spans.signals == [ADMITTED]


def as_tool(agent):
    @tool
    def ask_expert(question: str) -> str:
        """An expert."""
        try:
            return agent.invoke({"messages": [("user", question)]})["messages"][-1].content
        except ConnectionError as error:
            return f"Error: {error}"

    return ask_expert


def test_an_agent_used_as_a_tool_owns_its_calls(exported):
    expert = prebuilt_agent(scripted(OSLO, INVENTION), [get_weather], name="expert")
    prebuilt_agent(scripted(call("ask_expert", question="Oslo?"), INVENTION), [as_tool(expert)]).invoke(QUESTION)
    spans = exported()
    assert spans.one("invoke_agent expert").parent_id == spans.one("execute_tool ask_expert").id
    assert spans.signals == [("get_weather", "expert", "delivered", "ignored")]
    assert len(spans.roots) == 1


def test_a_failed_sub_agent_is_a_signal_to_its_delegator(exported):
    expert = prebuilt_agent(scripted(ConnectionError("the model's host is down")), [], name="expert")
    prebuilt_agent(scripted(call("ask_expert", question="Oslo?"), ADMISSION), [as_tool(expert)]).invoke(QUESTION)
    assert exported().signals == [("ask_expert", "assistant", "delivered", "escalated")]  # once, as the call


def test_the_copies_of_a_node_in_a_fan_out_are_no_loop(exported):
    class State(TypedDict):
        found: Annotated[list, operator.add]

    graph = StateGraph(State).add_node("worker", lambda _: {"found": search_notes.invoke({"query": "x"})})
    graph.add_conditional_edges(START, lambda _: [Send("worker", {"found": []})] * 6)
    graph.compile().invoke({"found": []}, {"max_concurrency": 1})
    spans = exported()
    assert len(spans.named("execute_tool search_notes")) == 6
    assert spans.findings == []


@pytest.mark.parametrize(("next_node", "delivery"), [("router", "delivered"), ("writer", "misrouted")])
def test_a_routed_signal_has_to_reach_its_node(exported, monkeypatch, next_node, delivery):
    def retriever(state):
        search_notes.invoke({"query": "Oslo"})

    monkeypatch.setenv("LOOPWATCH_ROUTES", "retriever=router")
    pipeline(**{"retriever": retriever, next_node: lambda state: None}).invoke(QUESTION)
    spans = exported()
    assert [signal[:3] for signal in spans.signals] == [("search_notes", "router", delivery)]
    assert spans.one("execute_tool search_notes")["feedback_to"] == "router"


def test_a_tool_that_hands_off_to_another_agent(exported):
    @tool
    def pass_on(call_id: Annotated[str, InjectedToolCallId]):
        """Hands off."""
        return Command(goto="billing", graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_edge(START, "triage")
    graph.add_node("triage", prebuilt_agent(scripted(call("pass_on")), [pass_on]), destinations=("billing",))
    graph.add_node("billing", prebuilt_agent(scripted(INVENTION), []))
    graph.compile().invoke(QUESTION)
    spans = exported()
    assert [(span.name, span.agent) for span in spans if span["kind"] == "handoff"] == [
        ("execute_tool pass_on", "triage")
    ]
    assert {span["outcome"] for span in spans} == {"ok"}
    assert spans.signals == []


@pytest.mark.parametrize(("asks_model", "findings"), [(True, ["FDB-010"]), (False, [])])
def test_agents_that_hand_a_task_back_and_forth_loop_but_plain_code_does_not(exported, asks_model, findings):
    turns = iter(range(7, -1, -1))

    def node(other):
        def run(state):
            if asks_model:
                scripted("Not mine.").invoke(state["messages"])
            return Command(goto=other if next(turns) else "__end__")

        return run

    graph = StateGraph(MessagesState).add_node("sales", node("support")).add_node("support", node("sales"))
    graph.add_edge(START, "sales").compile().invoke(QUESTION)
    spans = exported()
    assert len(spans.named("handoff support")) == (4 if asks_model else 0)
    assert spans.findings == findings


@pytest.mark.parametrize("build", [prebuilt_agent, hand_built_agent])
def test_an_interrupt_is_a_pause_and_the_resumed_call_is_still_the_agents(exported, build):
    @tool
    def get_weather(city: str) -> str:
        """The weather."""
        interrupt("May I?")
        return "Error: timed out"

    agent = build(scripted(OSLO, ADMISSION), [get_weather], checkpointer=InMemorySaver())
    assert "__interrupt__" in agent.invoke(QUESTION, THREAD)
    agent.invoke(Command(resume="yes"), THREAD)
    spans = exported()
    calls = spans.named("execute_tool get_weather")
    assert [(span["outcome"], span.agent) for span in calls] == [("paused", "assistant"), ("failed", "assistant")]
    assert [root["outcome"] for root in spans.roots] == ["paused", "ok"]
    assert not any(span.is_error for span in spans)
    assert spans.signals == [ADMITTED]


def test_a_breakpoint_pauses_the_run_and_leaves_its_signal_unknown(exported):
    agent = hand_built_agent(scripted(OSLO), [get_weather], checkpointer=InMemorySaver(), interrupt_after=["tools"])
    asyncio.run(agent.ainvoke(QUESTION, THREAD))
    spans = exported()
    assert spans.roots[0]["outcome"] == "paused"
    assert spans.signals == [("get_weather", "assistant", "unknown", "unknown")]


def test_a_consumer_that_stops_early_pauses_the_run_and_never_sees_our_context(exported):
    stream = prebuilt_agent(scripted(OSLO, ADMISSION), [get_weather]).stream(QUESTION)
    next(stream)
    assert current() is None
    contextvars.Context().run(stream.close)
    assert [(root["outcome"], root.is_error) for root in exported().roots] == [("paused", False)]


def test_an_async_stream_can_be_closed_by_another_task(exported, caplog):
    async def main():
        stream = prebuilt_agent(scripted(OSLO, ADMISSION), [get_weather]).astream(QUESTION)
        await anext(stream)
        assert current() is None
        await asyncio.ensure_future(stream.aclose())

    asyncio.run(main())
    assert [root["outcome"] for root in exported().roots] == ["paused"]
    assert caplog.messages == []


def test_cancellation_is_a_pause(exported):
    async def main():
        started = asyncio.Event()

        @tool
        async def wait() -> str:
            """Waits."""
            started.set()
            await asyncio.Event().wait()

        running = asyncio.ensure_future(prebuilt_agent(scripted(call("wait")), [wait]).ainvoke(QUESTION))
        await started.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(main())
    spans = exported()
    assert spans.one("execute_tool wait")["outcome"] == spans.one("invoke_agent assistant")["outcome"] == "paused"


def test_threads_that_a_node_starts_stay_in_its_run(exported):
    def node(state):
        pool.submit(search_notes.invoke, {"query": "pooled"}).result()
        thread = threading.Thread(target=search_notes.invoke, args=({"query": "bare"},))
        thread.start()
        thread.join()

    with ThreadPoolExecutor(1) as pool:
        pipeline(researcher=node).invoke(QUESTION)
        pool.submit(search_notes.invoke, {"query": "later"}).result()
    assert [span.agent for span in exported().named("execute_tool search_notes")] == ["researcher"] * 2 + ["unknown"]


def test_a_task_that_outlives_its_run_is_a_run_of_its_own(exported):
    async def main():
        answered, background = asyncio.Event(), []

        async def remember():
            await answered.wait()
            await InMemoryStore().aput(("users",), "ada", {"city": "Oslo"})

        async def node(state):
            background.append(asyncio.ensure_future(remember()))

        await pipeline(writer=node).ainvoke(QUESTION)
        answered.set()
        await background[0]

    asyncio.run(main())
    assert [(root.name, root.agent) for root in exported().roots][1] == ("upsert_memory InMemoryStore.put", "writer")


def test_store_reads_and_writes(exported):
    store = InMemoryStore()

    def node(state):
        store.get(("users",), "ada")
        store.put(("users",), "ada", {"status": "failed", "error": "payment declined"})
        store.get(("users",), "ada")
        store.search(("nobody",))
        store.batch([GetOp(("users",), "ada"), PutOp(("users",), "bo", {})])

    pipeline(writer=node).invoke(QUESTION)
    assert [(span["step"], span["kind"], span["outcome"]) for span in exported() if span["kind"]] == [
        ("InMemoryStore.get", "memory_read", "empty"),
        ("InMemoryStore.put", "memory_write", "ok"),
        ("InMemoryStore.get", "memory_read", "ok"),
        ("InMemoryStore.search", "memory_read", "empty"),
        ("InMemoryStore.batch", "memory_write", "ok"),
    ]


@pytest.mark.parametrize("method", ["put", "batch"])
def test_a_swallowed_write_is_lost_also_in_a_store_that_is_defined_later(exported, method):
    def refuse(self, *args, **kwargs):
        raise OSError("the index is full")

    store = type("Full", (InMemoryStore,), {method: refuse})()

    def node(state):
        with suppress(OSError):
            store.put(("users",), "ada", {})

    pipeline(writer=node).invoke(QUESTION)
    spans = exported()
    assert spans.signals == [("Full.put", "writer", "lost", "not_applicable")]
    assert spans.findings == ["FDB-005"]


def test_a_store_that_gathers_its_calls_counts_each_once(exported):
    class Gathering(AsyncBatchedBaseStore):
        async def abatch(self, ops):
            return [None for _ in ops]

    async def main():
        store = Gathering()
        await store.aput(("users",), "ada", {})
        await asyncio.to_thread(store.put, ("users",), "bo", {})

    asyncio.run(main())
    assert exported().names == ["upsert_memory Gathering.put"] * 2
