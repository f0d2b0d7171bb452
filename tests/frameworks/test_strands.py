import pytest
from pydantic import BaseModel

from tests.frameworks.contract import AGENT, Case, require
from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.scenarios import ADMISSION, ASK, BAD, GOOD, Scenario
from tests.frameworks.drivers.strands import model
from tests.frameworks.model_server import Call, Turn

require("strands")

from strands import Agent, tool  # noqa: E402
from strands.hooks import BeforeToolCallEvent  # noqa: E402
from strands.multiagent import GraphBuilder  # noqa: E402


@pytest.fixture
def build(model_server):
    def build(turns, result=GOOD, name=AGENT):
        model_server.play(turns)
        build.case = case = Case(Scenario("", {MARKER: result}, [], None), "sync", model_server, "Bedrock")
        return Agent(model(case), name=name, tools=[tool(case.tool)], callback_handler=None)

    return build


def test_a_limit_on_turns_is_a_step_limit(build, watch):
    report = watch(lambda: build([ASK])("Weather?", limits={"turns": 2}))
    assert report.verdicts("agent") == [(AGENT, "failed", "unfinished")]


def test_structured_output_is_the_answer(build, watch):
    class Weather(BaseModel):
        sky: str

    agent = build([ASK, Turn(calls=[Call("Weather", {"sky": f"The weather in {MARKER} is sunny."})])], BAD)
    report = watch(lambda: agent("Weather?", structured_output_model=Weather))
    assert report.verdicts("tool") == [(TOOL, "failed", "timeout")]
    assert (report.fates, report.codes) == ([(AGENT, "delivered", "ignored")], {"FDB-003", "FDB-009"})


def test_a_call_that_a_hook_cancels_is_blocked(build, watch):
    agent = build([ASK, ADMISSION])
    agent.hooks.add_callback(BeforeToolCallEvent, lambda event: setattr(event, "cancel_tool", "Not allowed."))
    report = watch(lambda: agent("Weather?"))
    assert (report.verdicts("tool"), build.case.executed) == ([(TOOL, "blocked", "guardrail")], [])


def test_a_graph_is_one_run(build, watch):
    graph = GraphBuilder()
    graph.add_edge(*(graph.add_node(build([Turn("Done.")], name=name), name) for name in ("first", "second")))
    graph.set_graph_id("desk")
    report = watch(lambda: graph.build()("Weather?"))
    assert ([step.name for step in report.of_kind("agent")], len(report.runs)) == (["desk", "first", "second"], 1)


@pytest.mark.parametrize(("answer", "executed"), [(True, 4), ("No.", 3)])
def test_ask_is_an_interrupt(answer, executed, build, watch, monkeypatch):
    def program():
        agent = build([*[ASK] * 4, ADMISSION], BAD)
        (asked,) = agent("Weather?").interrupts
        assert (asked.name, asked.reason["tool"]) == ("loopwatch", TOOL)
        return str(agent([{"interruptResponse": {"interruptId": asked.id, "response": answer}}]))

    monkeypatch.setenv("LOOPWATCH_BLOCK", "true")
    monkeypatch.setenv("LOOPWATCH_ON_OPEN", "ask")
    assert ADMISSION.text in watch(program).result
    assert build.case.executed == [TOOL] * executed
