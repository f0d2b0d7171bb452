"""The example Alertmanager configuration, and the whole way from a real agent's fault to a webhook."""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import urllib3
import yaml

from deploy.prometheus.generator.runbooks import entries
from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.deploy.quick_rules import quick_rules
from tests.support.programs import Alertmanager, Prometheus, run_program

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


def run_agent(processor, directory, half, environment, tickets=TICKETS):
    settings = {
        "LOOPWATCH_ENDPOINT": processor.grpc,
        "LOOPWATCH_ROUTES": "retriever=router",
        "OTEL_SERVICE_NAME": "help desk",
        "OTEL_RESOURCE_ATTRIBUTES": f"service.version={half},deployment.environment.name={environment}",
    }
    agent = sys.executable, "-m", "loopwatch_processor.tools.demo.agent", half, str(tickets)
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


def test_a_cause_silences_its_own_symptoms_only(alertmanager):
    def alert(name, severity, step):
        return {"alertname": f"Loopwatch{name}", "severity": severity, "service_name": "shop", "step": step}

    alertmanager.post(alert("BreakerOpen", "page", "search"))
    arrival(alertmanager, alertname="LoopwatchBreakerOpen")
    symptoms = alert("ToolFailing", "page", "search"), alert("StuckLoops", "ticket", "search")
    alertmanager.post(*symptoms, alert("ToolFailing", "page", "pay"), alert("StuckLoops", "ticket", "track"))
    # These two share their groups with the symptoms, which would have come in the same messages.
    assert arrival(alertmanager, step="pay")["receiver"] == "page"
    assert arrival(alertmanager, step="track")["receiver"] == "ticket"
    about_search = {got["labels"]["alertname"] for got in alertmanager.received if got["labels"]["step"] == "search"}
    assert about_search == {"LoopwatchBreakerOpen"}


@pytest.mark.slow
def test_a_healthy_agent_fires_nothing_and_a_fault_reaches_the_webhook(tmp_path, alertmanager):
    with ChildProcessor(tmp_path, "--warmup", "5s") as processor:
        rules = quick_rules(tmp_path, page=processor.web, short="2m", medium="10m", long_hold="2m")
        with Prometheus(tmp_path, processor.web, rule_files=[rules], alertmanager=alertmanager, interval="1s") as real:
            real.wait_until("up == 1")
            # The same carrier is flaky in both halves, and in this short sample fails 30% of its calls.
            run_agent(processor, tmp_path, "healthy", "prod")
            real.wait_until(f"sum(loopwatch_runs_total) == {TICKETS}")
            real.wait_until("min(min_over_time(loopwatch_steps_total[4s])) > 0")  # all is warm, and has been evaluated
            real.wait_until("loopwatch:feedback_return:ratio == 1 and loopwatch:memory_write_success:ratio == 1")
            assert real.query('last_over_time(ALERTS{alertname!="LoopwatchProcessorDown"}[1h])') == []
            assert alertmanager.received == []

            run_agent(processor, tmp_path, "faulty", "prod")
            page = arrival(alertmanager, alertname="LoopwatchMemoryWritesFailing", service_name="help desk")
            assert page["receiver"] == "page"
            assert re.match(r"help desk \(prod\): [\d.]+% of memory writes fail, mostly \S+ with \w+$", summary(page))
            links = page["annotations"]
            filters = "service=help+desk&environment=prod&code=FDB-005&since=10m"
            assert links["findings_url"] == f"{processor.web}/findings?{filters}"
            real.wait_for(lambda: "memory was not stored" in text_at(links["findings_url"]), "the findings")
            assert f'id="{links["runbook_url"].partition("#")[2]}"' in text_at(links["runbook_url"])
            assert "mostly from" in summary(arrival(alertmanager, alertname="LoopwatchFeedbackReturnLow"))

            run_agent(processor, tmp_path, "faulty", "drill", tickets=4)
            assert arrival(alertmanager, alertname="LoopwatchDrillFinding", code="FDB-003")["receiver"] == "drill"

            every_rule = [rule for group in real.api("rules")["groups"] for rule in group["rules"]]
            assert [rule for rule in every_rule if rule["health"] != "ok"] == []
            for entry in entries().values():
                real.query(entry.query)  # fails unless Prometheus can run it


def summary(alert):
    return alert["annotations"]["summary"]


def text_at(url):
    return urllib3.request("GET", url, timeout=60).data.decode()
