"""What the contract does not cover of smolagents, on a model class that uses no OpenAI client."""

# ruff: noqa: E402 (the framework may be missing)

from contextlib import suppress

import pytest

from tests.frameworks.contract import require

require("smolagents")

from smolagents import ChatMessage, CodeAgent, Model, Tool, ToolCallingAgent

GOOD = {"sky": "grey", "wind": "light breeze from the west"}
BAD = {"status": "error", "message": "the station timed out"}
ANSWER = 'final_answer("It is sunny and warm in Oslo.")'
PRINT = 'print(get_weather("Oslo"))'


class Scripted(Model):
    def __init__(self, turns):
        super().__init__()
        self.turns = list(turns)

    def generate(self, messages, **options):
        return self.turns.pop(0)


class Weather(Tool):
    name = "get_weather"
    description = "The weather in a city right now."
    inputs = {"city": {"type": "string", "description": "The city's name."}}
    output_type = "string"

    def __init__(self, **results):
        super().__init__()
        self.results = results

    def forward(self, city):
        if isinstance(self.results[city], Exception):
            raise self.results[city]
        return self.results[city]


def coder(blocks, *tools, name="forecaster", **options):
    model = Scripted(ChatMessage("assistant", f"Thought: no error yet.\n<code>{block}</code>") for block in blocks)
    return CodeAgent(list(tools), model, name=name, description="Helps.", verbosity_level=-1, **options)


def calls(name, *arguments):
    asked = [{"name": name, "arguments": each} for each in arguments]
    requests = [{"id": f"call_{index}", "type": "function", "function": each} for index, each in enumerate(asked)]
    return ChatMessage("assistant", None, requests)


def caller(turns, tool):
    model = Scripted([*turns, calls("final_answer", {"answer": "It is sunny and warm in Oslo."})])
    return ToolCallingAgent([tool], model, name="forecaster", verbosity_level=-1)


@pytest.mark.parametrize(
    ("result", "code", "outcome", "fate"),
    [
        (GOOD, PRINT, "ok", None),
        (GOOD, 'kept = get_weather("Oslo")\nprint("done")', "ok", None),
        (BAD, PRINT, "failed", ("delivered", "ignored")),
        (BAD, 'kept = get_weather("Oslo")\nprint("done")', "failed", ("lost", "not_applicable")),
        (None, PRINT, "failed", ("lost", "not_applicable")),
        (TimeoutError("the station timed out"), PRINT, "failed", ("delivered", "ignored")),
    ],
)
def test_code_tells_its_model_only_what_it_prints(watch, result, code, outcome, fate):
    report = watch(lambda: coder([code, ANSWER], Weather(Oslo=result)).run("Weather?"))

    assert [(step.agent, step.verdict.outcome) for step in report.of_kind("tool")] == [("forecaster", outcome)]
    assert report.fates == ([("forecaster", *fate)] if fate else [])


def test_an_answer_that_code_computes_is_not_judged(watch):
    report = watch(lambda: coder([PRINT, 'final_answer("sunny".upper())'], Weather(Oslo=BAD)).run("Weather?"))
    assert report.fates == [("forecaster", "delivered", "unknown")]


def test_a_plan_is_neither_an_answer_nor_a_call(watch):
    agent = coder(["a plan", PRINT, "a new plan", ANSWER], Weather(Oslo=BAD), planning_interval=1)
    assert watch(lambda: agent.run("Weather?")).fates == [("forecaster", "delivered", "ignored")]


def test_code_that_repeats_a_failed_call_is_a_loop(watch):
    blocks = [PRINT, 'print(get_weather(city="Oslo"))', PRINT, ANSWER]
    assert "FDB-010" in watch(lambda: coder(blocks, Weather(Oslo=BAD)).run("Weather?")).codes


def test_a_managed_agent_that_code_calls_hears_of_its_own_failures(watch):
    boss = coder(
        ['print(forecaster("Weather?"))', ANSWER],
        name="boss",
        managed_agents=[coder([PRINT, ANSWER], Weather(Oslo=BAD))],
    )
    report = watch(lambda: boss.run("Weather?"))

    assert report.verdicts("tool") == [("forecaster", "ok", None), ("get_weather", "failed", "timeout")]
    assert (len(report.runs), report.fates) == (1, [("forecaster", "delivered", "ignored")])


def test_a_failed_check_of_the_answer_is_a_guardrail(watch):
    def is_short(answer, memory, agent):
        return len(answer) < 10

    report = watch(lambda: coder([ANSWER, 'final_answer("Sunny.")'], final_answer_checks=[is_short]).run("Weather?"))
    assert [step.verdict.outcome for step in report.of_kind("agent", "guardrail")] == ["ok", "blocked", "ok"]


def test_a_reader_that_stops_at_the_answer_has_a_completed_run(watch):
    def program():
        stream = coder([ANSWER]).run("Weather?", stream=True)
        next(event for event in stream if type(event).__name__ == "FinalAnswerStep")
        stream.close()

    assert [each.state for each in watch(program).runs] == ["completed"]


@pytest.mark.parametrize("last", ["ToolCall", "ActionStep"])
def test_a_stream_that_is_closed_early_is_paused(watch, last):
    def program():
        stream = coder([PRINT, ANSWER], Weather(Oslo=GOOD)).run("Weather?", stream=True)
        next(event for event in stream if type(event).__name__ == last)
        with suppress(RuntimeError):  # smolagents' own, in the middle of a step
            stream.close()

    assert [each.state for each in watch(program).runs] == ["paused"]


def test_none_is_seen_before_it_becomes_text(watch):
    report = watch(lambda: caller([calls("get_weather", {"city": "Oslo"})], Weather(Oslo=None)).run("Weather?"))
    assert report.verdicts("tool") == [("get_weather", "failed", "null_result")]


def test_one_exception_drops_the_other_results_of_its_step(watch):
    tool = Weather(Oslo=GOOD, Bergen=TimeoutError("the station timed out"))
    report = watch(lambda: caller([calls("get_weather", {"city": "Oslo"}, {"city": "Bergen"})], tool).run("Weather?"))
    assert sorted((each.step.verdict.outcome, each.delivery) for each in report.signals) == [
        ("failed", "delivered"),
        ("ok", "dropped"),
    ]


@pytest.mark.parametrize(
    "turn",
    [
        calls("get_wether", {"city": "Oslo"}),
        calls("get_weather", {"town": "Oslo"}),
        ChatMessage("assistant", 'Action:\n{"name": "get_weather", "arguments": {"city": "Oslo"}}'),
    ],
    ids=["unknown tool", "bad arguments", "asked for in prose"],
)
def test_other_failed_calls_are_followed(watch, turn):
    report = watch(lambda: caller([turn], Weather(Oslo=BAD)).run("Weather?"))
    assert report.fates == [("forecaster", "delivered", "ignored")]
