import asyncio

import pytest

from tests.frameworks.contract import AGENT, Case, require
from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.scenarios import ADMISSION, ASK, GOOD, Scenario
from tests.frameworks.drivers.agno import model
from tests.frameworks.model_server import Turn

require("agno")

from agno.agent import Agent  # noqa: E402
from agno.db.in_memory import InMemoryDb  # noqa: E402
from agno.db.schemas import UserMemory  # noqa: E402
from agno.tools import tool  # noqa: E402


@pytest.fixture
def build(model_server):
    def build(turns, make_tool=lambda function: function, mode="sync", **options):
        model_server.play(turns)
        case = Case(Scenario("", {MARKER: GOOD}, [], None), mode, model_server)
        return Agent(name=AGENT, model=model(case), tools=[make_tool(case.tool)], telemetry=False, **options)

    return build


@pytest.mark.parametrize("streams", [False, True])
def test_a_run_that_ends_in_an_error_has_failed_though_nothing_is_raised(streams, build, watch):
    agent = build([Turn("No access.", status=403)])
    report = watch(lambda: list(agent.run("Weather?", stream=True)) if streams else agent.run("Weather?"))
    assert [(step.kind, step.verdict.outcome) for step in report.steps] == [("agent", "failed"), ("model", "failed")]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_tool_that_yields_is_judged_by_what_it_yields(mode, build, watch):
    def get_weather(city: str):
        yield from ("Error: the station ", "timed out")

    agent = build([ASK, ADMISSION], lambda _: get_weather, mode)
    report = watch(lambda: asyncio.run(agent.arun("Weather?")) if mode == "async" else agent.run("Weather?"))
    assert report.verdicts("tool") == [(TOOL, "failed", "timeout")]
    assert report.fates == [(AGENT, "delivered", "escalated")]


def test_a_confirmed_call_runs_in_the_same_conversation(build, watch):
    def program():
        agent = build([ASK, Turn("It is grey.")], tool(requires_confirmation=True), db=InMemoryDb())
        paused = agent.run("Weather?", session_id="chat-1")
        paused.requirements[0].confirm()
        return agent.continue_run(paused).content

    report = watch(program)
    assert (report.result, report.codes) == ("It is grey.", set())
    assert report.verdicts("tool") == [(TOOL, "paused", None), (TOOL, "ok", None)]
    assert {step.conversation for step in report.steps} == {"chat-1"}


def test_a_run_that_is_continued_by_its_id_may_pause_again(build, watch):
    async def program():
        agent = build([ASK], tool(requires_confirmation=True), "async", db=InMemoryDb())
        paused = await agent.arun("Weather?", session_id="chat-1")
        paused.requirements[0].confirm()
        given = {"run_id": paused.run_id, "session_id": "chat-1", "requirements": paused.requirements}
        return [event async for event in agent.acontinue_run(**given, stream=True)]

    report = watch(lambda: asyncio.run(program()))
    assert [step.verdict.outcome for step in report.of_kind("tool")] == ["paused", "ok", "paused"]
    assert [run.state for run in report.runs] == ["paused", "paused"]


def test_a_hook_that_refuses_blocks_the_call(build, watch):
    agent = build([ASK, ADMISSION], tool_hooks=[lambda: {"error": "permission denied"}])
    assert watch(lambda: agent.run("Weather?")).verdicts("tool") == [(TOOL, "blocked", "guardrail")]


def test_memories_are_written_and_read(watch):
    database = InMemoryDb()
    memory = UserMemory("Error: her last order failed", user_id="ada")
    report = watch(lambda: (database.upsert_user_memory(memory), database.get_user_memories(user_id="ada")))
    assert [(step.kind, step.verdict.outcome) for step in report.steps] == [
        ("memory_write", "ok"),
        ("memory_read", "ok"),
    ]
