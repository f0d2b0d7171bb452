import importlib.util
import json
import os

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import loopwatch
from loopwatch import _faults
from loopwatch._export import router
from tests.instrumentation.receiver import Receiver

if importlib.util.find_spec("langgraph"):  # `make test-quick` has no framework
    import tests.support.langgraph_agents  # noqa: F401 (the runtime starts only once a framework is imported)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """No settings from outside, nothing phones home, and any fault of ours fails the test."""
    for name in list(os.environ):
        if name.startswith(("LOOPWATCH_", "_LOOPWATCH_", "OTEL_", "LANGCHAIN_", "LANGSMITH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_faults, "strict", True)
    monkeypatch.setattr(router, "EXIT_SECONDS", 30)  # a busy machine must not lose a test's spans
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    _faults.counts.clear()
    yield
    loopwatch.uninstrument()
    assert not (_faults.strict and _faults.counts)  # a framework may have swallowed what was raised


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    loopwatch.uninstrument()
    receiver.stop()


@pytest.fixture
def exported(receiver, monkeypatch):
    """Instruments. Calling it uninstruments, checks what holds for all runs, and gives the spans that arrived."""
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", receiver.address)
    loopwatch.instrument()

    def finish():
        loopwatch.uninstrument()
        spans = receiver.spans
        assert sum(root["signal.count"] for root in spans.roots) == len(spans.signals)
        assert all(span.agent and span["outcome"] and span.scope == "loopwatch" for span in spans)
        return spans

    return finish


@pytest.fixture
def set_app_provider(monkeypatch):
    """Sets the app's own provider for one test, and gives the exporter that stands for its backend."""

    def set_provider(**options):
        provider, backend = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(backend))
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
        return backend

    return set_provider


@pytest.fixture
def settings(monkeypatch):
    """Sets LOOPWATCH_* variables."""

    def set_them(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"LOOPWATCH_{name.upper()}", json.dumps(value) if name == "tools" else str(value))

    _faults.warn_once.cache_clear()
    yield set_them
    loopwatch.on_ask(None)
