"""Ways in which acting on a breaker could harm the app."""

import asyncio
import json

import pytest
from langchain_core.tools import tool

import loopwatch
from loopwatch._runtime import (
    CANNOT,
    ModelSteering,
    Patches,
    PromptRecorder,
    ToolSteering,
    begin_call,
    begin_model,
    current,
)
from tests.support.langgraph_agents import ADMISSION, QUESTION, call, prebuilt_agent, scripted

DOWN = {"status": "error", "message": "the station timed out"}
ASK = call("get_weather", city="Oslo")
FALLS_BACK = {"get_weather": {"on_open": "fallback", "fallback": "get_forecast"}}


@loopwatch.tool
def get_tide(city):
    return DOWN


def test_a_fallback_is_never_another_tenants(settings, exported):
    settings(block=True, tools=FALLS_BACK)

    def tools_for(tenant, has_forecast=True):
        @loopwatch.tool
        def get_weather(city):
            return DOWN | {"tenant": tenant}

        @loopwatch.tool
        def get_forecast(city):
            return {"tenant": tenant}

        return get_weather, get_forecast if has_forecast else None

    @loopwatch.agent
    def fourth_result(tools):
        return [tools[0]("Oslo") for _ in range(4)][-1]

    first, without = tools_for("first"), tools_for("without", has_forecast=False)
    assert fourth_result(without)["error"]["code"] == "breaker_open"
    second = tools_for("second")
    assert [fourth_result(first), fourth_result(second)] == [{"tenant": "first"}, {"tenant": "second"}]


def test_a_fallback_belongs_to_the_same_object(settings, exported):
    settings(block=True, tools=FALLS_BACK)

    class Desk:
        def weather(self):
            return loopwatch.tool("get_weather")(lambda: self and DOWN)

        def forecast(self):
            return loopwatch.tool("get_forecast")(lambda: self)

    desks = Desk(), Desk()
    tools = [(desk.weather(), desk.forecast()) for desk in desks]
    with loopwatch.agent("assistant"):
        assert [tools[0][0]() for _ in range(4)][-1] is desks[0]


def test_a_fallback_with_other_parameters_is_not_called(settings, exported):
    @tool
    def get_weather(city: str) -> dict:
        """The weather."""
        return DOWN

    @tool
    def get_forecast(postcode: str) -> str:
        """The forecast."""

    settings(block=True, tools=FALLS_BACK)
    model = scripted(*[ASK] * 4, ADMISSION)
    prebuilt_agent(model, [get_weather, get_forecast]).invoke(QUESTION)
    assert "breaker_open" in model.prompts[-1][-1].content


def test_a_rewrite_does_not_cost_the_app_its_artifact(settings, exported):
    @tool(response_format="content_and_artifact")
    def get_weather(city: str):
        """The weather."""
        return DOWN, {"request": 7}

    settings(mode="enforce")
    state = prebuilt_agent(scripted(ASK, ADMISSION), [get_weather]).invoke(QUESTION)
    assert state["messages"][-2].artifact == {"request": 7}


def test_an_answer_with_bytes_that_are_not_text(settings, exported):
    settings(block=True, on_open="ask")
    loopwatch.on_ask(lambda question: "Try Troms\udcf8.")  # as `input` gives Latin-1
    with loopwatch.agent("assistant"):
        results = [get_tide("Oslo") for _ in range(4)]
    assert results[-1]["error"]["next"] == "Try Troms?."


def test_a_question_that_was_cancelled_blocks_no_later_run(settings, exported):
    settings(block=True, on_open="ask")

    @loopwatch.on_ask
    def ask(question):
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError), loopwatch.agent("assistant"):
        [get_tide("Oslo") for _ in range(4)]
    loopwatch.on_ask(lambda question: False)
    with loopwatch.agent("assistant"):
        assert get_tide("Oslo") is DOWN


@pytest.mark.parametrize("as_given", [dict, json.dumps])
def test_a_question_has_its_own_dictionary_of_arguments(as_given, settings, exported):
    class Framework:
        def run(arguments):
            return DOWN

    settings(block=True, on_open="ask")
    steering, arguments, seen = ToolSteering(lambda *_: None), as_given({"city": "Oslo"}), []
    Patches().trace(Framework, "run", lambda given: begin_call("tool", "get_weather", given), steer=steering)
    loopwatch.on_ask(lambda question: seen.append(question["arguments"].pop("city")))
    with loopwatch.agent("assistant"):
        for _ in range(4):
            Framework.run(arguments)
    assert (seen, arguments) == (["Oslo"], as_given({"city": "Oslo"}))


@pytest.mark.parametrize(("pinned", "delivery"), [(((), {}), "delivered"), (CANNOT, "lost")], ids=["takes", "cannot"])
def test_only_text_that_was_pinned_counts_as_delivered(pinned, delivery, settings, exported):
    class Framework:
        def generate():
            return "It is sunny."

    def begin():
        prompt = PromptRecorder()
        prompt.prose("When is high tide?", from_user=True)
        return begin_model("scripted", prompt)

    settings(pin_failures=True)
    Patches().trace(Framework, "generate", begin, steer=ModelSteering(lambda *_: CANNOT, lambda *_: pinned))
    with loopwatch.agent("assistant"):
        get_tide("Oslo")
        Framework.generate()
    assert exported().one("loopwatch.signal")["delivery"] == delivery


def test_a_run_does_not_keep_every_name_that_a_model_makes_up(settings, exported):
    settings(block=True)
    with loopwatch.agent("assistant"):
        for number in range(300):
            with loopwatch.tool(f"tool_{number}") as step:
                step.refusal()
        assert len(current().run.can_stop) == 256
