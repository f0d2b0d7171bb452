"""Something for every panel to show."""

import subprocess
import sys
import time

import urllib3
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from loopwatch_core import attributes as ours
from loopwatch_processor.serve.child import clean_environment
from tests.support.fleet import DOWN
from tests.support.serving import send
from tests.support.spans import ABSENT, ADMISSION, GOOD, SECOND, Trace, key_values, run

SETTINGS = {"LOOPWATCH_EXPECTED_GUARDRAILS": "card_numbers", "LOOPWATCH_FLEET_OPEN_TIME": "1s"}
DEMO = "support-demo"


def run_demo_agent(processor, directory, tickets=40):
    """A real LangGraph agent, with the demo's faults."""
    settings = {
        "LOOPWATCH_ENDPOINT": processor.grpc,
        "LOOPWATCH_ROUTES": "retriever=router",
        "OTEL_SERVICE_NAME": DEMO,
        "OTEL_RESOURCE_ATTRIBUTES": "service.version=faulty",
    }
    agent = sys.executable, "-m", "loopwatch_processor.tools.demo.agent", "faulty", str(tickets)
    command = sys.executable, "-m", "loopwatch_processor", "run", "--", *agent
    subprocess.run(command, cwd=directory, env=clean_environment() | settings, check=True, timeout=300)


def send_round(processor):
    """The same counts each time, so that shares do not depend on how many rounds there were."""
    _send(processor, _known_shares(), "shop", scope=ours.SCOPE)
    _send(processor, _one_failure("execute_tool"), "shop", environment="drill", scope=ours.SCOPE)
    _send(processor, _one_failure("upsert_memory"), "notes", scope=ours.SCOPE)
    _send(processor, _one_failure("chat"), "notes", scope=ours.SCOPE)
    _send(processor, run({"result": ABSENT, "shown": ABSENT}, answer=ADMISSION)[1::2], "blind")
    _send(processor, _failures(6), "outage")
    _send(processor, _run_breaker(), "outage")
    _send_evaluation(processor)


def _known_shares():
    """Tool calls: 5 fail, 2 work, 1 is unverified and 2 are blocked. The run owes one signal more than it sends."""
    trace = Trace()
    root = trace.begin("invoke_agent support", _step("invoke_agent", "ok") | {ours.SIGNAL_COUNT: 8})
    fates = [("failed", fate, None) for fate in ("delivered", "delivered", "lost", "misrouted", "unknown")]
    fates += [("blocked", "dropped", "card_numbers"), ("blocked", "quarantined", "secrets")]
    for outcome, delivery, rule in [*fates, ("ok", None, None), ("ok", None, None), ("unverified", None, None)]:
        call = trace.span("execute_tool pay", _step("execute_tool", outcome) | {"gen_ai.tool.name": "pay"}, root)
        if delivery:
            response = {"delivered": "recovered", "unknown": "unknown"}.get(delivery, "not_applicable")
            fields = {ours.DELIVERY: delivery, ours.RESPONSE: response, ours.FEEDBACK_TO: "support"}
            trace.span(ours.SIGNAL_SPAN, fields | ({ours.GUARDRAIL_RULE: rule} if rule else {}), call)
    trace.end(root)
    return trace.spans


def _step(operation, outcome):
    return {"gen_ai.operation.name": operation, "gen_ai.agent.name": "support", ours.OUTCOME: outcome}


def _one_failure(operation):
    trace = Trace()
    root = trace.begin("invoke_agent support", _step("invoke_agent", "ok"))
    trace.span(f"{operation} pay", _step(operation, "failed") | {ours.REASON: "timeout"}, root)
    trace.end(root)
    return trace.spans


def _failures(runs):
    return [span for _ in range(runs) for span in run(DOWN)]


def _run_breaker():
    def met(level, mode):
        return {ours.BREAKER_LEVEL: level, ours.BREAKER_MODE: mode}

    fields = (
        {ours.BREAKER_TRIP: "stuck_loop", ours.BREAKER_MODE: "observe"},
        met("run", "observe"),
        met("fleet", "enforce"),
    )
    return run(*({"result": GOOD, "name": "search", "fields": each} for each in fields))


def _resource(environment):
    return {"service.version": "1.10", "deployment.environment.name": environment}


def _send(processor, spans, service, environment="production", **options):
    """As of now, since fleet breakers ignore old calls."""
    first, now = min(span.start_time_unix_nano for span in spans), time.time_ns() - SECOND // 10
    for span in spans:
        span.start_time_unix_nano = now + (span.start_time_unix_nano - first) // 1000
        span.end_time_unix_nano = now + (span.end_time_unix_nano - first) // 1000
    send(processor, spans, service=service, **options, **_resource(environment))


def _send_evaluation(processor):
    request = ExportLogsServiceRequest()
    logs = request.resource_logs.add()
    logs.resource.attributes.extend(key_values({"service.name": "shop", **_resource("production")}))
    fields = {
        "event.name": "gen_ai.evaluation.result",
        "gen_ai.evaluation.name": "helpful",
        "gen_ai.evaluation.score.value": 0.75,
        "gen_ai.evaluation.score.label": "pass",
    }
    judged = run(GOOD)
    _send(processor, judged, "evaluated")
    ids = {"trace_id": judged[-1].trace_id, "span_id": judged[-1].span_id}
    logs.scope_logs.add().log_records.add(time_unix_nano=time.time_ns(), attributes=key_values(fields), **ids)
    headers = {"Content-Type": "application/x-protobuf"}
    url = f"http://{processor.http}/v1/logs"
    assert urllib3.request("POST", url, body=request.SerializeToString(), headers=headers).status == 200
