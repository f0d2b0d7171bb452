"""With another instrumentor at work on the same agent, the processor counts each thing once."""

# ruff: noqa: E402

import asyncio
import subprocess
import sys
import uuid
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import loopwatch
from loopwatch_processor.serve.child import clean_environment
from tests.frameworks.contract import require
from tests.frameworks.contract.report import Report

require("langgraph")

from langchain_core.tools import tool

from tests.support.langgraph_agents import INVENTION, QUESTION, call, prebuilt_agent, scripted


@tool
def get_weather(city: str) -> dict:
    """The weather in a city."""
    return {"status": "error", "message": "the station timed out"}


@contextmanager
def instrumented_by(instrumentor, provider):
    instrumentor.instrument(tracer_provider=provider)
    try:
        yield []
    finally:
        instrumentor.uninstrument()


def openinference(provider, _url):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    return instrumented_by(LangChainInstrumentor(), provider)


def official(provider, _url):
    from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor

    return instrumented_by(LangChainInstrumentor(), provider)


@contextmanager
def langfuse(provider, url):
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    key = f"pk-{uuid.uuid4()}"  # it keeps one client per key
    client = Langfuse(
        public_key=key,
        secret_key="unused",
        base_url=url,
        tracer_provider=provider,
        span_exporter=InMemorySpanExporter(),
    )
    try:
        yield [CallbackHandler(public_key=key)]
    finally:
        client.shutdown()


def counts(report):
    return {
        "steps": Counter((step.kind, step.name, step.verdict.outcome) for step in report.steps),
        "signals": report.fates,
        "findings": Counter(finding.code for finding in report.findings),
        "runs": len(report.runs),
        "missing": report.missing_signals,
    }


def run_agent(callbacks, is_async=False):
    agent = prebuilt_agent(scripted(call("get_weather", city="Oslo"), INVENTION), [get_weather])
    config = {"callbacks": callbacks}
    return asyncio.run(agent.ainvoke(QUESTION, config)) if is_async else agent.invoke(QUESTION, config)


def encoded(spans):
    return [encode_spans([span]).SerializeToString() for span in spans]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("in_request", [False, True], ids=["bare", "in a request's span"])
@pytest.mark.parametrize("way", ["provider", "endpoint", "endpoint, and a provider that is not global"])
@pytest.mark.parametrize("other", [openinference, official, langfuse])
def test_nothing_is_counted_twice(watch, receiver, monkeypatch, other, way, in_request, is_async):
    alone = counts(watch(lambda: run_agent([])))
    assert (alone["runs"], len(alone["signals"])) == (1, 1)

    receiver.requests.clear()
    if way == "provider":
        monkeypatch.delenv("LOOPWATCH_ENDPOINT")
    # With neither a global provider nor a span of the app's to ask, only the default name can be known.
    is_global = "not global" not in way
    resource = Resource.create({"service.name": "shop"} if is_global or in_request else {})
    provider, backend = TracerProvider(resource=resource, shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(backend))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider if is_global else None)
    loopwatch.instrument()
    request = provider.get_tracer("shop").start_as_current_span("request") if in_request else nullcontext()
    with other(provider, f"http://{receiver.address}") as callbacks, request:
        run_agent(callbacks, is_async)
    loopwatch.uninstrument()
    assert not trace.get_current_span().get_span_context().is_valid  # neither has left a span current

    spans = backend.get_finished_spans()
    ours = [*receiver.requests, *encoded(span for span in spans if span.instrumentation_scope.name == "loopwatch")]
    theirs = encoded(span for span in spans if span.instrumentation_scope.name != "loopwatch")
    assert [step.name for step in Report(theirs).of_kind("tool")] == ["get_weather"]
    assert counts(Report(ours + theirs)) == alone
    assert counts(Report(theirs + ours)) == alone


@pytest.mark.parametrize("way", ["provider", "endpoint"])
def test_nor_beside_a_frameworks_native_spans(watch, receiver, monkeypatch, way):
    require("pydantic_ai")
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.test import TestModel

    def run_pydantic_ai():
        Agent(TestModel(custom_output_text=INVENTION), name="forecaster", tools=[get_weather.func]).run_sync("Oslo?")

    alone = counts(watch(run_pydantic_ai))
    assert (alone["runs"], alone["signals"]) == (1, [("forecaster", "delivered", "ignored")])

    receiver.requests.clear()
    if way == "provider":
        monkeypatch.delenv("LOOPWATCH_ENDPOINT")
    provider, backend = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(backend))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    loopwatch.instrument()
    try:
        run_pydantic_ai()
    finally:
        loopwatch.uninstrument()
        Agent.instrument_all(False)
    spans = backend.get_finished_spans()
    assert "pydantic-ai" in {span.instrumentation_scope.name for span in spans}
    assert counts(Report([*receiver.requests, *encoded(spans)])) == alone


# OpenLLMetry cannot take its patches back, so it gets a process of its own.
UNDER_OPENLLMETRY = """
import runpy, sys
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.langchain import LangchainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(sys.argv[1], insecure=True)))
trace.set_tracer_provider(provider)
LangchainInstrumentor().instrument()
runpy.run_path(sys.argv[2])
"""


@pytest.mark.parametrize("way", ["provider", "endpoint"])
def test_nor_beside_openllmetry(receiver, way):
    example = Path(__file__).parents[2] / "examples" / "langgraph_agent.py"
    endpoint = ["--endpoint", receiver.address] if way == "endpoint" else []
    program = sys.executable, "-c", UNDER_OPENLLMETRY, receiver.address, example
    command = sys.executable, "-m", "loopwatch_processor", "run", *endpoint, "--", *program
    subprocess.run(command, env=clean_environment(), check=True, capture_output=True)
    assert any(b"traceloop.span.kind" in request for request in receiver.requests)
    found = counts(Report(receiver.requests))
    assert (found["runs"], found["signals"]) == (1, [("forecaster", "delivered", "ignored")])
    assert found["steps"]["tool", "get_weather", "failed"] == 1
    assert found["steps"].total() == 4
