"""What the contract does not cover of AutoGen, on a model client that uses no OpenAI client."""

# ruff: noqa: E402 (the framework may be missing)

import asyncio

import pytest

from tests.frameworks.contract import require

require("autogen_agentchat")

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import Handoff
from autogen_agentchat.conditions import HandoffTermination, MaxMessageTermination, TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core import FunctionCall
from autogen_core.memory import ListMemory, MemoryContent
from autogen_core.models import CreateResult, RequestUsage
from autogen_core.tools import TextResultContent, ToolResult, Workbench
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.replay import ReplayChatCompletionClient

ANSWER = "It is sunny and warm in Oslo."
IGNORED = [("forecaster", "delivered", "ignored")]


def get_weather() -> dict:
    return {"status": "error", "message": "the station timed out"}


def ask(name="get_weather", arguments="{}", call_id="call_1"):
    calls = [FunctionCall(id=call_id, name=name, arguments=arguments)]
    return CreateResult(finish_reason="function_calls", content=calls, usage=RequestUsage(0, 0), cached=False)


def scripted(turns):
    client = ReplayChatCompletionClient(turns)
    client.model_info["function_calling"] = True
    return client


def agent_with(turns, *tools, name="forecaster", max_tool_iterations=3, **options):
    return AssistantAgent(
        name, scripted(turns), tools=list(tools) or None, max_tool_iterations=max_tool_iterations, **options
    )


def run(runner):
    return asyncio.run(runner.run(task="Weather?"))


@pytest.mark.parametrize("turn", [ask("get_wether"), ask(arguments="{oops")], ids=["unknown", "bad JSON"])
def test_a_call_that_reaches_no_tool_has_failed(watch, turn):
    report = watch(lambda: run(agent_with([turn, ANSWER], get_weather)))

    assert [step.verdict.outcome for step in report.of_kind("tool")] == ["failed"]
    assert report.fates == IGNORED


def test_a_call_without_an_id_is_one_step(watch):
    report = watch(lambda: run(agent_with([ask(call_id=""), ANSWER], get_weather)))
    assert report.verdicts("tool") == [("get_weather", "failed", "timeout")]


def test_a_workbench_of_another_kind_is_watched(watch):
    async def nothing(self, *_):
        return {}

    class Remote(Workbench):
        start = stop = reset = save_state = load_state = nothing

        async def list_tools(self):
            return [{"name": "get_weather"}]

        async def call_tool(self, name, arguments=None, cancellation_token=None, call_id=None):
            return ToolResult(name=name, result=[TextResultContent(content="the station timed out")], is_error=True)

    report = watch(lambda: run(agent_with([ask(), ANSWER], workbench=Remote())))
    assert (report.verdicts("tool"), report.fates) == ([("get_weather", "failed", "timeout")], IGNORED)


def test_a_stream_that_is_returned_is_one_call(watch):
    client = ChatCompletionCache(scripted([ask(), ANSWER]))
    agent = AssistantAgent("forecaster", client, tools=[get_weather], model_client_stream=True, max_tool_iterations=3)
    report = watch(lambda: run(agent))
    assert (report.verdicts("model"), report.fates) == ([("ChatCompletionCache", "ok", None)] * 2, IGNORED)


@pytest.mark.parametrize(("turns", "delivery"), [(1, "unknown"), (2, "misrouted"), (3, "delivered")])
def test_a_member_hears_of_its_failure_only_in_its_next_turn(watch, turns, delivery):
    members = [agent_with([ask(), ANSWER], get_weather, max_tool_iterations=1), agent_with([ANSWER], name="writer")]
    report = watch(lambda: run(RoundRobinGroupChat(members, max_turns=turns)))

    assert [each.state for each in report.runs] == ["completed"]
    assert [fate[:2] for fate in report.fates] == [("forecaster", delivery)]


def test_a_team_that_runs_again_is_a_new_run(watch):
    async def main():
        team = RoundRobinGroupChat([agent_with([ANSWER, ANSWER])], max_turns=1, name="desk")
        await team.run(task="Weather?")
        await team.run(task="And tomorrow?")

    report = watch(lambda: asyncio.run(main()))
    assert [step.name for step in report.of_kind("agent")] == ["desk", "forecaster"] * 2
    assert len(report.runs) == 2


def test_a_handoff_to_a_person_pauses_the_team(watch):
    agent = agent_with([ask("check_back")], handoffs=[Handoff(target="user", name="check_back")])
    report = watch(lambda: run(Swarm([agent], termination_condition=HandoffTermination("user"))))

    assert report.verdicts("tool", "handoff") == [("check_back", "ok", None)]
    assert [each.state for each in report.runs] == ["paused"]


def test_an_agent_used_as_a_tool_hears_of_its_own_failures(watch):
    specialist = AgentTool(agent_with([ask(call_id="call_2"), ANSWER], get_weather))
    report = watch(
        lambda: run(agent_with([ask("forecaster", '{"task": "Weather?"}'), ANSWER], specialist, name="boss"))
    )

    assert report.verdicts("tool") == [("forecaster", "ok", None), ("get_weather", "failed", "timeout")]
    assert (len(report.runs), report.fates) == (1, IGNORED)


def test_a_remembered_failure_is_a_good_read(watch):
    memory = ListMemory(memory_contents=[MemoryContent(content="Error: the station timed out", mime_type="text/plain")])
    report = watch(lambda: (run(agent_with([ANSWER], memory=[memory])), asyncio.run(ListMemory().query("weather"))))
    assert report.verdicts("memory_read") == [
        ("ListMemory.update_context", "ok", None),
        ("ListMemory.query", "empty", None),
    ]


@pytest.mark.parametrize(
    ("limit", "reflects", "is_cut"), [(1, False, False), (2, False, True), (2, True, True), (3, False, False)]
)
def test_the_limit_on_tool_iterations_is_a_step_limit(watch, limit, reflects, is_cut):
    def read_page(n: int) -> str:
        return ["Apples grow on trees.", "Owls hunt at night."][n]

    turns = [*(ask("read_page", f'{{"n": {n}}}', f"call_{n}") for n in range(2)), "It is about nature."]
    report = watch(lambda: run(agent_with(turns, read_page, max_tool_iterations=limit, reflect_on_tool_use=reflects)))
    assert report.codes == ({"FDB-020"} if is_cut else set())


@pytest.mark.parametrize(
    ("condition", "max_turns", "is_cut"),
    [
        (lambda: TextMentionTermination("APPROVE") | MaxMessageTermination(3), None, True),
        (lambda: TextMentionTermination("APPROVE"), 2, True),
        (lambda: MaxMessageTermination(3) | TextMentionTermination("shorter"), None, False),
        (lambda: MaxMessageTermination(3), None, False),
        (lambda: TextMentionTermination("APPROVE"), 1, False),
        (lambda: None, 2, False),
    ],
)
def test_a_teams_limit_is_a_step_limit_if_it_came_before_the_goal(watch, condition, max_turns, is_cut):
    members = [agent_with(["A draft."], name="writer"), agent_with(["Make it shorter."], name="critic")]
    report = watch(lambda: run(RoundRobinGroupChat(members, termination_condition=condition(), max_turns=max_turns)))
    assert report.codes == ({"FDB-020"} if is_cut else set())
