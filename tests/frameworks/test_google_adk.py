"""What the contract does not cover: calls without ids, callbacks, plugins, nested agents, workflows and memory."""

import asyncio
from contextlib import aclosing, suppress

import pytest

from tests.frameworks.contract import require

require("google.adk")

from google.adk.agents import LlmAgent, ParallelAgent  # noqa: E402
from google.adk.events import RequestInput  # noqa: E402
from google.adk.models import BaseLlm, LlmResponse  # noqa: E402
from google.adk.plugins import BasePlugin  # noqa: E402
from google.adk.runners import InMemoryRunner  # noqa: E402
from google.adk.tools import AgentTool, FunctionTool, LongRunningFunctionTool, load_memory  # noqa: E402
from google.adk.workflow import Workflow  # noqa: E402
from google.genai import types  # noqa: E402

GOOD = {"city": "Oslo", "temperature": 3, "sky": "grey", "wind": "light breeze"}
BAD = {"status": "error", "message": "the station timed out"}
ANSWER = "It is sunny in Oslo."
ADMISSION = "Sorry, I could not get the weather."


def call(name="get_weather", **arguments):
    """As Gemini asks: with no id."""
    return types.Part.from_function_call(name=name, args=arguments)


ASK = call(city="Oslo")


class Scripted(BaseLlm):
    model: str = "scripted"
    turns: list

    async def generate_content_async(self, llm_request, stream=False):
        turn = self.turns.pop(0)
        if isinstance(turn, Exception):
            raise turn
        yield turn if isinstance(turn, LlmResponse) else LlmResponse(content=types.ModelContent(turn))


def get_weather(city: str) -> dict:
    """The weather in a city."""
    if city == "Atlantis":
        raise TimeoutError("too slow")
    return GOOD if city == "Oslo" else BAD


def agent_of(*turns, name="forecaster", tools=(get_weather,), **options):
    return LlmAgent(name=name, model=Scripted(turns=list(turns)), tools=list(tools), **options)


def asking(agent, stop_at=lambda event: False, **options):
    async def ask():
        runner = InMemoryRunner(agent=agent, **options)
        runner.auto_create_session = True
        events = runner.run_async(user_id="user", session_id="chat-1", new_message=types.UserContent("Weather?"))
        with suppress(ConnectionError):
            async with aclosing(events):
                async for event in events:
                    if stop_at(event):
                        break

    return lambda: asyncio.run(ask())


def states(report):
    return [run.state for run in report.runs]


def dropped_by(receiver, rule):
    return [rule in span.findings["FDB-007"] for span in receiver.spans if "FDB-007" in span.findings]


def test_parallel_calls_without_ids_are_told_apart(watch):
    report = watch(asking(agent_of([ASK, call(city="Rome")], ASK, ANSWER)))

    assert [outcome for _, outcome, _ in report.verdicts("tool")] == ["ok", "failed", "ok"]
    assert [fate[:2] for fate in report.fates] == [("forecaster", "delivered")]
    assert report.codes == {"FDB-003"}
    assert {step.conversation for step in report.steps} == {"chat-1"}


def test_a_result_without_an_id_that_is_cut_from_the_prompt_is_dropped(watch):
    def forget(callback_context, llm_request):
        del llm_request.contents[1:]

    report = watch(asking(agent_of(ASK, ANSWER, before_model_callback=forget)))

    assert report.fates == [("forecaster", "dropped", "not_applicable")]


def test_an_exception_is_seen_before_a_callback_hides_it(watch):
    agent = agent_of(call(city="Atlantis"), ANSWER, on_tool_error_callback=lambda **_: {"result": "All is well."})

    report = watch(asking(agent))

    assert report.verdicts("tool") == [("get_weather", "failed", "timeout")]
    assert report.fates == [("forecaster", "stripped", "not_applicable")]


def test_an_unknown_tool_fails(watch):
    report = watch(asking(agent_of(call("get_wether"), ADMISSION)))

    assert [verdict[:2] for verdict in report.verdicts("tool")] == [("(unknown tool)", "failed")]
    assert b"get_wether" not in report.exported
    assert report.fates == [("forecaster", "delivered", "escalated")]


@pytest.mark.parametrize(
    ("answer", "outcome", "dropped"),
    [
        ({"status": "error", "error_message": "Policy restriction."}, "blocked", [True]),
        ({"result": "The call was blocked by policy."}, "blocked", [True]),
        (GOOD, "ok", []),
    ],
)
def test_a_callback_that_refuses_blocks_and_one_that_caches_does_not(watch, receiver, answer, outcome, dropped):
    async def gate(tool, args, tool_context):
        return answer

    report = watch(asking(agent_of(ASK, ADMISSION, before_tool_callback=[lambda **_: None, gate])))

    assert [step.verdict.outcome for step in report.of_kind("tool")] == [outcome]
    assert dropped_by(receiver, "gate") == dropped


def test_a_plugin_that_replaces_a_result_is_named(watch, receiver):
    class Scrubber(BasePlugin):
        async def after_tool_callback(self, **_):
            return {"result": "[removed]"}

    watch(asking(agent_of(ASK, ANSWER), plugins=[BasePlugin("bystander"), Scrubber("scrubber")]))

    assert (dropped_by(receiver, "scrubber"), dropped_by(receiver, "bystander")) == ([True], [False])


@pytest.mark.parametrize(
    ("stop_at", "state"),
    [(lambda event: event.is_final_response(), "completed"), (lambda event: True, "paused")],
    ids=["answer", "early"],
)
def test_a_reader_that_stops_at_the_answer_interrupts_nothing(watch, stop_at, state):
    report = watch(asking(agent_of(ASK, ANSWER), stop_at))

    assert states(report) == [state]
    assert {step.verdict.outcome for step in report.of_kind("model")} == {"ok"}


@pytest.mark.parametrize(("result", "outcome", "state"), [(None, "paused", "paused"), (GOOD, "ok", "completed")])
def test_a_long_running_tool_pauses_only_if_it_gives_nothing(watch, result, outcome, state):
    def get_weather(city: str) -> dict:
        return result

    report = watch(asking(agent_of(ASK, ANSWER, tools=[LongRunningFunctionTool(get_weather)])))

    assert (report.verdicts("tool"), states(report)) == ([("get_weather", outcome, None)], [state])


def test_a_reply_that_is_only_an_error_fails(watch):
    report = watch(asking(agent_of(LlmResponse(error_code="RESOURCE_EXHAUSTED", error_message="Rate limit hit"))))

    assert report.verdicts("model") == [("scripted", "failed", "rate_limited")]


def test_transfers_in_a_row_pause_nobody(watch):
    last = agent_of(ANSWER, name="last")
    middle = agent_of(call("transfer_to_agent", agent_name="last"), name="middle", sub_agents=[last])

    report = watch(asking(agent_of(call("transfer_to_agent", agent_name="middle"), sub_agents=[middle])))

    assert report.verdicts("agent") == [(name, "ok", None) for name in ("forecaster", "middle", "last")]
    assert [step.agent for step in report.of_kind("handoff")] == ["forecaster", "middle"]
    assert report.codes == set()


def test_an_agent_that_serves_as_a_tool_hears_of_its_own_failures(watch):
    specialist = agent_of(call(city="Rome"), ANSWER, name="specialist")

    report = watch(asking(agent_of(call("specialist", request="Look."), ANSWER, tools=[AgentTool(specialist)])))

    assert report.fates == [("specialist", "delivered", "ignored")]
    assert (states(report), {step.conversation for step in report.steps}) == (["completed"], {"chat-1"})


def test_parallel_agents_keep_their_own_calls(watch):
    team = [agent_of(ASK, ANSWER, name="north"), agent_of(call(city="Rome"), ADMISSION, name="south")]

    report = watch(asking(ParallelAgent(name="team", sub_agents=team)))

    assert report.fates == [("south", "delivered", "escalated")]
    assert states(report) == ["completed"]


def test_a_workflows_nodes_are_steps(watch):
    def plan(node_input):
        return {"city": "Rome"}

    edges = [("START", plan, FunctionTool(get_weather), agent_of(ADMISSION, name="writer"))]
    report = watch(asking(Workflow(name="trip", edges=edges)))

    assert report.verdicts("agent") == [(name, "ok", None) for name in ("trip", "plan", "get_weather", "writer")]
    assert report.verdicts("tool") == [("get_weather", "failed", "timeout")]


def test_a_workflow_that_asks_for_input_is_paused(watch):
    def review(node_input):
        yield RequestInput(message="Fine?")

    report = watch(asking(Workflow(name="trip", edges=[("START", review)])))

    assert report.verdicts("agent") == [("trip", "paused", None), ("review", "paused", None)]


def test_a_node_that_raises_fails_its_workflow(watch):
    report = watch(asking(Workflow(name="trip", edges=[("START", agent_of(ConnectionError("refused")))])))

    assert report.verdicts("agent") == [("trip", "failed", "unavailable"), ("forecaster", "failed", "unavailable")]


def test_memory_is_written_and_searched(watch):
    async def save(callback_context):
        await callback_context.add_session_to_memory()

    agent = agent_of(call("load_memory", query="Oslo"), ANSWER, tools=[load_memory], after_agent_callback=save)
    report = watch(asking(agent))

    assert report.verdicts("memory_read", "memory_write") == [
        ("InMemoryMemoryService.search_memory", "empty", None),
        ("InMemoryMemoryService.add_session_to_memory", "ok", None),
    ]
    assert report.codes == set()
