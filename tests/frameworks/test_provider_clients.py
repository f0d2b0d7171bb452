"""What is particular to the Bedrock, Gemini, LiteLLM and Ollama clients."""

import asyncio
import json
import sys
from types import ModuleType

import pytest

from tests.frameworks.contract import MODEL, require
from tests.frameworks.contract.scenarios import ADMISSION, ANSWER, ASK, BAD, GOOD
from tests.frameworks.drivers import _providers
from tests.frameworks.drivers.openai import TOOLS
from tests.frameworks.model_server import Call, Turn

for _module in ("boto3", "google.genai", "litellm", "ollama"):
    require(_module)

import litellm  # noqa: E402
import ollama  # noqa: E402

QUESTION = [{"role": "user", "content": "Weather?"}]
BLOCKS = [{"role": "user", "content": [{"text": "Weather?"}]}]


def outcomes(report, kind):
    return [verdict[1:] for verdict in report.verdicts(kind)]


@pytest.fixture
def gemini(model_server):
    with _providers.gemini_client(model_server.origin) as client:
        yield client


@pytest.fixture
def streams(model_server, gemini):
    """By client: a function that opens a stream."""
    origin = model_server.origin
    return {
        "bedrock": lambda: _providers.bedrock_client(origin).converse_stream(modelId=MODEL, messages=BLOCKS)["stream"],
        "gemini": lambda: gemini.models.generate_content_stream(model=MODEL, contents="Weather?"),
        "litellm": lambda: litellm.completion(messages=QUESTION, stream=True, **_providers.litellm_options(origin)),
        "ollama": lambda: ollama.Client(origin, verify=_providers.tls()).chat(MODEL, QUESTION, stream=True),
    }


each_client = pytest.mark.parametrize("name", ["bedrock", "gemini", "litellm", "ollama"])


@each_client
def test_a_stream_that_the_app_closes_is_paused(name, streams, model_server, watch):
    def program():
        next(iter(stream := streams[name]()))
        stream.close()

    model_server.play([ANSWER])
    report = watch(program)
    assert (outcomes(report, "model"), report.codes) == ([("paused", None)], set())


@each_client
def test_a_refused_request_is_one_failed_step(name, streams, model_server, watch):
    def program():
        with pytest.raises(Exception, match=r"403|No access|AccessDenied"):
            list(streams[name]())

    model_server.play([Turn("No access.", status=403)])
    report = watch(program)
    assert outcomes(report, "model") == [("failed", "auth")]
    assert [run.state for run in report.runs] == ["failed"]


def test_another_service_of_boto3_is_no_step(watch):
    from botocore.stub import Stubber

    client = _providers.aws_session().client("sts", endpoint_url="http://127.0.0.1:1")
    with Stubber(client) as stub:
        stub.add_response("get_caller_identity", {"UserId": "me"})
        report = watch(client.get_caller_identity)
    assert (report.result, report.steps) == ({"UserId": "me"}, [])


def test_a_bedrock_model_is_named_without_its_account(model_server, watch):
    model_server.play([ANSWER])
    arn = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.amazon.nova-lite-v1:0"
    report = watch(lambda: _providers.bedrock_client(model_server.origin).converse(modelId=arn, messages=BLOCKS))
    assert report.verdicts("model") == [("us.amazon.nova-lite-v1:0", "ok", None)]
    assert b"123456789012" not in report.exported


def test_ollamas_results_without_names_go_by_order(model_server, watch):
    def program():
        client = ollama.Client(model_server.origin, verify=_providers.tls())
        results = [{"role": "tool", "content": json.dumps(result)} for result in (GOOD, BAD)]
        client.chat(MODEL, [*QUESTION, client.chat(MODEL, QUESTION).message, *results])

    model_server.play([Turn(calls=[Call("get_tide"), Call("get_wind")]), ADMISSION])
    report = watch(program)
    assert report.verdicts("tool") == [("get_tide", "ok", None), ("get_wind", "failed", "timeout")]
    assert (report.fates, len(report.runs)) == ([("assistant", "delivered", "escalated")], 1)


def test_a_later_call_of_the_same_tool_does_not_hide_a_failure_without_call_ids(model_server, watch):
    def program():
        client, messages = ollama.Client(model_server.origin, verify=_providers.tls()), list(QUESTION)
        for result in (BAD, GOOD | {"city": "Oslo"}, {"tide": "low"}):
            messages += [client.chat(MODEL, messages).message, {"role": "tool", "content": json.dumps(result)}]
        client.chat(MODEL, messages)

    model_server.play(
        [ASK, Turn(calls=[Call("get_weather", {"city": "Oslo"})]), Turn(calls=[Call("get_tide")]), ADMISSION]
    )
    report = watch(program)
    assert (report.fates, report.codes) == ([("assistant", "delivered", "escalated")], {"FDB-003"})


def test_ollamas_generate_is_a_step_and_loading_a_model_is_none(model_server, watch):
    client = ollama.Client(model_server.origin, verify=_providers.tls())
    model_server.play([Turn(), Turn("Once upon a time, there was a", finish="length")])
    report = watch(lambda: (client.chat(MODEL), list(client.generate(MODEL, "A story?", stream=True))))
    assert outcomes(report, "model") == [("failed", "truncated")]


def test_conversations_that_open_alike_stay_apart_without_call_ids(model_server, watch):
    async def converse(client, result, turn, next_turn):
        await turn.wait()
        asked = (await client.chat(MODEL, QUESTION)).message
        next_turn.set()
        await answers[result is GOOD].wait()
        await client.chat(MODEL, [*QUESTION, asked, {"role": "tool", "content": json.dumps(result)}])
        answers[False].set()

    async def program():
        first, second = asyncio.Event(), asyncio.Event()
        first.set()
        async with ollama.AsyncClient(model_server.origin, verify=_providers.tls()) as client:
            await asyncio.gather(converse(client, BAD, first, second), converse(client, GOOD, second, answers[True]))

    answers = {False: asyncio.Event(), True: asyncio.Event()}  # the one that asked last answers first
    model_server.play([Turn(calls=[Call("get_weather")], cached=cached) for cached in (100, 200)] + [ADMISSION])
    report = watch(lambda: asyncio.run(program()))
    (failed,) = (step for step in report.of_kind("tool") if step.verdict.outcome == "failed")
    assert [step.tokens for step in report.of_kind("model") if step.run == failed.run] == [118, 18]


def get_weather(city: str) -> dict:
    return GOOD


def test_geminis_limit_on_automatic_calls_is_a_step_limit(gemini, model_server, watch):
    config = {"tools": [get_weather], "automatic_function_calling": {"maximum_remote_calls": 2}}
    model_server.play([ASK])
    report = watch(lambda: gemini.models.generate_content(model=MODEL, contents="Weather?", config=config))
    assert outcomes(report, "agent") == [("failed", "unfinished")]


def test_a_reply_that_gemini_continues_is_not_cut(gemini, model_server, watch):
    model_server.play([Turn("It is grey", finish="pause"), Turn(" and cold.")])
    report = watch(lambda: gemini.models.generate_content(model=MODEL, contents="Weather?").text)
    assert report.result == "It is grey and cold."
    assert (outcomes(report, "model"), report.codes, len(report.runs)) == ([("ok", None)] * 2, set(), 1)


@pytest.mark.parametrize("streams", [False, True])
def test_litellm_over_the_openai_client_is_one_step_for_each_call(streams, model_server, watch):
    def ask(messages):
        options = {"api_base": model_server.base_url, "api_key": "none", "tools": TOOLS, "stream": streams}
        reply = litellm.completion(f"openai/{MODEL}", messages, **options)
        return (litellm.stream_chunk_builder(list(reply)) if streams else reply).choices[0].message

    def program():
        asked = ask(QUESTION)
        ask([*QUESTION, asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": json.dumps(BAD)}])

    model_server.play([ASK, ADMISSION])
    report = watch(program)
    assert [step.kind for step in report.steps] == ["agent", "model", "tool", "model"]
    assert report.fates == [("assistant", "delivered", "escalated")]


def test_litellms_function_is_watched_where_it_was_imported_by_name(model_server, watch, monkeypatch):
    monkeypatch.setitem(sys.modules, "app", app := ModuleType("app"))
    app.completion = original = litellm.completion
    model_server.play([ANSWER])
    report = watch(lambda: app.completion("claude-sonnet-4-5", QUESTION, api_base=model_server.origin, api_key="none"))
    assert outcomes(report, "model") == [("ok", None)]
    assert b"\x09anthropic" in report.exported  # as the provider's name
    assert app.completion is original


def test_each_attempt_of_litellms_router_is_a_step(model_server, watch):
    models = [{"model_name": name, "litellm_params": _providers.litellm_options(model_server.origin)} for name in "ab"]
    router = litellm.Router(models, fallbacks=[{"a": ["b"]}], num_retries=0)
    model_server.play([Turn("Overloaded.", status=503), ANSWER])
    report = watch(lambda: router.completion("a", QUESTION))
    router.discard()
    assert outcomes(report, "model") == [("failed", "unavailable"), ("ok", None)]
