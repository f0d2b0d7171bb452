"""Forwarded chains, as a real Jaeger shows them."""

import pytest

from loopwatch_processor.serve.child import ChildProcessor
from tests.deploy.dashboard_traffic import DEMO, run_demo_agent
from tests.stack.servers import Jaeger
from tests.support.serving import runs_counted, send
from tests.support.spans import ERROR, GOOD, run


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    directory = tmp_path_factory.mktemp("jaeger")
    with Jaeger(directory) as server:
        with ChildProcessor(directory, "--forward", f"grpc://{server.grpc}", "--mark-silent-errors") as processor:
            run_demo_agent(processor, directory, tickets=40)
            send(processor, run(ERROR), service="ignoring")
            send(processor, run(ERROR, GOOD), service="recovering")
            processor.wait_for(runs_counted(42))
        yield server


def fields(pairs):
    return {pair["key"]: pair["value"] for pair in pairs}


def red(trace):
    """Each red span's name, and its message."""
    tagged = ((span["operationName"], fields(span["tags"])) for span in trace["spans"])
    return {name: tags["otel.status_description"] for name, tags in tagged if tags.get("error")}


def test_a_misrouted_signal_is_red_though_no_step_failed(jaeger):
    trace = jaeger.search(DEMO, {"loopwatch.delivery": "misrouted"})[0]
    assert red(trace) == {"loopwatch.signal": "router had to hear from HelpCentre, and another agent did instead"}


def test_a_chain_is_found_by_its_findings_code(jaeger):
    trace = jaeger.search(DEMO, {"loopwatch.finding.code": "FDB-008"})[0]
    assert red(trace).keys() == {"execute_tool track_parcel", "loopwatch.signal"}


def test_another_emitters_signal_is_red_only_if_the_loop_broke(jaeger):
    (ignored,), (recovered,) = jaeger.search("ignoring"), jaeger.search("recovering")
    assert red(ignored)["loopwatch.signal"] == "support saw find_parcel fail, and ignored it"
    assert red(recovered).keys() == {"execute_tool find_parcel"}


def test_jaeger_has_no_warning_about_any_span(jaeger):
    spans = [span for service in (DEMO, "ignoring") for trace in jaeger.search(service) for span in trace["spans"]]
    assert len(spans) > 100
    assert [(span["operationName"], span["warnings"]) for span in spans if span["warnings"]] == []
