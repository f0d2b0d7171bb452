"""What the contract does not cover: middleware, approvals, streams that end early, workflows and vector stores."""

import asyncio
import gc
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import pytest

from tests.frameworks.contract import require
from tests.frameworks.model_server import Call, Turn

require("agent_framework")

import agent_framework as af  # noqa: E402
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient  # noqa: E402

GOOD = {"city": "Oslo", "temperature": 3, "sky": "grey", "wind": "light breeze"}
BAD = {"status": "error", "message": "the station timed out"}
ASK = Turn(calls=[Call("get_weather", {"city": "Oslo"})])
ASK_IN_VAIN = Turn(calls=[Call("get_weather", {"city": "Rome"})])
ANSWER = Turn("It is sunny in Oslo.")
ADMISSION = Turn("Sorry, I could not get the weather.")


def get_weather(city: str) -> dict:
    """The weather in a city."""
    return GOOD if city == "Oslo" else BAD


@pytest.fixture
def agent_of(model_server):
    def build(*turns, name="forecaster", tool=get_weather, client=OpenAIChatCompletionClient, **options):
        model_server.play(turns)
        model = client(model="scripted", base_url=model_server.base_url, api_key="none")
        return af.Agent(client=model, name=name, tools=[tool], instructions="Be brief.", **options)

    return build


def asking(agent, **options):
    return lambda: asyncio.run(agent.run("Weather?", **options))


def states(report):
    return [run.state for run in report.runs]


def dropped_by(receiver, rule):
    return [rule in span.findings["FDB-007"] for span in receiver.spans if "FDB-007" in span.findings]


def test_a_history_that_the_service_keeps_is_followed(watch, agent_of):
    agent = agent_of(ASK_IN_VAIN, ASK, ANSWER, client=OpenAIChatClient)

    report = watch(asking(agent, session=af.AgentSession(session_id="chat-1")))

    assert [fate[:2] for fate in report.fates] == [("forecaster", "delivered")]
    assert (report.codes, {step.conversation for step in report.steps}) == ({"FDB-003"}, {"chat-1"})


@pytest.mark.parametrize(
    ("asked", "reason"), [(Call("get_wether"), "not_found"), (Call("get_weather", {"town": 1}), "invalid_arguments")]
)
def test_a_call_that_cannot_be_made_is_the_callers_fault(watch, agent_of, asked, reason):
    report = watch(asking(agent_of(Turn(calls=[asked]), ADMISSION)))

    assert report.verdicts("tool") == [(asked.name.replace("get_wether", "(unknown tool)"), "failed", reason)]
    assert report.fates == [("forecaster", "delivered", "escalated")]


@pytest.mark.parametrize(
    ("answer", "terminates", "outcome", "dropped"),
    [
        ("Blocked by policy.", False, "blocked", [True]),
        ("Blocked by policy.", True, "blocked", [True]),
        (None, False, "blocked", [True]),
        (None, True, "paused", []),
        (GOOD, False, "ok", []),
    ],
)
def test_middleware_that_answers_instead_of_the_tool(watch, receiver, agent_of, answer, terminates, outcome, dropped):
    class Gate(af.FunctionMiddleware):
        async def process(self, context, call_next):
            context.result = answer
            if terminates:
                raise af.MiddlewareTermination

    report = watch(asking(agent_of(ASK, ADMISSION, middleware=[Gate()])))

    assert [step.verdict.outcome for step in report.of_kind("tool")] == [outcome]
    assert dropped_by(receiver, "Gate") == dropped


def test_only_the_middleware_that_replaced_a_result_is_named(watch, receiver, agent_of):
    @af.function_middleware
    async def bystander(context, call_next):
        await call_next()

    @af.function_middleware
    async def scrub(context, call_next):
        await call_next()
        context.result = "[removed]"

    report = watch(asking(agent_of(ASK, ANSWER, middleware=[bystander, scrub, bystander])))

    assert [step.name for step in report.of_kind("guardrail")] == ["scrub"]
    assert dropped_by(receiver, "scrub") == [True]


def test_middleware_that_ends_the_loop_after_a_call_leaves_its_verdict(watch, agent_of):
    @af.function_middleware
    async def once(context, call_next):
        await call_next()
        raise af.MiddlewareTermination

    report = watch(asking(agent_of(ASK, middleware=[once])))

    assert (report.verdicts("tool"), report.codes) == ([("get_weather", "ok", None)], set())


def test_the_prompt_is_read_after_chat_middleware(watch, agent_of):
    @af.chat_middleware
    async def forget(context, call_next):
        context.messages = context.messages[:1]
        await call_next()

    report = watch(asking(agent_of(ASK, ANSWER, middleware=[forget])))

    assert report.fates == [("forecaster", "dropped", "not_applicable")]


def test_an_approved_call_runs_in_the_next_run(watch, agent_of):
    agent = agent_of(ASK_IN_VAIN, ANSWER, tool=af.tool(get_weather, approval_mode="always_require"))

    async def converse():
        session = agent.create_session()
        (request,) = (await agent.run("Weather?", session=session)).user_input_requests
        await agent.run(af.Message("user", [request.to_function_approval_response(True)]), session=session)

    report = watch(lambda: asyncio.run(converse()))

    assert [verdict[1] for verdict in report.verdicts("tool")] == ["paused", "failed"]
    assert sorted(states(report)) == ["completed", "paused"]
    assert report.fates == [("forecaster", "delivered", "ignored")]


@pytest.mark.parametrize("closes", [True, False], ids=["closed", "abandoned"])
def test_a_stream_that_is_left_early_is_paused(watch, agent_of, closes):
    async def peek():
        stream = agent_of(ANSWER).run("Weather?", stream=True)
        await anext(stream)
        if closes:
            await stream.close()

    report = watch(lambda: (asyncio.run(peek()), gc.collect()))

    assert report.verdicts("agent", "model") == [("forecaster", "paused", None), ("scripted", "paused", None)]


def test_a_stream_that_breaks_fails(watch, agent_of):
    async def read():
        with suppress(af.exceptions.ChatClientException):
            await agent_of(Turn("No.", status=401)).run("Weather?", stream=True).get_final_response()

    report = watch(lambda: asyncio.run(read()))

    assert [verdict[1] for verdict in report.verdicts("agent", "model")] == ["failed", "failed"]


def test_a_streamed_runs_history_is_saved_inside_it(watch, agent_of):
    @af.agent_middleware
    async def bystander(context, call_next):
        await call_next()

    agent = agent_of(ASK, ANSWER, middleware=[bystander], context_providers=[af.InMemoryHistoryProvider()])

    report = watch(lambda: asyncio.run(agent.run("Weather?", stream=True).get_final_response()))

    assert report.verdicts("memory_write") == [("InMemoryHistoryProvider.save_messages", "ok", None)]
    assert (states(report), report.codes) == (["completed"], set())


def test_a_workflows_executors_are_nodes(watch, agent_of):
    @af.executor
    async def plan(text: str, context: af.WorkflowContext[str]):
        await af.tool(get_weather).invoke(arguments={"city": "Oslo"})
        await context.send_message(text)

    workflow = af.WorkflowBuilder(start_executor=plan).add_edge(plan, agent_of(ASK_IN_VAIN, ANSWER)).build()
    report = watch(asking(workflow))

    assert [step.name for step in report.of_kind("agent")] == ["workflow", "plan", "forecaster"]
    assert [step.agent for step in report.of_kind("tool")] == ["plan", "forecaster"]
    assert report.fates == [("forecaster", "delivered", "ignored")]


def test_a_workflow_that_waits_for_approval_is_paused(watch, agent_of):
    agent = agent_of(ASK, tool=af.tool(get_weather, approval_mode="always_require"))

    report = watch(asking(af.WorkflowBuilder(start_executor=agent, name="trip").build()))

    assert states(report) == ["paused"]


def test_a_functional_workflow_is_one_run(watch, agent_of):
    agent = agent_of(ANSWER)

    @af.workflow
    async def trip(question: str) -> str:
        return (await agent.run(question)).text + (await agent.run(question)).text

    report = watch(asking(trip.build()))

    assert [step.name for step in report.of_kind("agent")] == ["trip", "forecaster", "forecaster"]
    assert states(report) == ["completed"]


def test_a_vector_collections_writes_and_searches_are_steps(watch):
    @af.vectorstoremodel
    @dataclass
    class Note:
        id: Annotated[str, af.VectorStoreField("key")]
        vector: Annotated[list[float] | None, af.VectorStoreField("vector", dimensions=2)] = None

    async def use():
        notes = af.InMemoryCollection(Note, collection_name="notes")
        await notes.ensure_collection_exists()
        await notes.upsert([Note("a", [1.0, 0.0])], generate_vectors=False)
        with suppress(ValueError):
            await notes.upsert([Note("b", [1.0])], generate_vectors=False)
        return [hit["record"].id async for hit in await notes.search(vector=[1.0, 0.0])]

    report = watch(lambda: asyncio.run(use()))

    assert report.result == ["a"]
    assert [verdict[1] for verdict in report.verdicts("memory_write", "retrieval")] == ["ok", "failed", "unverified"]
