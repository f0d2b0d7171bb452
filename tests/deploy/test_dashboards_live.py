"""Every query of every dashboard, against a real Prometheus that scrapes a real processor."""

import math
import re
import time
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import urllib3

from loopwatch_processor.common import health
from loopwatch_processor.serve.child import ChildProcessor
from tests.deploy import dashboard_store
from tests.deploy import dashboard_traffic as traffic
from tests.deploy.dashboards import ANNOTATIONS, DASHBOARDS, PANELS, TARGETS, VARIABLES, Viewer
from tests.deploy.quick_rules import quick_rules
from tests.support.backends import FakeGrpcBackend
from tests.support.programs import PATIENCE, Prometheus
from tests.support.serving import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dashboards")
    rules = quick_rules(directory, short="10m", medium="1h", evaluate_every="3s")
    dashboard_store.prepare(directory)
    with (
        FakeGrpcBackend() as backend,
        ChildProcessor(directory, "--forward", backend.url, "--warmup", "3", environment=traffic.SETTINGS) as processor,
        Prometheus(directory, processor.web, rule_files=[rules], interval="1s") as prometheus,
    ):
        prometheus.wait_until("loopwatch_processor_build_info")
        deadline, silent = time.monotonic() + PATIENCE, TARGETS
        # On a busy machine Prometheus may miss a series at 0, and then only more traffic shows as an increase.
        while silent and time.monotonic() < deadline:
            traffic.send_round(processor)
            traffic.run_demo_agent(processor, directory)
            dashboard_store.propose(directory)
            _wait_for_the_rules(prometheus)
            viewer = Viewer(prometheus)
            silent = [(name, target) for name, target in silent if not viewer.rows(target)]
        yield SimpleNamespace(prometheus=prometheus, processor=processor, backend=backend, viewer=Viewer(prometheus))


def _wait_for_the_rules(prometheus):
    """Until they have run on counts that no warm-up hides."""
    settled = time.time() + 5
    prometheus.wait_until(f'timestamp(loopwatch:runs:increase{{window="medium"}}) > {settled}')


def test_every_panels_queries_return_numbers(stack):
    results = {f"{name} {target['refId']}": stack.viewer.rows(target) for name, target in TARGETS}
    assert [name for name, rows in results.items() if not rows] == []
    assert [name for name, rows in results.items() if not all(math.isfinite(value) for _, value in rows)] == []


def test_every_variable_has_options(stack):
    options = {name: stack.viewer.options(name) for name, each in VARIABLES.items() if each["type"] == "query"}
    assert all(options.values()), options
    assert "drill" in options["environment"]


def test_legends_and_columns_name_the_labels_that_come(stack):
    for name, target in TARGETS:
        came = {label for labels, _ in stack.viewer.rows(target) for label in labels}
        assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= came, name
        if PANELS[name]["type"] == "table":  # or `merge` would not join the columns
            columns = PANELS[name]["transformations"][-1]["options"]["indexByName"]
            assert came == {column for column in columns if not column.startswith("Value")}, name


def test_exemplars_name_spans_that_were_forwarded(stack):
    found = {name: stack.viewer.exemplars(target) for name, target in TARGETS if target.get("exemplar")}
    assert len(found) > 10
    assert [name for name, exemplars in found.items() if not exemplars] == []
    wanted = {(each["trace_id"], each["span_id"]) for exemplars in found.values() for each in exemplars}
    eventually(lambda: wanted <= {(span.trace_id.hex(), span.span_id.hex()) for span in stack.backend.spans()})


SUCCESS = health.success_rate({"failed": 5, "ok": 2, "unverified": 1, "blocked": 2}, 0)
DELIVERIES = {"delivered": 2, "lost": 1, "misrouted": 1, "unknown": 1, "dropped": 1, "quarantined": 1}


@pytest.mark.parametrize(
    ("panel", "rate", "coverage", "figure"),
    [
        ("health: Tool success rate", "rate", "coverage", SUCCESS),
        ("health: Feedback return rate", "rate", "coverage", health.return_rate(DELIVERIES, 1, 1)),
        ("tools: Tools, worst first", "success", "coverage", SUCCESS),
        ("versions: The figures by version", "tool success", "tool coverage", SUCCESS),
        (
            "versions: The figures by version",
            "feedback return",
            "feedback coverage",
            health.return_rate(DELIVERIES, 0, 1),
        ),
        ("routing: Return rate by sender", "{}", "{} coverage", health.return_rate(DELIVERIES, 1, 1)),
    ],
)
def test_figures_agree_with_the_rules_in_core_and_leave_out_the_drill(stack, panel, rate, coverage, figure):
    viewer, name = Viewer(stack.prometheus, service="shop"), PANELS[panel]["targets"][0]["legendFormat"]
    shown = viewer.value(panel, rate.format(name)), viewer.value(panel, coverage.format(name))
    assert shown == pytest.approx((figure.rate, figure.coverage), abs=0.02)


def test_the_drill_shows_when_it_is_chosen(stack):
    assert Viewer(stack.prometheus, environment="drill").value("tools: Tools, worst first", "success") == 0


@pytest.mark.parametrize(
    ("panel", "rate"), [("health: Tool success rate", "rate"), ("tools: Tools, worst first", "success")]
)
def test_calls_that_cannot_be_judged_give_no_rate(stack, panel, rate):
    viewer = Viewer(stack.prometheus, service="blind")
    assert (viewer.value(panel, rate), viewer.value(panel, "coverage")) == (None, 0)


def test_a_service_without_data_shows_nothing(stack):
    viewer = Viewer(stack.prometheus, service="absent")
    assert [name for name, target in TARGETS if not name.startswith("processor") and viewer.rows(target)] == []


def test_what_the_store_holds_about_a_policy_reaches_the_panels(stack):
    viewer = Viewer(stack.prometheus, service=dashboard_store.SERVICE[0])
    columns = "version", "canary", "changes evaluated", "improved"
    assert [viewer.value("learning: Policies now", column) for column in columns] == [1, 2, 2, 1]
    assert viewer.value("health: Policy effectiveness", "improved") == 0.5
    assert viewer.value("health: Loop latency", "median") == 2 * 86400


def test_the_funnel_is_the_pages(stack):
    """Prometheus stretches an increase a little at its ends."""
    url = f"{stack.processor.web}/api/v1/summary?service={traffic.DEMO}"
    page = urllib3.request("GET", url, timeout=PATIENCE).json()["funnel"]
    expected = {
        "failures": sum(page["noticed"].values()),
        "noticed": page["noticed"].get("reported", 0),
        "signals": sum(page["delivered"].values()),
        "delivered": page["delivered"].get("delivered", 0),
        "acted on": sum(page["acted_on"].get(word, 0) for word in ("recovered", "escalated", "continued")),
    }
    assert page["noticed"]["silent"] > 5
    viewer = Viewer(stack.prometheus, service=traffic.DEMO)
    assert {stage: viewer.value("health: The funnel", stage) for stage in expected} == pytest.approx(expected, rel=0.25)


def test_an_incident_is_a_row_and_a_mark_unless_it_is_muted(stack):
    viewer = Viewer(stack.prometheus, service=dashboard_store.SERVICE[0])
    columns = "rate", "usually", "runs hit"
    assert [viewer.value("health: Open incidents", column) for column in columns] == [1, 0, 9]
    assert viewer.value("health: Muted and accepted", "covered", step="export") == 1
    ((labels, _),) = viewer.rows(ANNOTATIONS["Incidents"] | {"instant": False})
    assert (labels["step"], labels["summary"]) == ("refund", "failed")


def test_the_tool_variable_narrows_every_panel_about_tools(stack):
    viewer = Viewer(stack.prometheus, tool="absent")
    assert [name for name, target in TARGETS if name.startswith("tools") and viewer.rows(target)] == []


def test_routing_says_who_had_to_hear_and_who_did(stack):
    route = {"service_name": traffic.DEMO, "agent": "retriever", "feedback_to": "router", "heard_by": "support"}
    assert stack.viewer.value("routing: Misrouted signals", "signals", **route) > 0


def test_links_open_on_the_processors_page(stack):
    links = [(link, {}) for dashboard in DASHBOARDS.values() for link in dashboard["links"] if link["type"] == "link"]
    for panel in PANELS.values():
        config = panel["fieldConfig"]
        changed = (each for override in config["overrides"] for each in override["properties"])
        own = config["defaults"].get("links", []) + [each["value"][0] for each in changed if each["id"] == "links"]
        links += ((link, stack.viewer.rows(panel["targets"][0])[0][0]) for link in own)
    assert len(links) > 30
    for link, labels in links:
        url = link["url"].replace("${page:raw}", stack.processor.web)
        url = url.replace("${__from:date:iso}", "2020-07-13T20:19:09.254Z")
        url = url.replace("${__to:date:iso}", "2020-07-13T21:19:09.254Z")
        url = re.sub(r"\$\{[\w.]+\.(\w+):percentencode\}", lambda found, row=labels: quote(row[found[1]], ""), url)
        assert "$" not in url
        assert urllib3.request("GET", url, timeout=PATIENCE).status == 200, url
