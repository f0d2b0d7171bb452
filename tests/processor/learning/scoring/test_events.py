"""Evaluations on their way in."""

import subprocess
import sys

import pytest
import urllib3
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from loopwatch_core.config import Settings
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store
from tests.support.serving import eventually
from tests.support.spans import GOOD, Trace, batch, judge_batches, key_values, run

EVENT = "gen_ai.evaluation.result"
SCORE = {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.value": 0.5}

# Keeps each request that the SDK sends, so that the test can send it again.
PROGRAM = """
import sys, time, pathlib
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
import loopwatch

def keeping(exporter, kind, encode):
    class Keeping(exporter):
        def export(self, items):
            pathlib.Path(f"{time.time_ns()}.{kind}").write_bytes(encode(items).SerializeToString())
            return super().export(items)
    return Keeping(f"http://{sys.argv[1]}/v1/{kind}", timeout=60)

traces, logs = TracerProvider(), LoggerProvider()
traces.add_span_processor(BatchSpanProcessor(keeping(OTLPSpanExporter, "traces", encode_spans)))
logs.add_log_record_processor(SimpleLogRecordProcessor(keeping(OTLPLogExporter, "logs", encode_logs)))
trace.set_tracer_provider(traces)

def score(name, **more):
    return {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": 1.0, **more}

def emit(fields):
    logger = logs.get_logger("evaluator")
    try:
        logger.emit(event_name="gen_ai.evaluation.result", attributes=fields)
    except TypeError:  # an SDK from before events had a name of their own
        from opentelemetry._events import Event
        from opentelemetry.sdk._events import EventLoggerProvider
        event = Event("gen_ai.evaluation.result", attributes=fields)
        EventLoggerProvider(logs).get_event_logger("evaluator").emit(event)

with traces.get_tracer("app").start_as_current_span("request") as span:
    trace_id = f"{span.get_span_context().trace_id:032x}"
    with loopwatch.agent("support", conversation="c-9"):
        loopwatch.feedback(1, name="during")
    span.add_event("gen_ai.evaluation.result", score("span_event"))
    emit(score("log_event"))
    emit(score("errored", **{"error.type": "timeout"}))
loopwatch.feedback(label="down", name="later", trace_id=trace_id)
loopwatch.feedback(0, name="by_conversation", conversation="c-9")
print(trace_id)
"""


def logged(*events, **record):
    logs = ExportLogsServiceRequest()
    records = logs.resource_logs.add().scope_logs.add().log_records
    for fields in events:
        records.add(time_unix_nano=1, attributes=key_values({"event.name": EVENT, **fields}), **record)
    return Batch(BatchKind.LOGS, logs.SerializeToString())


def read(*batches):
    return judge_batches(batches).tally.evaluations


def test_an_event_says_what_it_is_about():
    fields = {
        "gen_ai.conversation.id": "c-9",
        "gen_ai.agent.version": "7",
        "loopwatch.policy.version": "tone@2",
        "loopwatch.evaluation.source": "Test",
        "loopwatch.case": "refund",
        "loopwatch.case.run": 3,
        "loopwatch.case.golden": True,
        "loopwatch.case.difficulty": "Hard",
    }
    [it] = read(logged(SCORE | fields, trace_id=bytes(16)))
    assert (it.trace_id, it.conversation, it.origin.version, it.origin.policy) == (b"", "c-9", "7", "tone@2")
    assert (it.source, it.case, it.run, it.golden, it.difficulty) == ("test", "refund", "3", True, "hard")


def test_equal_scores_of_two_responses_are_two():
    assert len(read(logged(*(SCORE | {"gen_ai.response.id": name} for name in "aba")))) == 2


def test_span_events_count_once_each():
    spans = run(GOOD)
    for _ in range(2):
        spans[0].events.add(name=EVENT, attributes=key_values(SCORE))
    about = [(each.trace_id, each.span_id, each.score) for each in read(batch(spans), batch(spans))]
    assert about == [(spans[0].trace_id, spans[0].span_id, 0.5)] * 2


@pytest.mark.parametrize("kind", [{}, {"loopwatch.kind": "evaluation"}])
@pytest.mark.parametrize("events", [0, 1])
def test_a_span_that_stands_for_the_event_counts_once(kind, events):
    span = Trace().span(EVENT, SCORE | kind)
    for _ in range(events):
        span.events.add(name=EVENT, attributes=key_values(SCORE))
    assert [each.score for each in read(batch([span]))] == [0.5]


@pytest.mark.slow
def test_from_the_sdk_to_the_store_once_across_duplicates_and_a_restart(tmp_path):
    def stored():
        with Store.open(Settings(data=str(tmp_path / "data"))) as store:
            return store.evaluations(Filter())

    def post(processor, kind, body):
        url, headers = f"http://{processor.http}/v1/{kind}", {"Content-Type": "application/x-protobuf"}
        assert urllib3.request("POST", url, body=body, headers=headers, timeout=60).status == 200

    def send_again(processor):
        for kind in ("traces", "logs"):
            for path in tmp_path.glob(f"*.{kind}"):
                post(processor, kind, path.read_bytes())

    first = ChildProcessor(tmp_path, "--data", "data")
    try:
        command = [sys.executable, "-c", PROGRAM, first.http]
        trace_id = subprocess.check_output(command, cwd=tmp_path, env=clean_environment(), text=True).strip()
        send_again(first)
        eventually(lambda: len(stored()) >= 6)
    finally:
        first.kill()
    with ChildProcessor(tmp_path, "--data", "data") as second:
        send_again(second)
        last = Trace().span("feedback", {"loopwatch.kind": "user_feedback", "gen_ai.evaluation.name": "the last"})
        post(second, "traces", batch([last]).payload)
        eventually(lambda: any(each.name == "the last" for each in stored()))
    assert sorted((e.name, e.source, e.good, e.trace_id == trace_id, e.conversation) for e in stored()) == [
        ("by_conversation", "user", False, False, "c-9"),
        ("during", "user", True, True, "c-9"),
        ("errored", "evaluator", None, True, ""),
        ("later", "user", False, True, ""),
        ("log_event", "evaluator", True, True, ""),
        ("span_event", "evaluator", True, True, ""),
        ("the last", "user", None, False, ""),
    ]
