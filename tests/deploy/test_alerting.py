"""The example Alertmanager configuration, and the whole way from a real agent's fault to a webhook."""

import json
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import urllib3
import yaml

from loopwatch_processor.alerts.runbooks import entries
from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.deploy.quick_rules import quick_rules
from tests.support.incidents import run_at
from tests.support.programs import Alertmanager, Prometheus, run_program
from tests.support.serving import loopwatch, send
from tests.support.spans import ERROR, SECOND

EXAMPLE = Path(__file__).parents[2] / "deploy/alertmanager/alertmanager.yml"
TICKETS = 120


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received += [alert | {"receiver": message["receiver"]} for alert in message["alerts"]]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def alertmanager(tmp_path):
    """The example, with short waits and a webhook on every receiver. What that gets is in `received`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as webhook:
        webhook.received = []
        config = yaml.safe_load(EXAMPLE.read_bytes())
        for route in (config["route"], *config["route"]["routes"]):
            route |= {"group_wait": "1s", "group_interval": "1s"}
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{webhook.server_port}/"}]
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        try:
            with Alertmanager(tmp_path, config) as started:
                started.received = webhook.received
                yield started
        finally:
            webhook.shutdown()


def arrival(alertmanager, **labels):
    def find():
        return next((alert for alert in alertmanager.received if labels.items() <= alert["labels"].items()), None)

    return alertmanager.wait_for(find, f"an alert with {labels}")


def run_agent(processor, directory, half, environment, tickets=TICKETS, seconds=0):
    settings = {
        "LOOPWATCH_ENDPOINT": processor.grpc,
        "LOOPWATCH_ROUTES": "retriever=router",
        "OTEL_SERVICE_NAME": "help desk",
        "OTEL_RESOURCE_ATTRIBUTES": f"service.version={half},deployment.environment.name={environment}",
    }
    agent = sys.executable, "-m", "loopwatch_processor.tools.demo.agent", half, str(tickets), str(seconds)
    command = sys.executable, "-m", "loopwatch_processor", "run", "--", *agent
    subprocess.run(command, cwd=directory, env=clean_environment() | settings, check=True, timeout=300)


def test_amtool_accepts_the_example_and_it_names_real_alerts():
    done = run_program("amtool", "check-config", EXAMPLE)
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(re.findall(r"Loopwatch\w+", EXAMPLE.read_text())) <= set(entries())


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [("severity=page", "page"), ("severity=ticket", "ticket"), ("severity=page environment=drill", "drill")],
)
def test_routes(labels, receiver):
    done = run_program("amtool", "config", "routes", "test", f"--config.file={EXAMPLE}", *labels.split())
    assert done.stdout.strip() == receiver


def test_a_cause_silences_its_own_symptoms_and_never_an_incident(alertmanager):
    def alert(name, severity, step, **more):
        return {"alertname": f"Loopwatch{name}", "severity": severity, "service_name": "shop", "step": step, **more}

    alertmanager.post(alert("BreakerOpen", "page", "search"))
    arrival(alertmanager, alertname="LoopwatchBreakerOpen")
    symptom, incident = alert("ToolDegraded", "ticket", "search"), alert("StuckLoops", "ticket", "search", incident="1")
    alertmanager.post(symptom, incident, alert("ToolDegraded", "ticket", "track"))
    # This one shares its group with the symptom, which would have come in the same message.
    assert arrival(alertmanager, step="track")["receiver"] == "ticket"
    assert arrival(alertmanager, incident="1")["receiver"] == "ticket"
    about_search = {got["labels"]["alertname"] for got in alertmanager.received if got["labels"]["step"] == "search"}
    assert about_search == {"LoopwatchBreakerOpen", "LoopwatchStuckLoops"}


@pytest.fixture
def stack(tmp_path, alertmanager):
    with ChildProcessor(tmp_path, "--warmup", "3s") as processor:
        rules = quick_rules(tmp_path, page=processor.web, medium="10m", hold="15s", long_hold="2m")
        with Prometheus(tmp_path, processor.web, rule_files=[rules], alertmanager=alertmanager, interval="1s") as real:
            real.wait_until("up == 1")
            yield processor, real
            assert [
                rule for group in real.api("rules")["groups"] for rule in group["rules"] if "lastError" in rule
            ] == []


@pytest.mark.slow
def test_a_real_agents_fault_reaches_the_webhook_once_and_resolves(tmp_path, alertmanager, stack):
    processor, real = stack
    # The same carrier is flaky in both halves, and in this short sample fails 30% of its calls.
    run_agent(processor, tmp_path, "healthy", "prod")
    real.wait_until(f"sum(loopwatch_runs_total) == {TICKETS}")
    real.wait_until("loopwatch:feedback_return:ratio == 1 and loopwatch:memory_write_success:ratio == 1")
    assert real.query('last_over_time(ALERTS{alertname!="LoopwatchProcessorDown"}[1h])') == []

    run_agent(processor, tmp_path, "faulty", "prod")
    lost = arrival(alertmanager, service_name="help desk", agent="note_taker")
    links, incident = lost["annotations"], lost["labels"]["incident"]
    assert re.fullmatch(r"help desk \(prod\): \S+: failed, [\d.]+% \(usually 0%\)", summary(lost))
    assert links["incident_url"] == f"{processor.web}/incidents/{incident}"
    assert "note_taker" in text_at(links["incident_url"])
    real.wait_for(lambda: "memory was not stored" in text_at(links["findings_url"]), "the findings")
    assert f'id="{links["runbook_url"].partition("#")[2]}"' in text_at(links["runbook_url"])

    run_agent(processor, tmp_path, "healthy", "prod", tickets=TICKETS, seconds=3)
    alertmanager.wait_for(lambda: "resolved" in told(alertmanager, incident), "the incident to resolve")
    assert told(alertmanager, incident) == ["firing", "resolved"]
    every = [each["id"] for each in json.loads(text_at(f"{processor.web}/api/v1/incidents"))["items"]]
    assert len(every) > 2
    assert [told(alertmanager, each).count("firing") for each in every] == [1] * len(every)

    run_agent(processor, tmp_path, "faulty", "drill", tickets=4)
    assert arrival(alertmanager, alertname="LoopwatchDrillFinding", code="FDB-003")["receiver"] == "drill"
    for entry in entries().values():
        real.query(entry.query or "up")  # fails unless Prometheus can run it


@pytest.mark.slow
def test_what_hurts_users_pages_until_it_is_muted_and_nothing_else_does(tmp_path, alertmanager, stack):
    processor, real = stack
    now = time.time_ns()

    def play(service, runs, environment="prod"):
        """A run every 5 seconds, up to now."""
        made = (run_at(now - 5 * SECOND * left, **run) for left, run in zip(range(len(runs))[::-1], runs, strict=True))
        spans = [span for run in made for span in run]
        send(processor, spans, service=service, **{"deployment.environment.name": environment})

    good, missing = {}, {"result": '{"status": 404, "error": "Not Found"}'}
    coding = [{"result": ERROR, "tool": "shell"}, {"tool": "shell"}, {"tool": "shell"}] * 50
    play("coder", coding)
    play("one run", [good] * 40 + [{"result": ERROR, "calls": 40}])
    play("refunds", [missing] * 40, "dev")
    play("refunds", [missing] * 40)
    play("crashes", [good] * 40 + [{"raises": "KeyError", "result": None}] * 40)

    refund = arrival(alertmanager, service_name="refunds", environment="prod", severity="page")
    assert (refund["labels"]["alertname"], summary(refund)) == (
        "LoopwatchToolFailing",
        "refunds (prod): refund: failed, 100%",
    )
    assert (
        arrival(alertmanager, service_name="crashes", severity="page")["labels"]["alertname"] == "LoopwatchRunsFailing"
    )
    assert arrival(alertmanager, environment="dev")["receiver"] == "ticket"
    play("coder", coding)  # on a busy machine Prometheus may have missed its series at 0
    real.wait_until('ALERTS{service_name="coder"}')  # its floor, so the rules have seen its counts

    incident = refund["labels"]["incident"]
    assert loopwatch("incidents", "mute", incident, "--for", "1h", "--reason", "known", cwd=tmp_path)[0] == 0
    alertmanager.wait_for(lambda: "resolved" in told(alertmanager, incident), "the mute")
    assert real.query('ALERTS{service_name="refunds", environment="prod"}') == []
    paged = [got["labels"] for got in alertmanager.received if (got["receiver"], got["status"]) == ("page", "firing")]
    assert sorted(labels["service_name"] for labels in paged) == ["crashes", "refunds"]
    ever = real.query('last_over_time(ALERTS{severity="page", service_name!=""}[1h])')
    assert len(ever) == 2


def told(alertmanager, incident):
    return [got["status"] for got in alertmanager.received if got["labels"].get("incident") == incident]


def summary(alert):
    return alert["annotations"]["summary"]


def text_at(url):
    return urllib3.request("GET", url, timeout=60).data.decode()
