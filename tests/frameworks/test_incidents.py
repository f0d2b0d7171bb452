"""The programs in examples/incidents, unchanged and with environment variables alone, against the real processor."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import loopwatch
from loopwatch_processor.serve.child import ChildProcessor
from tests.frameworks.contract import require
from tests.instrumentation.receiver import Receiver

require("langgraph")
require("qdrant_client")


INCIDENTS = Path(__file__).parents[2] / "examples" / "incidents"
AUTOSTART = Path(loopwatch.__file__).parent / "_autostart"
CAUGHT = " after catching JSONDecodeError at swallowed_parse_error.py:" if sys.version_info >= (3, 12) else ""
SETTINGS = {
    "misrouted_signal": {"LOOPWATCH_ROUTES": "retriever=router"},
    "greedy_filter": {"LOOPWATCH_WATCH": "greedy_filter:check=guardrail"},
}
# The finding, a part of its message, and the signal's addressee and delivery.
EXPECTED = {
    "swallowed_parse_error": ("FDB-003", f"get_weather returned None{CAUGHT}", "forecaster", "lost"),
    "swallowed_memory_write": ("FDB-005", "so the memory was not stored", "remember", "lost"),
    "misrouted_signal": (
        "FDB-006",
        "retriever found nothing: router had to hear of it, and writer got it instead",
        "router",
        "misrouted",
    ),
    "greedy_filter": (
        "FDB-007",
        "the result of find_order never reached the prompt of assistant: check blocked it",
        "assistant",
        "dropped",
    ),
}


@pytest.fixture(scope="module")
def backend():
    """Where the processor forwards spans, and so the findings' messages."""
    receiver = Receiver()
    yield receiver
    receiver.stop()


@pytest.fixture(scope="module")
def processor(tmp_path_factory, backend):
    flags = "--forward", f"http://{backend.address}", "--forward-protocol", "grpc"
    with ChildProcessor(tmp_path_factory.mktemp("processor"), *flags) as child:
        yield child


def run(processor, incident, service, *arguments):
    program = INCIDENTS / f"{incident}.py"
    assert "import loopwatch" not in program.read_text()
    variables = {"PYTHONPATH": str(AUTOSTART), "LOOPWATCH_ENDPOINT": processor.grpc, "OTEL_SERVICE_NAME": service}
    environment = os.environ | variables | SETTINGS.get(incident, {})
    done = subprocess.run([sys.executable, program, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("loopwatch:") == 1, done.stderr
    return processor.wait_for(lambda scrape: scrape.total("loopwatch_runs_total", service_name=service))


@pytest.mark.parametrize("incident", EXPECTED)
def test_the_incident_is_caught(processor, backend, incident):
    code, message, addressee, delivery = EXPECTED[incident]
    scrape = run(processor, incident, incident)
    assert scrape.total("loopwatch_findings_total", service_name=incident, code=code) == 1
    assert scrape.total("loopwatch_signals_total", service_name=incident) == 1
    assert scrape.total("loopwatch_signals_total", service_name=incident, feedback_to=addressee, delivery=delivery) == 1

    def forwarded():
        return [span.findings[code] for span in backend.spans if code in span.findings]

    processor.wait_for(lambda _: forwarded())
    assert message in forwarded()[0]


@pytest.mark.parametrize("incident", EXPECTED)
def test_its_healthy_version_raises_no_finding(processor, incident):
    service = f"healthy_{incident}"
    scrape = run(processor, incident, service, "--healthy")
    assert scrape.total("loopwatch_runs_total", service_name=service, state="completed") == 1
    assert scrape.total("loopwatch_findings_total", service_name=service) == 0
    signals = scrape.total("loopwatch_signals_total", service_name=service)
    delivered = scrape.total("loopwatch_signals_total", service_name=service, delivery="delivered")
    assert signals == delivered == (incident == "misrouted_signal")
