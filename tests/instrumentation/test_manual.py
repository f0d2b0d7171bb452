"""The manual API, with no framework in the loop."""

import asyncio
import inspect
import logging
import subprocess
import sys

import pytest

import loopwatch
from loopwatch._runtime import PromptRecorder, begin_model

TIMED_OUT = {"status": "error", "message": "the station timed out"}


def ask_model(*texts):
    prompt = PromptRecorder()
    for text in texts:
        prompt.prose(text, from_user=text is texts[-1])
    call = begin_model("scripted", prompt)
    call.replied("web_search")
    call.end()


@loopwatch.tool
def get_weather(city, result=TIMED_OUT):
    return result


def test_importing_loopwatch_loads_nothing_heavy():
    heavy = "[name for name in sys.modules if name.startswith(('msgspec', 'opentelemetry', 'loopwatch_core', 'grpc'))]"
    program = f"import sys, loopwatch; loopwatch.instrument(); print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_it_works_without_instrument(receiver, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", receiver.address)
    with loopwatch.agent("assistant", conversation="c1"):
        assert get_weather("Oslo") is TIMED_OUT
    loopwatch.uninstrument()
    span = receiver.spans.one("execute_tool get_weather")
    assert (span.verdict, span["feedback_to"]) == (("failed", "timeout", True), "assistant")
    assert span.attributes["gen_ai.conversation.id"] == "c1"


def test_switched_off_it_only_runs_the_code(receiver, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", receiver.address)
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    with loopwatch.agent("assistant"), loopwatch.tool("work") as call:
        call.returned(get_weather("Oslo"))
        loopwatch.signal("NO_RESULTS")
        loopwatch.feedback(1)
        assert (loopwatch.inbox(), loopwatch.pinned(), loopwatch.trace_id(), loopwatch.carrier()) == ([], "", None, {})
    loopwatch.uninstrument()
    assert receiver.spans == []


def test_every_kind_of_function(exported):
    @loopwatch.tool
    async def find_later(key: str) -> dict: ...

    @loopwatch.step("retrieval", "search")
    def search(hits):
        yield from hits

    @loopwatch.tool("read_stream")
    async def stream():
        yield "Error: "
        yield "connection refused"

    @loopwatch.agent
    async def assistant():
        return await find_later("a"), list(search([])), list(search(["a", "b"])), [part async for part in stream()]

    assert inspect.iscoroutinefunction(find_later)
    assert list(inspect.signature(find_later).parameters) == ["key"]
    assert asyncio.run(assistant()) == (None, [], ["a", "b"], ["Error: ", "connection refused"])
    spans = exported()
    assert spans.one("execute_tool find_later")["reason"] == "null_result"
    assert [span["outcome"] for span in spans.named("retrieval search")] == ["empty", "ok"]
    assert spans.one("execute_tool read_stream")["reason"] == "unavailable"
    assert {span.agent for span in spans} == {"assistant"}


def test_a_block_passes_its_exception_on(exported):
    async def work():
        async with loopwatch.agent("assistant"), loopwatch.tool("fetch", arguments={"page": 1}):
            raise TimeoutError

    with pytest.raises(TimeoutError):
        asyncio.run(work())
    assert exported().signals == [("fetch", "assistant", "delivered", "escalated")]


def test_an_unknown_kind_is_a_warning(exported, caplog):
    with caplog.at_level(logging.WARNING), loopwatch.step("tol", "work"):
        pass
    assert "'tol' is no kind of step" in caplog.text
    assert exported().names == ["execute_tool work"]


def test_the_inbox_delivers_once_and_only_to_the_addressee(exported):
    with loopwatch.agent("pipeline"):
        with loopwatch.agent("retriever"):
            loopwatch.signal("NO_RESULTS", feedback_to="router", message="nothing on MARKER")
        with loopwatch.agent("writer"):
            assert loopwatch.inbox() == []
        with loopwatch.agent("router"):
            notices = loopwatch.inbox()
            assert loopwatch.inbox() == []
    assert [(each.agent, each.code, each.message) for each in notices] == [
        ("retriever", "NO_RESULTS", "nothing on MARKER")
    ]
    spans = exported()
    assert ([signal[1:3] for signal in spans.signals], spans.findings) == ([("router", "delivered")], [])
    assert spans.one("evaluation signal")["error.code"] == "NO_RESULTS"
    assert not any(b"MARKER" in span.raw.SerializeToString() for span in spans)


@pytest.mark.parametrize(
    ("reader", "prompt", "delivery", "findings"),
    [
        ("router", ["Choose a source. The last one said NO_RESULTS."], "delivered", []),
        ("router", ["Note: the handbook has no such page", "Choose a source."], "delivered", []),
        ("router", ["Choose a source."], "lost", []),
        ("router", [], "lost", []),
        ("writer", ["Write an answer. Sources: NO_RESULTS"], "misrouted", ["FDB-006"]),
    ],
)
def test_a_signal_is_looked_for_in_prompts(exported, reader, prompt, delivery, findings):
    with loopwatch.agent("pipeline"):
        with loopwatch.agent("retriever"):
            loopwatch.signal("NO_RESULTS", feedback_to="router", message="the handbook has no such page")
        with loopwatch.agent(reader):
            if prompt:
                ask_model(*prompt)
    spans = exported()
    assert ([signal[2] for signal in spans.signals], spans.findings) == ([delivery], findings)
    for message in spans.one("loopwatch.signal").findings.values():
        assert message == "retriever signalled NO_RESULTS: router had to hear of it, and writer got it instead"


def test_pinned_holds_a_failure_until_it_is_mended(exported):
    with loopwatch.agent("assistant"):
        assert loopwatch.pinned() == ""
        get_weather("Oslo")
        block = loopwatch.pinned()
        get_weather("Lima", result="21 degrees")
        assert loopwatch.pinned() == block
        get_weather("Oslo", result="4 degrees")
        assert loopwatch.pinned() == ""
    assert "get_weather failed (timeout)" in block
    assert "the station timed out" in block
    assert exported().signals == [("get_weather", "assistant", "delivered", "recovered")]


@pytest.mark.parametrize("budget", [0, 10, 40, 100])
def test_pinned_keeps_to_its_budget_and_starts_with_the_newest(exported, budget):
    with loopwatch.agent("assistant"):
        for number in range(20):
            loopwatch.tool(f"fetch_{number}")(lambda: TIMED_OUT)()
        block = loopwatch.pinned(budget_tokens=budget)
    assert len(block) <= 3 * budget
    assert ("\n- fetch_19 " in block) == (budget >= 40)
    assert sum(signal[2] == "delivered" for signal in exported().signals) == block.count("\n- ")


def test_feedback_joins_the_trace_or_the_conversation_that_it_names(exported):
    with loopwatch.agent("first"):
        earlier = loopwatch.trace_id()
        loopwatch.feedback(label="copied", name="inside")
    with loopwatch.agent("second"):
        loopwatch.feedback(0.25, label="thumbs_down", trace_id=earlier)
    loopwatch.feedback(1, name="stars", conversation="c1")
    spans = exported()
    late = spans.one("user_feedback user_feedback")
    assert {spans.one(name).raw.trace_id.hex() for name in (late.name, "user_feedback inside")} == {earlier}
    assert (late["kind"], late.parent_id) == ("user_feedback", b"")
    evaluation = [late.attributes[f"gen_ai.evaluation.{key}"] for key in ("name", "score.value", "score.label")]
    assert evaluation == ["user_feedback", 0.25, "thumbs_down"]
    assert spans.one("user_feedback stars").attributes["gen_ai.conversation.id"] == "c1"
    assert spans.findings == []


def test_feedback_through_the_apps_provider(set_app_provider):
    backend = set_app_provider()
    with loopwatch.agent("assistant"):
        earlier = loopwatch.trace_id()
    loopwatch.feedback(1, trace_id=earlier)
    assert [f"{span.context.trace_id:032x}" for span in backend.get_finished_spans()] == [earlier, earlier]


@pytest.mark.parametrize("trace_id", [None, "", "not hex", "0" * 32])
def test_feedback_that_belongs_to_nothing(exported, trace_id):
    loopwatch.feedback(0, trace_id=trace_id)
    assert exported().findings == ["FDB-017"]


def test_a_decision_keeps_its_reason_to_itself(exported):
    with loopwatch.agent("router"):
        loopwatch.decision("source", chosen="web", alternatives=["web", "handbook"], reason="MARKER")
    span = exported().one("decision source")
    assert (span.agent, span["decision.chosen"], span["decision.alternatives"]) == ("router", "web", '["handbook"]')
    assert b"MARKER" not in span.raw.SerializeToString()


OPEN_STREAM = """
import loopwatch
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

@loopwatch.agent
def assistant():
    yield from "ab"

list(assistant())  # so that the runtime starts before the provider
provider = TracerProvider()
describe = lambda span: f"{span.name} {span.attributes['loopwatch.outcome']}"
provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter(formatter=describe)))
trace.set_tracer_provider(provider)
stream = assistant()
next(stream)
"""


def test_a_stream_that_is_open_at_exit_ends_before_the_apps_provider_does():
    assert subprocess.check_output([sys.executable, "-c", OPEN_STREAM], text=True) == "invoke_agent assistant paused"
