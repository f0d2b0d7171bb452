"""Whether a result reached the model, and what the model did next."""

import asyncio
import threading

import pytest
from langchain.agents.middleware import ToolRetryMiddleware, wrap_model_call, wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

import loopwatch
from loopwatch._runtime.patching import wrappers
from tests.support.langgraph_agents import (
    ADMISSION,
    INVENTION,
    QUESTION,
    call,
    hand_built_agent,
    prebuilt_agent,
    react_agent,
    scripted,
)

OSLO = call("get_weather", city="Oslo")
GOOD = {"city": "Oslo", "temperature": 3, "sky": "grey"}
BAD = {"city": "Oslo", "source": "the coastal station", "status": "error", "message": "timed out"}


def weather(*results):
    remaining = list(results)

    @tool
    def get_weather(city: str):
        """The weather."""
        result = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if isinstance(result, Exception):
            raise result
        return result

    return get_weather


async def drain(stream):
    return [item async for item in stream]


WAYS = {
    "invoke": lambda agent: agent.invoke(QUESTION),
    "ainvoke": lambda agent: asyncio.run(agent.ainvoke(QUESTION)),
    "stream": lambda agent: list(agent.stream(QUESTION, stream_mode="messages")),
    "astream": lambda agent: asyncio.run(drain(agent.astream(QUESTION, stream_mode="messages"))),
    "astream_events": lambda agent: asyncio.run(drain(agent.astream_events(QUESTION, version="v2"))),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("build", [prebuilt_agent, react_agent, hand_built_agent])
def test_an_ignored_failure_is_found_however_the_agent_is_built_and_run(exported, build, way):
    WAYS[way](build(scripted(OSLO, INVENTION), [weather(BAD)]))
    spans = exported()
    assert spans.signals == [("get_weather", "assistant", "delivered", "ignored")]
    assert spans.findings == ["FDB-003", "FDB-009"]
    assert spans.one("execute_tool get_weather").agent == "assistant"
    assert len(spans.named("chat scripted")) == 2
    assert len(spans.roots) == len({span.raw.trace_id for span in spans}) == 1


def test_the_span_contract(exported):
    agent = prebuilt_agent(scripted({**OSLO, "id": "c1"}, INVENTION), [weather(BAD)])
    agent.invoke(QUESTION, {"configurable": {"thread_id": 7}})
    spans = exported()
    root, step, signal = map(spans.one, ("invoke_agent assistant", "execute_tool get_weather", "loopwatch.signal"))
    consumer = spans.named("chat scripted")[1]
    common = {"gen_ai.agent.name": "assistant", "gen_ai.conversation.id": "7"}
    assert root.attributes == {
        **common,
        "gen_ai.operation.name": "invoke_agent",
        "loopwatch.outcome": "ok",
        "loopwatch.signal.count": 1,
    }
    assert consumer.attributes == {
        **common,
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "loopwatch.outcome": "ok",
    }
    assert step.attributes == {
        **common,
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "get_weather",
        "gen_ai.tool.call.id": "c1",
        "loopwatch.outcome": "failed",
        "loopwatch.reason": "timeout",
        "loopwatch.silent": True,
        "loopwatch.rule": "structure.status",
        "loopwatch.feedback_to": "assistant",
        "loopwatch.signal.id": signal.id.hex(),
        "loopwatch.arguments.fingerprint": step["arguments.fingerprint"],
        "loopwatch.result.fingerprint": step["result.fingerprint"],
    }
    assert signal.attributes == {
        "gen_ai.agent.name": "assistant",
        "loopwatch.kind": "tool",
        "loopwatch.step": "get_weather",
        "loopwatch.outcome": "failed",
        "loopwatch.reason": "timeout",
        "loopwatch.feedback_to": "assistant",
        "loopwatch.signal.id": signal.id.hex(),
        "loopwatch.delivery": "delivered",
        "loopwatch.response": "ignored",
        "loopwatch.signal.consumer": consumer.id.hex(),
    }
    assert (list(step.findings), list(signal.findings)) == (["FDB-001", "FDB-003"], ["FDB-009"])
    assert (step.parent_id, signal.parent_id, signal.raw.links[0].span_id) == (root.id, step.id, consumer.id)
    assert root.raw.end_time_unix_nano >= signal.raw.end_time_unix_nano
    assert spans[-1] is root


@pytest.mark.parametrize(
    ("results", "script", "fate", "findings"),
    [
        ([BAD], [OSLO, ADMISSION], ("delivered", "escalated"), ["FDB-003"]),
        ([BAD, GOOD], [OSLO, OSLO, INVENTION], ("delivered", "recovered"), ["FDB-003"]),
        ([None], [OSLO, INVENTION], ("lost", "not_applicable"), ["FDB-003"]),
        ([GOOD], [OSLO, INVENTION], None, []),
    ],
)
def test_the_fate_of_a_result(exported, results, script, fate, findings):
    prebuilt_agent(scripted(*script), [weather(*results)]).invoke(QUESTION)
    spans = exported()
    assert spans.signals == ([("get_weather", "assistant", *fate)] if fate else [])
    assert spans.findings == findings


def rewriting(rewrite):
    @wrap_tool_call
    def middleware(request, handler):
        message = handler(request)
        return message.model_copy(update={"content": rewrite(message.content)})

    return middleware


@wrap_model_call
def forgetting(request, handler):
    kept = [message for message in request.messages if not isinstance(message, ToolMessage)]
    return handler(request.override(messages=kept))


@pytest.mark.parametrize(
    ("result", "middleware", "delivery", "findings"),
    [
        (BAD, rewriting(lambda text: text[:48]), "stripped", ["FDB-003", "FDB-008"]),
        (GOOD, rewriting(lambda text: text[:30]), None, []),
        (GOOD, rewriting(lambda text: "[removed by the content filter]"), "dropped", ["FDB-007"]),
        (GOOD, forgetting, "dropped", ["FDB-007"]),
    ],
)
def test_middleware_that_trims_or_filters(exported, result, middleware, delivery, findings):
    prebuilt_agent(scripted(OSLO, INVENTION), [weather(result)], middleware=[middleware]).invoke(QUESTION)
    spans = exported()
    assert [signal[2] for signal in spans.signals] == ([delivery] if delivery else [])
    assert spans.findings == findings


def test_retry_middleware_recovers(exported):
    retry = ToolRetryMiddleware(max_retries=2, initial_delay=0, jitter=False)
    flaky = weather(ConnectionError("connection reset"), GOOD)
    prebuilt_agent(scripted(OSLO, INVENTION), [flaky], middleware=[retry]).invoke(QUESTION)
    spans = exported()
    assert [span["outcome"] for span in spans.named("execute_tool get_weather")] == ["failed", "ok"]
    assert spans.signals == [("get_weather", "assistant", "delivered", "recovered")]
    assert spans.findings == []


@pytest.mark.parametrize("build", [prebuilt_agent, hand_built_agent])
@pytest.mark.parametrize(
    ("result", "calls", "loops"),
    [
        (BAD, [OSLO] * 3, ["FDB-010", "FDB-011"]),
        (BAD, [call("get_weather", city=city) for city in ("Oslo", "Bergen", "Bodø")], ["FDB-011"]),
        (GOOD, [OSLO] * 5, ["FDB-010"]),
        (GOOD, [OSLO] * 4, []),
    ],
)
def test_loops_are_reported_on_the_call_that_makes_one(exported, build, result, calls, loops):
    build(scripted(*calls, ADMISSION), [weather(result)]).invoke(QUESTION)
    spans = exported()
    last = spans.named("execute_tool get_weather")[-1]
    assert [code for code in spans.findings if code != "FDB-003"] == loops
    assert set(loops) <= set(last.findings)


def test_parallel_calls_each_get_their_own_verdict(exported):
    together = threading.Barrier(3, timeout=30)

    @tool
    def get_weather(city: str):
        """The weather."""
        together.wait()
        return BAD if city == "Bergen" else GOOD

    calls = [{**call("get_weather", city=city), "id": city} for city in ("Oslo", "Bergen", "Bodø")]
    prebuilt_agent(scripted(calls, ADMISSION), [get_weather]).invoke(QUESTION)
    spans = exported()
    outcomes = {
        span.attributes["gen_ai.tool.call.id"]: span["outcome"] for span in spans.named("execute_tool get_weather")
    }
    assert outcomes == {"Oslo": "ok", "Bergen": "failed", "Bodø": "ok"}
    assert spans.signals == [("get_weather", "assistant", "delivered", "escalated")]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_runs_of_a_batch_stay_apart(exported, is_async):
    agent = prebuilt_agent(scripted({**OSLO, "id": "same"}, ADMISSION, by_history=True), [weather(BAD)])
    asyncio.run(agent.abatch([QUESTION] * 4)) if is_async else agent.batch([QUESTION] * 4)
    spans = exported()
    assert len({root.raw.trace_id for root in spans.roots}) == 4
    assert spans.signals == [("get_weather", "assistant", "delivered", "escalated")] * 4


def test_a_model_that_fails_fails_the_run(exported):
    with pytest.raises(ConnectionError):
        prebuilt_agent(scripted(ConnectionError("connection refused")), []).invoke(QUESTION)
    assert [(span.verdict, span.is_error) for span in exported()] == [(("failed", "unavailable", False), True)] * 2


@pytest.mark.parametrize("disable_streaming", [False, True])
def test_a_streamed_model_call_is_one_step(exported, disable_streaming):
    model = scripted(INVENTION, disable_streaming=disable_streaming)
    streamed = [list(model.stream("Hello")), asyncio.run(drain(model.astream("Hello")))]
    assert ["".join(chunk.content for chunk in chunks).strip() for chunks in streamed] == [INVENTION] * 2
    assert [span.attributes["gen_ai.usage.output_tokens"] for span in exported()] == [7, 7]


@pytest.mark.skipif(not hasattr(scripted(), "_iter_v2_events"), reason="newer versions only")
@pytest.mark.filterwarnings("ignore:.*(beta|experimental)")
def test_a_model_call_that_is_streamed_as_events(exported):
    assert str(scripted(INVENTION).stream_events("Hello", version="v3").text).strip() == INVENTION
    assert exported().one("chat scripted")["outcome"] == "ok"


def test_results_and_model_requests_are_the_same_with_and_without_us(exported):
    def run():
        model = scripted({**OSLO, "id": "a"}, {**OSLO, "id": "b"}, {**call("nothing"), "id": "c"}, ADMISSION)
        answer = prebuilt_agent(model, [weather(None, BAD)]).invoke(QUESTION)
        return [[each.model_dump(exclude={"id"}) for each in prompt] for prompt in (*model.prompts, answer["messages"])]

    watched = run()
    loopwatch.uninstrument()
    assert watched == run()
    assert len(exported().roots) == 1


def test_a_long_stream_is_read_whole_without_its_chunks_being_kept(exported, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    answer = " ".join(f"word{number}" for number in range(200))
    with loopwatch.agent("support"):
        stream = scripted(answer).stream("Hello")
        for _ in range(100):
            next(stream)
        (chunks,) = next(reversed(list(wrappers._started))).state.values()
        assert (len(chunks.kept), len(chunks.texts)) == (1, 100)
        list(stream)
    spans = exported()
    assert answer in spans.roots[0].attributes["gen_ai.output.messages"]
    assert spans.one("chat scripted").attributes["gen_ai.usage.output_tokens"] == 7
