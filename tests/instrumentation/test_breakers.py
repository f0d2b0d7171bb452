import asyncio
import json
import logging
import sys
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import InjectedState
from langgraph.types import Command
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import loopwatch
from loopwatch._control import FleetView, Open, Probe
from loopwatch._runtime.breakers import questions
from loopwatch_core.breakers.messages import END_MESSAGE
from tests.support.langgraph_agents import (
    ADMISSION,
    QUESTION,
    call,
    hand_built_agent,
    pipeline,
    prebuilt_agent,
    react_agent,
    scripted,
)

DOWN = {"status": "error", "message": "the station timed out"}
ASK = call("get_weather", city="Oslo")
THREAD = {"configurable": {"thread_id": "1"}}
TOOL = "execute_tool get_weather"


@pytest.fixture
def ran():
    return []


@pytest.fixture
def weather(ran):
    @tool
    def get_weather(city: str) -> dict:
        """The weather."""
        ran.append(city)
        return DOWN

    return get_weather


def marks(spans):
    return [(span["breaker.trip"], span["breaker.level"], span["breaker.mode"]) for span in spans]


def last_error(model):
    return json.loads(model.prompts[-1][-1].content)["error"]


@pytest.mark.parametrize(("mode", "executed", "level"), [("observe", 5, "INFO"), ("enforce", 3, "WARNING")])
def test_spans_and_the_log_tell_of_a_trip(mode, executed, level, settings, exported, weather, ran, caplog):
    settings(mode=mode)
    caplog.set_level(logging.INFO, "loopwatch")
    prebuilt_agent(scripted(*[ASK] * 5, ADMISSION), [weather]).invoke(QUESTION)
    calls = exported().named(TOOL)
    assert len(ran) == executed
    assert marks(calls) == [(None, None, None)] * 2 + [("stuck_loop", None, mode)] + [(None, "run", mode)] * 2
    (record,) = [record for record in caplog.records if "tripped" in record.message]
    assert (record.levelname, record.message[-32:]) == (level, calls[0].raw.trace_id.hex())


@pytest.mark.parametrize("build", [prebuilt_agent, react_agent, hand_built_agent])
def test_a_run_ends_with_no_processor_and_a_sampled_out_trace(build, settings, set_app_provider, weather, ran):
    settings(mode="enforce")
    backend = set_app_provider(sampler=ALWAYS_OFF)
    loopwatch.instrument()
    agent = build(scripted(ASK), [weather])
    assert [agent.invoke(QUESTION)["messages"][-1].content for _ in range(2)] == [END_MESSAGE] * 2
    assert (len(ran), backend.get_finished_spans()) == (6, ())


def test_calls_side_by_side_count_as_one_blocked_turn(settings, exported, weather):
    settings(mode="enforce")
    agent = prebuilt_agent(scripted(ASK, ASK, ASK, [ASK] * 4, ADMISSION), [weather])
    assert agent.invoke(QUESTION)["messages"][-1].content == ADMISSION
    assert [span["outcome"] for span in exported().named(TOOL)] == ["failed"] * 3 + ["blocked"] * 4


def test_one_tool_can_be_left_out(settings, exported, weather, ran):
    settings(mode="enforce", tools={"get_weather": {"block": False}})
    model = scripted(*[ASK] * 5, ADMISSION)
    prebuilt_agent(model, [weather]).invoke(QUESTION)
    assert (len(ran), last_error(model)["code"]) == (5, "timeout")
    assert "the station timed out" in last_error(model)["message"]
    assert {mode for _, _, mode in marks(exported().named(TOOL))} == {None, "observe"}


def test_one_tool_alone_is_blocked_while_a_budget_only_observes(settings, exported, weather, ran):
    settings(max_turns=1, tools={"get_weather": {"block": True, "end_message": "Closed."}})
    assert prebuilt_agent(scripted(ASK), [weather]).invoke(QUESTION)["messages"][-1].content == "Closed."
    assert len(ran) == 3


def test_a_command_keeps_its_update(settings, exported):
    @tool
    def get_weather(city: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """The weather."""
        return Command(update={"messages": [ToolMessage(json.dumps(DOWN), tool_call_id=call_id), ("user", "Note")]})

    settings(mode="enforce")
    messages = prebuilt_agent(scripted(ASK, ADMISSION), [get_weather]).invoke(QUESTION)["messages"]
    assert [message.content for message in messages[-3:]] == [json.dumps(DOWN), "Note", ADMISSION]


def test_code_that_calls_a_tool_for_itself_gets_the_raw_result(settings, exported, weather):
    settings(mode="enforce")
    assert weather.invoke({"city": "Oslo"}) == DOWN


@pytest.mark.parametrize("how", ["stream", "astream", "invoke"])
def test_a_token_budget_and_pinning_in_a_node(how, settings, exported, weather):
    settings(block=True, pin_failures=True, max_tokens=10)
    model, said = scripted("It rains."), []
    prompt = [("system", "Be brief."), ("user", "Weather?")]

    async def node(state):
        await weather.ainvoke({"city": "Oslo"})
        for _ in range(2):
            reply = getattr(model, how)(prompt)
            chunks = [chunk async for chunk in reply] if how == "astream" else reply if how == "stream" else [reply]
            said.append("".join(chunk.content for chunk in chunks).strip())

    asyncio.run(pipeline(node=node).ainvoke(QUESTION))
    assert said == ["It rains.", END_MESSAGE]
    (seen,) = model.prompts
    assert [message.type for message in seen] == ["system", "human"]
    assert seen[0].content.startswith("Be brief.\n\nOpen failures")
    assert "station" not in seen[0].content
    assert marks(exported().named("chat scripted")) == [("tokens", None, "enforce"), (None, "run", "enforce")]


def test_a_loop_that_never_takes_the_answer_does_not_spin(settings, exported):
    settings(block=True, max_turns=2)
    model = scripted("Not yet.")

    @loopwatch.agent
    def until_done():
        for _ in range(100):
            model.invoke("Done?")

    with pytest.raises(loopwatch.RunEnded):
        until_done()
    assert len(model.prompts) == 2


def test_a_run_ends_in_a_stream_of_events(settings, exported):
    model = scripted("It rains.")
    if not hasattr(model, "_iter_v2_events"):
        pytest.skip("this LangChain has no such stream")
    settings(block=True, max_turns=1)
    with loopwatch.agent("assistant"):
        said = [str(model.stream_events("Weather?", version="v3").text).strip() for _ in range(2)]
    assert said == ["It rains.", END_MESSAGE]


@pytest.mark.parametrize(("answer", "executed"), [("yes", 4), ("no", 3), ("Try Bergen.", 3)])
def test_a_person_is_asked_by_an_interrupt(answer, executed, settings, exported, weather, ran):
    settings(block=True, on_open="ask")
    model = scripted(*[ASK] * 4, ADMISSION)
    agent = prebuilt_agent(model, [weather], checkpointer=InMemorySaver())
    (interrupt,) = agent.invoke(QUESTION, THREAD)["__interrupt__"]
    assert (interrupt.value["tool"], interrupt.value["arguments"], len(ran)) == ("get_weather", {"city": "Oslo"}, 3)
    assert agent.invoke(Command(resume=answer), THREAD)["messages"][-1].content == ADMISSION
    assert len(ran) == executed
    assert ("Try Bergen." in model.prompts[-1][-1].content) == (answer == "Try Bergen.")
    last = "failed" if answer == "yes" else "blocked"
    assert [span["outcome"] for span in exported().named(TOOL)][3:] == ["paused", last]


@pytest.mark.parametrize("build", [prebuilt_agent, hand_built_agent])
@pytest.mark.parametrize(
    ("answer", "executed", "by_id", "is_async"),
    [("no", 3, False, False), ("no", 3, True, False), ("no", 3, False, True), ("yes", 4, False, False)],
)
def test_an_answer_is_heeded_by_a_process_that_did_not_ask(
    build, answer, executed, by_id, is_async, settings, exported, weather, ran
):
    if is_async and sys.version_info < (3, 11):
        pytest.skip("LangGraph cannot interrupt a coroutine there")
    settings(block=True, on_open="ask")
    model, saver = scripted(*[ASK] * 4, ADMISSION), InMemorySaver()
    (interrupt,) = build(model, [weather], checkpointer=saver).invoke(QUESTION, THREAD)["__interrupt__"]
    loopwatch.uninstrument()
    questions._pending.clear()  # now only the checkpoint knows
    loopwatch.instrument()
    agent = build(model, [weather], checkpointer=saver)
    command = Command(resume={interrupt.id: answer} if by_id else answer)
    state = asyncio.run(agent.ainvoke(command, THREAD)) if is_async else agent.invoke(command, THREAD)
    assert (state["messages"][-1].content, len(ran)) == (ADMISSION, executed)


@pytest.mark.parametrize(
    ("rule", "callback", "warning"),
    [
        ({"on_open": "ask"}, None, "nobody can be asked"),
        ({"on_open": "ask"}, lambda question: 1 / 0, "ZeroDivisionError"),
        ({"on_open": "ask"}, lambda question: asyncio.sleep(0, True), "coroutine"),
        ({"on_open": "fallback"}, None, "has no `fallback`"),
        ({"on_open": "fallback", "fallback": "get_wether"}, None, "get_wether cannot be called"),
    ],
)
def test_an_action_that_cannot_be_taken_gives_the_result(rule, callback, warning, settings, exported, weather, caplog):
    settings(block=True, tools={"get_weather": rule})
    loopwatch.on_ask(callback)
    model = scripted(*[ASK] * 4, ADMISSION)
    prebuilt_agent(model, [weather]).invoke(QUESTION)
    assert last_error(model)["code"] == "breaker_open"
    assert warning in caplog.text


def test_fallbacks_that_name_each_other_end_the_run(settings, exported, ran):
    @tool
    def get_weather(city: str, state: Annotated[dict, InjectedState]) -> dict:
        """The weather."""
        ran.append("weather")
        return DOWN

    @tool
    def get_forecast(city: str) -> dict:
        """The forecast."""
        ran.append("forecast")
        return DOWN

    rules = {"get_weather": {"fallback": "get_forecast"}, "get_forecast": {"fallback": "get_weather"}}
    settings(block=True, on_open="fallback", tools=rules)
    agent = hand_built_agent(scripted(ASK), [get_weather, get_forecast])
    assert agent.invoke(QUESTION, {"recursion_limit": 50})["messages"][-1].content == END_MESSAGE
    assert ran == ["weather"] * 3 + ["forecast"] * 3


@pytest.mark.parametrize(
    ("values", "answer", "executed", "mode"),
    [
        ({"mode": "enforce"}, Open(False, 5), 0, "enforce"),
        ({}, Open(False, 5), 1, "observe"),
        ({}, Open(True, 5), 1, "observe"),
        ({"obey_forced_open": True}, Open(False, 5), 1, "observe"),
        ({"obey_forced_open": True}, Open(True, 5), 0, "enforce"),
        ({"mode": "enforce"}, Probe("lease"), 1, None),
    ],
)
def test_the_fleets_answer(values, answer, executed, mode, settings, exported, weather, ran, monkeypatch):
    settings(**values, tools={"get_weather": {"breaker_key": "city"}})
    monkeypatch.setattr(FleetView, "check", lambda _, name, key, resource: answer if key == "Oslo" else None)
    prebuilt_agent(scripted(ASK, ADMISSION), [weather]).invoke(QUESTION)
    spans = exported()
    span = spans.one(TOOL)
    assert (len(ran), marks([span])) == (executed, [(None, mode and "fleet", mode)])
    assert (span["breaker.key"], span["breaker.probe"]) == ("Oslo", None if mode else "lease")
    assert spans.signals == [("get_weather", "assistant", "delivered", "escalated")]


def test_a_key_that_looks_like_a_credential_is_not_exported(settings, exported, weather):
    settings(tools={"get_weather": {"breaker_key": "city"}})
    weather.invoke({"city": "sk-" + "a1" * 12})
    assert "a1a1" not in exported().one(TOOL)["breaker.key"]


# The manual API


def test_plain_code_gets_the_result_and_then_an_exception(settings, exported, ran):
    settings(mode="enforce", end_message="Closed.")
    codes = []

    @loopwatch.tool
    def get_weather(city) -> dict:
        ran.append(city)

    @loopwatch.agent
    def loop():
        for _ in range(10):
            codes.append(get_weather("Oslo")["error"]["code"])

    with pytest.raises(loopwatch.RunEnded, match="Closed"):
        loop()
    assert (len(ran), codes) == (3, ["null_result"] * 3 + ["breaker_open"] * 2)
    spans = exported()
    assert "FDB-007" not in spans.findings
    assert [span["delivery"] for span in spans.named("loopwatch.signal") if span["outcome"] == "blocked"] == [
        "delivered"
    ] * 3


def test_async_tools_with_a_fallback_and_a_question(settings, exported):
    rules = {"get_weather": {"on_open": "fallback", "fallback": "get_forecast"}, "get_tide": {"on_open": "ask"}}
    settings(block=True, max_blocked_calls=1, tools=rules)

    @loopwatch.on_ask
    async def ask(question):
        return True

    @loopwatch.tool
    async def get_weather(city):
        return DOWN

    @loopwatch.tool
    def get_forecast(city):
        return "Drizzle."

    @loopwatch.tool
    async def get_tide():
        return DOWN

    @loopwatch.agent
    async def loop():
        return [await get_weather("Oslo") for _ in range(5)], [await get_tide() for _ in range(5)]

    assert asyncio.run(loop()) == ([DOWN] * 3 + ["Drizzle."] * 2, [DOWN] * 5)


def test_a_block_asks_whether_it_may_run(settings, exported):
    settings(block=True)
    results = []
    with loopwatch.agent("assistant"):
        for _ in range(4):
            with loopwatch.tool("get_weather", arguments={"city": "Oslo"}) as step:
                results.append(step.refusal() or DOWN)
                step.returned(results[-1])
    assert results[:3] == [DOWN] * 3
    assert json.loads(results[3])["error"]["code"] == "breaker_open"
    spans = exported().named(TOOL)
    assert marks(spans)[2:] == [("stuck_loop", None, "enforce"), (None, "run", "enforce")]
    assert spans[3].verdict == ("blocked", "breaker_open", None)
