import os
import tempfile

import pytest
from opentelemetry import trace

import loopwatch
from loopwatch import _faults
from loopwatch._export import router
from tests.frameworks.contract.offline import OFFLINE
from tests.frameworks.contract.report import Report
from tests.frameworks.model_server import ModelServer
from tests.instrumentation.receiver import Receiver

_PROVIDERS = ("OPENAI_", "ANTHROPIC_", "AWS_", "GEMINI_", "GOOGLE_", "OLLAMA_")
# Now, because frameworks read these when they are imported.
for _name in list(os.environ):
    if _name.startswith(("LOOPWATCH_", "_LOOPWATCH_", "OTEL_", "LANGCHAIN_", "LANGSMITH_", *_PROVIDERS)):
        del os.environ[_name]
os.environ.update(OFFLINE)
_data_home = tempfile.TemporaryDirectory(prefix="loopwatch-tests-")
os.environ["XDG_DATA_HOME"] = _data_home.name  # CrewAI keeps its state there
os.environ["DSPY_CACHEDIR"] = _data_home.name


def pytest_unconfigure():
    _data_home.cleanup()


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """Any fault of ours fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_faults, "strict", True)
    monkeypatch.setattr(router, "EXIT_SECONDS", 30)  # a busy machine must not lose a test's spans
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    _faults.counts.clear()
    yield
    loopwatch.uninstrument()
    assert not (_faults.strict and _faults.counts)  # a framework may have swallowed what was raised


@pytest.fixture(scope="session")
def model_server():
    """Give it a script with `play(...)`."""
    with ModelServer() as server:
        yield server


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    loopwatch.uninstrument()
    receiver.stop()


@pytest.fixture
def watch(receiver, monkeypatch):
    """`report = watch(program)` runs it instrumented, and gives what the processor makes of its spans."""
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", receiver.address)

    def run(program):
        receiver.requests.clear()
        loopwatch.instrument()
        try:
            result = program()
        finally:
            loopwatch.uninstrument()
        return Report(list(receiver.requests), result)

    return run
