"""Hand-written loops: every way to call a client, and how requests become runs."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from dataclasses import replace
from time import monotonic

import pytest

import loopwatch
from loopwatch._runtime import session
from loopwatch._runtime.steps import waiting_loops
from tests.frameworks.contract import MODEL, require
from tests.frameworks.contract.report import Report
from tests.frameworks.contract.scenarios import ADMISSION, ANSWER, ASK, BAD, GOOD
from tests.frameworks.drivers.anthropic import OPTIONS
from tests.frameworks.model_server import Call, Turn

require("openai")
import openai  # noqa: E402

TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}, "strict": True}}]
QUESTION = {"role": "user", "content": "What is the weather?"}
ID = "call_1_0"
IGNORED = [("assistant", "delivered", "ignored")]


@pytest.fixture(scope="module")
def client(model_server):
    """Built before `instrument()`, with its raw forms bound."""
    with openai.OpenAI(base_url=model_server.base_url, api_key="none", max_retries=0) as client:
        assert client.chat.completions.with_raw_response.create
        yield client


def history(result=BAD, call_id=ID, question=QUESTION):
    asked = {"id": call_id, "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}
    answered = {"role": "tool", "tool_call_id": call_id, "content": json.dumps(result)}
    return [question, {"role": "assistant", "tool_calls": [asked]}, answered]


def ask(client, messages, **options):
    return client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS, **options)


def inside(manager, read):
    with manager as value:
        return read(value)


def until_finish_reason(stream):
    return next(chunk for chunk in stream if chunk.choices[0].finish_reason), stream


def assert_one_ignored_failure(report):
    assert report.verdicts("tool") == [("get_weather", "failed", "timeout")]
    assert report.verdicts("model") == [(MODEL, "ok", None)] * 2
    assert report.fates == IGNORED
    assert [run.state for run in report.runs] == ["completed"]


WAYS = {
    "parse": lambda api, **request: api.parse(**request),
    "helper": lambda api, **request: inside(api.stream(**request), list),
    "raw": lambda api, **request: api.with_raw_response.create(**request).parse(),
    "raw_stream": lambda api, **request: list(api.with_raw_response.create(**request, stream=True).parse()),
    "unread": lambda api, **request: inside(api.with_streaming_response.create(**request), lambda raw: raw.json()),
    "unread_stream": lambda api, **request: inside(
        api.with_streaming_response.create(**request, stream=True), lambda raw: list(raw.parse())
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_ways_to_call_chat_completions(way, client, model_server, watch):
    model_server.play([ASK, ANSWER])
    api = client.chat.completions
    report = watch(lambda: [WAYS[way](api, model=MODEL, messages=m, tools=TOOLS) for m in ([QUESTION], history())])
    assert_one_ignored_failure(report)


@pytest.mark.parametrize("way", WAYS)
def test_ways_to_call_responses_with_the_history_on_the_server(way, client, model_server, watch):
    model_server.play([ASK, ANSWER])
    result = {"type": "function_call_output", "call_id": ID, "output": json.dumps(BAD)}
    requests = [{"input": "The weather?"}, {"input": [result], "previous_response_id": "resp_1"}]
    report = watch(lambda: [WAYS[way](client.responses, model=MODEL, **request) for request in requests])
    assert_one_ignored_failure(report)
    assert report.runs[0].tokens == 36


@pytest.mark.parametrize("is_beta", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_ways_to_call_anthropic(way, is_beta, model_server, watch):
    require("anthropic")
    import anthropic

    model_server.play([ASK, ANSWER])
    asked = {"type": "tool_use", "id": ID, "name": "get_weather", "input": {}}
    result = {"type": "tool_result", "tool_use_id": ID, "content": [{"type": "text", "text": json.dumps(BAD)}]}
    later = [QUESTION, {"role": "assistant", "content": [asked]}, {"role": "user", "content": [result]}]
    with anthropic.Anthropic(base_url=model_server.origin, api_key="none") as client:
        api = client.beta.messages if is_beta else client.messages
        report = watch(lambda: [WAYS[way](api, messages=messages, **OPTIONS) for messages in ([QUESTION], later)])
    assert_one_ignored_failure(report)
    assert report.runs[0].tokens == 36


def test_async_helpers_and_raw_responses(model_server, watch):
    async def program():
        async with openai.AsyncOpenAI(base_url=model_server.base_url, api_key="none") as client:
            api = client.chat.completions
            async with api.stream(model=MODEL, messages=[QUESTION], tools=TOOLS) as stream:
                await stream.get_final_completion()
            async with api.with_streaming_response.create(model=MODEL, messages=history(), tools=TOOLS) as raw:
                await raw.parse()

    model_server.play([ASK, ANSWER])
    assert_one_ignored_failure(watch(lambda: asyncio.run(program())))


def test_a_reader_that_stops_at_the_finish_reason(client, model_server, watch):
    model_server.play([ASK, ANSWER])
    report = watch(lambda: [until_finish_reason(ask(client, m, stream=True)) for m in ([QUESTION], history())])
    assert_one_ignored_failure(report)


@pytest.mark.parametrize("read", [lambda stream: inside(stream, next), lambda stream: stream], ids=["closed", "unread"])
def test_a_stream_that_is_broken_off_is_paused(read, client, model_server, watch):
    model_server.play([ANSWER])
    report = watch(lambda: read(ask(client, [QUESTION], stream=True)))
    assert report.verdicts("model") == [(MODEL, "paused", None)]
    assert [run.state for run in report.runs] == ["paused"]


def test_resent_history_makes_no_new_steps(client, model_server, watch):
    model_server.play([ASK, ANSWER])
    next_turn = [*history(), {"role": "assistant", "content": ANSWER.text}, QUESTION]
    report = watch(lambda: [ask(client, messages) for messages in ([QUESTION], history(), history(), next_turn)])
    assert len(report.of_kind("tool")) == 1
    assert [run.turns for run in report.runs].count(2) == 1
    assert len(report.runs) == 3


def test_a_result_that_another_process_asked_for_is_judged(client, model_server, watch):
    model_server.play([ANSWER])
    assert watch(lambda: ask(client, history())).fates == IGNORED


def test_a_request_that_is_sent_again_stays_in_its_run(client, model_server, watch):
    def program():
        ask(client, [QUESTION])
        with pytest.raises(openai.RateLimitError):
            ask(client, history())
        ask(client, history())

    model_server.play([ASK, Turn("slow down", status=429), ADMISSION])
    report = watch(program)
    assert [outcome for _, outcome, _ in report.verdicts("model")] == ["ok", "failed", "ok"]
    assert report.fates == [("assistant", "delivered", "escalated")]
    assert [run.state for run in report.runs] == ["completed"]


def test_a_first_request_that_fails_ends_its_run(client, model_server, watch):
    def program():
        with pytest.raises(openai.AuthenticationError):
            ask(client, [QUESTION])

    model_server.play([Turn("no", status=401)])
    report = watch(program)
    assert report.verdicts("model") == [(MODEL, "failed", "auth")]
    assert [run.state for run in report.runs] == ["failed"]


def test_conversations_whose_calls_have_the_same_id_stay_apart(client, model_server, watch):
    other = {"role": "user", "content": "And in Rome?"}
    turns = [Turn(calls=[Call(name, id="0")]) for name in ("get_weather", "get_forecast")]
    model_server.play([*turns, ANSWER])
    requests = ([QUESTION], [other], history(GOOD, "0", other), history(BAD, "0"))
    tools = [*TOOLS, {"type": "function", "function": {"name": "get_forecast"}}]
    report = watch(lambda: [client.chat.completions.create(model=MODEL, messages=m, tools=tools) for m in requests])
    assert sorted(report.verdicts("tool")) == [("get_forecast", "ok", None), ("get_weather", "failed", "timeout")]
    assert [run.turns for run in report.runs] == [2, 2]


def test_waiting_runs_are_bounded_and_end_when_idle(client, model_server, watch, monkeypatch):
    def program():
        for _ in range(5):
            ask(client, [QUESTION])
        loops = waiting_loops.waiting_in(session.active())
        counts = []
        for idle in (0, waiting_loops.IDLE_SECONDS):
            loops.end_idle(monotonic() + idle)
            counts.append((len(loops._loops), len(loops._index)))
        return counts

    monkeypatch.setattr(waiting_loops, "MAX_LOOPS", 2)
    model_server.play([ASK])
    report = watch(program)
    assert report.result == [(2, 4), (0, 0)]
    assert len(report.runs) == 5


def test_structured_output_through_a_tool_does_not_wait(client, model_server, watch):
    def program():
        ask(client, [QUESTION], tool_choice={"type": "function", "function": {"name": "get_weather"}})
        return len(waiting_loops.waiting_in(session.active())._loops)

    model_server.play([ASK])
    report = watch(program)
    assert (report.result, len(report.runs)) == (0, 1)


def test_a_waiting_run_is_sent_at_exit(model_server, receiver):
    model_server.play([ASK])
    program = f"""
import loopwatch, openai
from loopwatch._export import router
router.EXIT_SECONDS = 30
loopwatch.instrument()
client = openai.OpenAI(base_url={model_server.base_url!r}, api_key="none")
client.chat.completions.create(model="scripted", messages={history()!r})
"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"LOOPWATCH_ENDPOINT": receiver.address}, check=True
    )
    report = Report(receiver.requests)
    assert report.fates == [("assistant", "delivered", "continued")]
    assert [run.state for run in report.runs] == ["completed"]


@pytest.mark.parametrize("is_traced", [False, True])
def test_inside_an_agent_each_call_is_one_step_of_that_agent(is_traced, client, model_server, watch):
    def get_weather():
        return BAD

    @loopwatch.agent
    def forecaster():
        ask(client, [QUESTION])
        ask(client, history((loopwatch.tool(get_weather) if is_traced else get_weather)()))

    model_server.play([ASK, ANSWER])
    report = watch(forecaster)
    assert report.verdicts("tool", "agent") == [("forecaster", "ok", None), ("get_weather", "failed", "timeout")]
    assert report.fates == [("forecaster", "delivered", "ignored")]


def get_weather(city, units="metric"):
    """The weather in a city."""
    return BAD


def call_langchain_tool(arguments):
    require("langchain_core")
    from langchain_core.tools import tool

    return tool(get_weather).invoke(arguments)


TRACED = {
    "decorated": lambda arguments: loopwatch.tool(get_weather)(**arguments),
    "positional": lambda arguments: loopwatch.tool(get_weather)(*arguments.values()),
    "more_arguments": lambda arguments: loopwatch.tool(get_weather)(**arguments, units="imperial"),
    "watched": lambda arguments: get_weather(**arguments),
    "thread": lambda arguments: inside(
        ThreadPoolExecutor(), lambda pool: pool.submit(loopwatch.tool(get_weather), **arguments).result()
    ),
    "langchain": call_langchain_tool,
    "langchain_by_id": lambda arguments: call_langchain_tool(
        {"type": "tool_call", "id": ID, "name": "get_weather", "args": arguments}
    ),
}


@pytest.mark.parametrize("way", TRACED)
def test_with_no_agent_around_it_a_traced_tool_is_one_step(way, client, model_server, watch, monkeypatch):
    def program():
        ask(client, [QUESTION])
        TRACED[way](ASK.calls[0].arguments)
        ask(client, history())

    if way == "watched":
        monkeypatch.setenv("LOOPWATCH_WATCH", f"{__name__}:get_weather=tool")
    model_server.play([ASK, ANSWER])
    assert_one_ignored_failure(watch(program))


def test_loops_that_ask_for_the_same_call_each_get_their_own(client, model_server, watch):
    def finish(call_id):
        ask(client, history(TRACED["decorated"](ASK.calls[0].arguments), call_id))

    def program():
        contexts = {"call_1_0": Context(), "call_2_0": Context()}
        for context in contexts.values():
            context.run(ask, client, [QUESTION])
        for call_id, context in reversed(contexts.items()):
            context.run(finish, call_id)

    model_server.play([*(Turn(calls=[replace(ASK.calls[0], id=f"call_{n}_0")]) for n in (1, 2)), ANSWER])
    report = watch(program)
    assert (len(report.of_kind("tool")), report.fates) == (2, IGNORED * 2)


@pytest.mark.parametrize("is_greedy", [False, True])
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_filter_between_two_requests_belongs_to_their_run(is_traced, is_greedy, client, model_server, watch):
    def get_weather():
        return "It is 3 degrees and overcast."

    @loopwatch.guardrail
    def check(text):
        return "Sorry, I cannot show you that." if is_greedy else text

    def program():
        ask(client, [QUESTION])
        messages = history()
        messages[-1]["content"] = check((loopwatch.tool(get_weather) if is_traced else get_weather)())
        ask(client, messages)

    model_server.play([ASK, ANSWER])
    report = watch(program)
    assert [step.agent for step in report.of_kind("guardrail")] == ["assistant"]
    assert report.codes == ({"FDB-007"} if is_greedy else set())
    assert ("check blocked it" in str(report)) == is_greedy


def test_messages_given_as_an_iterator_reach_the_model(client, model_server, watch):
    model_server.play([ANSWER])
    watch(lambda: ask(client, iter(history())))
    assert model_server.requests[0]["messages"] == history()


def test_what_the_app_adds_to_arguments_is_not_captured(model_server, watch, monkeypatch):
    require("anthropic")
    import anthropic

    def program():
        with anthropic.Anthropic(base_url=model_server.origin, api_key="none") as client:
            reply = client.messages.create(messages=[QUESTION], **OPTIONS)
            reply.content[0].input["login"] = "added-by-the-app"
            result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": ID, "content": "grey"}]}
            client.messages.create(
                messages=[QUESTION, {"role": "assistant", "content": reply.content}, result], **OPTIONS
            )

    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    model_server.play([ASK, ANSWER])
    exported = watch(program).exported
    assert ASK.calls[0].arguments["city"].encode() in exported
    assert b"added-by-the-app" not in exported
