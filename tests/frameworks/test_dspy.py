import pytest

from tests.frameworks.contract import require
from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.scenarios import ADMISSION, ASK, BAD, GOOD
from tests.frameworks.drivers.dspy import model
from tests.frameworks.model_server import Call, Turn

require("dspy")

import dspy  # noqa: E402
from dspy.utils import DummyLM  # noqa: E402


def react(result, signature="question -> answer", **options):
    def get_weather(city: str):
        return result

    return dspy.ReAct(signature, [get_weather], **options)


@pytest.mark.parametrize("adapter", [dspy.ChatAdapter, dspy.JSONAdapter, dspy.XMLAdapter])
@pytest.mark.parametrize("is_native", [False, True], ids=["prose_history", "native_history"])
def test_calls_in_text_are_followed(adapter, is_native, watch):
    class Desk(dspy.Module):
        def __init__(self):
            self.researcher = react(BAD)

        def forward(self):
            return self.researcher(question="Weather?")

    calls = [{"name": TOOL, "args": {"city": MARKER}}, {"name": "submit", "args": {"answer": ADMISSION.text}}]
    turns = [{"next_thought": "Next.", "tool_calls": {"tool_calls": [call]}} for call in calls]
    chosen = adapter(use_native_function_calling=is_native)
    with dspy.context(lm=DummyLM(turns, adapter=chosen), adapter=chosen):
        report = watch(lambda: Desk()().answer)
    assert report.result == ADMISSION.text
    assert [step.name for step in report.of_kind("agent", "tool")] == ["Desk", "researcher", TOOL]
    assert (report.fates, report.codes) == ([("researcher", "delivered", "escalated")], {"FDB-003"})


def test_a_module_without_tools_is_one_run(watch):
    with dspy.context(lm=DummyLM([{"plan": "Plain.", "answer": "Grey."}]), adapter=dspy.ChatAdapter()):
        report = watch(lambda: dspy.ChainOfThought("question -> answer")(question="Weather?"))
    assert [(step.kind, step.agent, step.verdict.outcome) for step in report.steps] == [
        ("agent", "ChainOfThought", "ok"),
        ("model", "ChainOfThought", "ok"),
    ]


def test_max_iters_is_a_step_limit(model_server, watch):
    model_server.play([ASK, Turn(calls=[Call("submit", {"answer": "Grey."})])])
    with dspy.context(lm=model("OpenAI", model_server.origin)):
        report = watch(lambda: react(GOOD, max_iters=1)(question="Weather?"))
    assert report.verdicts("agent") == [("ReAct", "failed", "unfinished")]


def test_a_run_with_typed_output_is_ended_by_making_the_model_submit(model_server, watch, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_MODE", "enforce")
    monkeypatch.setenv("LOOPWATCH_MAX_TURNS", "1")
    model_server.play([ASK, Turn(calls=[Call("submit", {"degrees": 3})])])
    with dspy.context(lm=model("OpenAI", model_server.origin)):
        report = watch(lambda: react(GOOD, "question -> degrees: int")(question="Weather?").degrees)
    assert report.result == 3
    assert ["submit" in str(request.get("tool_choice")) for request in model_server.requests] == [False, True]
