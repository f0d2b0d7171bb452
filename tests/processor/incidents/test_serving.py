"""Incidents in real processors, from the spans to the webhook and the gauge."""

import json
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
import urllib3

from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.processor.replicas.cluster import Cluster
from tests.support.incidents import runs_until
from tests.support.serving import eventually
from tests.support.spans import ERROR, GOOD, SECOND, request
from tests.support.webhooks import Receiver

pytestmark = pytest.mark.slow

GAUGE = "loopwatch_incident_open"
AGENT = """
import json, sys
import loopwatch
loopwatch.instrument()
from tests.support.langgraph_agents import QUESTION, call, prebuilt_agent, scripted

def get_weather(city: str) -> str:
    "The weather in a city."
    try:
        return json.loads(reply)["sky"]
    except ValueError:
        return "Error: no forecast"

agent = prebuilt_agent(scripted(call("get_weather", city="Oslo"), "It is sunny.", by_history=True), [get_weather])
for line in sys.stdin:
    times, reply = line.split(" ", 1)
    for _ in range(int(times)):
        agent.invoke(QUESTION)
"""


def test_a_real_agents_fault_reaches_a_webhook_and_resolves(tmp_path):
    with Receiver() as hook, ChildProcessor(tmp_path, environment={"LOOPWATCH_NOTIFY": hook.url}) as processor:
        environment = clean_environment() | {"LOOPWATCH_ENDPOINT": processor.grpc, "OTEL_SERVICE_NAME": "weather"}
        options = {"env": environment | {"LANGSMITH_TRACING": "false"}, "cwd": Path(__file__).parents[3], "text": True}
        with subprocess.Popen([sys.executable, "-c", AGENT], stdin=subprocess.PIPE, **options) as agent:
            print(40, '{"sky": "Clear, with a light wind."}', file=agent.stdin, flush=True)
            processor.wait_for(lambda scrape: scrape.total("loopwatch_runs_total") == 40)
            print(6, "<html>", file=agent.stdin, flush=True)
            labels = {"service_name": "weather", "step": "get_weather", "severity": "ticket"}
            processor.wait_for(lambda scrape: scrape.total(GAUGE, **labels) == 1)
            print(12, '{"sky": "Rain, and later snow."}', file=agent.stdin, flush=True)
            eventually(lambda: len(hook.taken) == 2)
        processor.wait_for(lambda scrape: not scrape.select(GAUGE))
        (listed,) = json.loads(urllib3.request("GET", f"{processor.web}/api/v1/incidents").data)["items"]
    assert hook.events == ["opened", "resolved"]
    assert listed == hook.taken[1]["incident"]
    assert (listed["step"], listed["runs"]) == ("get_weather", 6)
    assert sys.version_info < (3, 12) or "JSONDecodeError" in listed["caught"]


def test_two_replicas_open_and_notify_once_of_what_neither_sees_enough_of(tmp_path, postgres):
    def send(*results):
        for number, spans in enumerate(runs_until(time.time_ns(), *results, every=SECOND // 10**4)):
            cluster.replicas[number % 2].send(request(spans))
        cluster.catch_up()

    with Receiver() as hook, closing(Cluster(tmp_path, postgres.new_database())) as cluster:
        first, second = cluster.start(2, notify=hook.url)
        send(*[GOOD] * 80)
        send(*[ERROR] * 6)
        for replica in (first, second):
            replica.process.wait_for(lambda scrape: scrape.total(GAUGE, step="refund") == 1)
        eventually(lambda: hook.taken)
        first.stop()
        first.start()
        first.process.wait_for(lambda scrape: scrape.total(GAUGE) == 1)
        send(*[GOOD] * 20)
        eventually(lambda: "resolved" in hook.events)
        cluster.stop()
    assert hook.events == ["opened", "resolved"]
    assert hook.taken[1]["incident"]["runs"] == 6
