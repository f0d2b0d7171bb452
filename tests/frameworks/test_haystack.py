import pytest

from tests.frameworks.contract import Case, require
from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.scenarios import ADMISSION, ASK, BAD, GOOD, Scenario
from tests.frameworks.drivers.haystack import agent
from tests.frameworks.model_server import Call, Turn

require("haystack")

from haystack.dataclasses import ChatMessage  # noqa: E402
from haystack.tools import AgentTool, create_tool_from_function  # noqa: E402

QUESTION = [ChatMessage.from_user("Weather?")]


@pytest.fixture
def build(model_server):
    def build(turns, result=GOOD, tools=None, **options):
        model_server.play(turns)
        build.case = case = Case(Scenario("", {MARKER: result}, [], None), "sync", model_server)
        return agent(case, tools or [create_tool_from_function(case.tool)], **options)

    return build


def test_max_agent_steps_is_a_step_limit(build, watch):
    report = watch(lambda: build([ASK], max_agent_steps=1).run(QUESTION))
    assert report.verdicts("agent") == [("Agent", "failed", "unfinished")]


def test_an_agent_tool_lends_its_name(build, watch):
    expert = AgentTool(build([], BAD), name="expert", description="Knows the weather.")
    asked = Call("expert", {"messages": [{"role": "user", "content": "Weather?"}]})
    report = watch(lambda: build([Turn(calls=[asked]), ASK, ADMISSION], tools=[expert]).run(QUESTION))
    assert [step.name for step in report.of_kind("agent")] == ["Agent", "expert"]
    assert ("expert", "delivered", "escalated") in report.fates
    assert not report.codes & {"FDB-007", "FDB-008", "FDB-009"}


def test_a_blocked_call_does_not_end_a_run_that_raises_on_failures(build, watch, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_MODE", "enforce")
    strict = build([*[ASK] * 4, ADMISSION], BAD, raise_on_tool_invocation_failure=True)
    assert watch(lambda: strict.run(QUESTION)["last_message"].text).result == ADMISSION.text
    assert build.case.executed == [TOOL] * 3


def test_a_hand_written_loop_on_a_generator_is_one_run(build, watch):
    def program():
        built = build([ASK, ADMISSION], BAD)
        (asked,) = built.chat_generator.run(QUESTION, tools=built.tools)["replies"]
        result = built.tools[0].invoke(**asked.tool_call.arguments)
        built.chat_generator.run([*QUESTION, asked, ChatMessage.from_tool(str(result), asked.tool_call)])

    report = watch(program)
    assert [step.kind for step in report.steps] == ["agent", "model", "tool", "model"]
    assert report.fates == [("assistant", "delivered", "escalated")]
