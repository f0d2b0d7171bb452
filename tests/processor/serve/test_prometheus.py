"""A real Prometheus scrapes a real processor."""

import json
import shutil
import subprocess
import time

import pytest
import urllib3

from loopwatch_processor.serve.child import ChildProcessor
from tests.support.serving import IN_CI, free_port, send
from tests.support.spans import ERROR, GOOD, LONG_ERROR, run

RETURN_RATE = 'sum(loopwatch_signals_total{delivery="delivered"}) / sum(loopwatch_signals_total{delivery!="unknown"})'


class Prometheus:
    def __init__(self, directory, target):
        scrape = {"job_name": "loopwatch", "static_configs": [{"targets": [target.removeprefix("http://")]}]}
        config = {"global": {"scrape_interval": "200ms", "scrape_timeout": "200ms"}, "scrape_configs": [scrape]}
        (directory / "prometheus.yml").write_text(json.dumps(config))
        self.address = f"127.0.0.1:{free_port()}"
        flags = "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--enable-feature=exemplar-storage"
        command = "prometheus", f"--web.listen-address={self.address}", "--log.level=error", *flags
        self.process = subprocess.Popen(command, cwd=directory)

    def api(self, path, **fields):
        retries = urllib3.Retry(100, backoff_factor=0.05, backoff_max=0.5, status_forcelist=[503])
        return urllib3.request("GET", f"http://{self.address}/api/v1/{path}", fields=fields, retries=retries).json()[
            "data"
        ]

    def value(self, query):
        return next((float(row["value"][1]) for row in self.api("query", query=query)["result"]), None)

    def wait_until(self, query):
        deadline = time.monotonic() + 90
        while self.value(query) is None:
            assert time.monotonic() < deadline, query
            time.sleep(0.2)


@pytest.fixture
def stack(tmp_path):
    if not shutil.which("prometheus") and not IN_CI:
        pytest.skip("needs `prometheus` on the PATH, such as Debian's package of that name")
    with ChildProcessor(tmp_path, "--warmup", "3s") as processor:
        prometheus = Prometheus(tmp_path, processor.web)
        yield processor, prometheus
        prometheus.process.terminate()
        prometheus.process.wait()


def test_queries_return_the_expected_counts(stack):
    processor, prometheus = stack
    prometheus.wait_until("up == 1")
    stripped = run({"result": LONG_ERROR, "shown": LONG_ERROR[:50]})
    send(processor, [*stripped, *run(ERROR), *run(ERROR, GOOD), *run(ERROR), *run(GOOD)])
    prometheus.wait_until("sum(loopwatch_runs_total) == 5")
    prometheus.wait_until("min(loopwatch_findings_total) > 0")

    assert prometheus.value('sum(loopwatch_steps_total{kind="tool", outcome="failed", service_name="shop"})') == 4
    assert prometheus.value('sum(loopwatch_steps_total{kind="tool"})') == 6
    assert prometheus.value(RETURN_RATE) == 0.75
    assert prometheus.value('sum(loopwatch_findings_total{code="FDB-009"})') == 2
    # Without the warm-up, a series that starts at 1 would show no increase at all.
    assert prometheus.value('sum(increase(loopwatch_findings_total{code="FDB-008"}[5m]))') >= 1
    (series,) = prometheus.api("query_exemplars", query='loopwatch_findings_total{code="FDB-008"}')
    assert series["exemplars"][0]["labels"] == {
        "trace_id": stripped[1].trace_id.hex(),
        "span_id": stripped[1].span_id.hex(),
    }


def test_promtool_finds_nothing_wrong_with_the_metrics(stack):
    processor, _ = stack
    send(processor, run(ERROR))
    processor.wait_for(lambda scrape: scrape.select("loopwatch_runs_total"))
    exposed = urllib3.request("GET", f"{processor.web}/metrics").data
    checked = subprocess.run(["promtool", "check", "metrics"], input=exposed, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")
