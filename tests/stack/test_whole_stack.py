"""A real agent, the Collector, three processors on PostgreSQL, Jaeger, Prometheus and Alertmanager, all at once."""

import subprocess
import sys
from contextlib import ExitStack, closing

from loopwatch_processor.serve.child import clean_environment
from tests.deploy.image import DEPLOY
from tests.processor.replicas.cluster import PATIENCE, Cluster
from tests.stack.servers import TOKEN, Jaeger, LoadBalancer, shipped
from tests.stack.test_collector import TOKENS
from tests.stack.test_jaeger import fields
from tests.support.programs import Alertmanager, Prometheus
from tests.support.serving import eventually

SERVICE, TICKETS = "help-desk", 24


def run_agent(directory, collector, replica):
    """In the environment `drill`, whose alert is the only one that the shipped rules do not hold back for minutes."""
    settings = {
        "LOOPWATCH_ENDPOINT": collector.grpc,
        "LOOPWATCH_CONTROL_ENDPOINT": replica.address,
        "LOOPWATCH_TOKEN": TOKEN,
        "LOOPWATCH_ROUTES": "retriever=router",
        "OTEL_SERVICE_NAME": SERVICE,
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=drill",
    }
    agent = sys.executable, "-m", "loopwatch_processor.tools.demo.agent", "faulty", str(TICKETS)
    command = sys.executable, "-m", "loopwatch_processor", "run", "--", *agent
    subprocess.run(command, cwd=directory, env=clean_environment() | settings, check=True, timeout=300)


def prometheus_config(replicas, alertmanager):
    config = shipped("prometheus/prometheus.yml")
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager.address]
    targets = [replica.process.web.removeprefix("http://") for replica in replicas]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = targets
    return config


def test_a_fault_reaches_jaeger_and_alertmanager(tmp_path, postgres):
    with ExitStack() as stack:
        start = stack.enter_context
        jaeger = start(Jaeger(tmp_path))
        cluster = start(closing(Cluster(tmp_path / "cluster", postgres.new_database())))
        replicas = cluster.start(3, forward=f"grpc://{jaeger.grpc}", **TOKENS)
        collector = start(LoadBalancer(tmp_path, *(replica.address for replica in replicas)))
        alertmanager = start(Alertmanager(tmp_path, shipped("alertmanager/alertmanager.yml")))
        prometheus = start(Prometheus(tmp_path, config=prometheus_config(replicas, alertmanager)))
        assert prometheus.api("status/runtimeinfo")["reloadConfigSuccess"]

        # The processors here have no warm-up, so the first round makes the series, and the second one raises them.
        for total in (TICKETS, 2 * TICKETS):
            run_agent(tmp_path, collector, replicas[0])
            prometheus.wait_until(f"sum(loopwatch_runs_total) == {total}")
        assert len(prometheus.query("sum by (instance) (loopwatch_runs_total) > 0")) == 3

        trace, *_ = eventually(lambda: jaeger.search(SERVICE, {"loopwatch.delivery": "misrouted"}), PATIENCE)
        spans = {span["spanID"]: span for span in trace["spans"]}
        signal = next(span for span in spans.values() if fields(span["tags"]).get("loopwatch.delivery") == "misrouted")
        targets = {each["refType"]: spans[each["spanID"]]["operationName"] for each in signal["references"]}
        assert targets["CHILD_OF"] == "retrieval HelpCentre"
        assert targets["FOLLOWS_FROM"] == "invoke_agent support"  # who heard it instead

        alerts = alertmanager.wait_for(alertmanager.alerts, "an alert")
        assert {(each["labels"]["service_name"], each["receivers"][0]["name"]) for each in alerts} == {
            (SERVICE, "drill")
        }
        rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
        assert [rule["name"] for rule in rules if rule["health"] == "err"] == []
