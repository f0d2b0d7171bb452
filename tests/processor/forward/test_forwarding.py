"""The real `loopwatch serve --forward`."""

import json

import pytest
import trustme
import urllib3
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.transport.forward.enrich import Enricher
from loopwatch_processor.transport.forward.signal_spans import _signal_span
from tests.support.backends import FakeGrpcBackend, FakeHttpBackend, ServerTls
from tests.support.serving import runs_counted, send, send_bytes
from tests.support.spans import ABSENT, ERROR, GOOD, batch, judge, judge_batches, request, run
from tests.support.stores import blocked_run

UNKNOWN_FIELD = b"\xba\x3e\x06future"  # field 999


def ours(span):
    return {
        f.key: getattr(f.value, f.value.WhichOneof("value")) for f in span.attributes if f.key.startswith("loopwatch.")
    }


def codes(span):
    return [event.attributes[0].value.string_value for event in span.events if event.name == "loopwatch.finding"]


def named(backend, name):
    return [span for span in backend.spans() if span.name == name]


@pytest.mark.parametrize("kind", [FakeGrpcBackend, FakeHttpBackend])
def test_every_span_goes_on_whole_with_its_verdict_and_each_signal_gets_a_span(tmp_path, kind):
    spans = run(ERROR)
    sent = request(spans)
    resource = sent.resource_spans[0]
    for level in (
        sent,
        resource,
        resource.resource,
        resource.scope_spans[0],
        resource.scope_spans[0].scope,
        *resource.scope_spans[0].spans,
    ):
        level.MergeFromString(UNKNOWN_FIELD)
    with (
        kind() as backend,
        ChildProcessor(tmp_path, "--forward", backend.url, "--forward-header", "X-Key=secret") as processor,
    ):
        send_bytes(processor, sent.SerializeToString())
        backend.wait_for(2)
        assert "secret" not in processor.log
    first = backend.requests[0]
    assert (first.payload.count(UNKNOWN_FIELD), first.headers["x-key"]) == (9, "secret")
    assert all(span.SerializeToString() in first.payload for span in resource.scope_spans[0].spans)

    (tool,), (signal,) = named(backend, "execute_tool find_parcel"), named(backend, "loopwatch.signal")
    verdict = {
        "loopwatch.outcome": "failed",
        "loopwatch.reason": "timeout",
        "loopwatch.silent": True,
        "loopwatch.rule": "en.error_label",
        "loopwatch.signal.id": signal.span_id.hex(),
    }
    assert (ours(tool), codes(tool), tool.status.code) == (verdict, ["FDB-001", "FDB-003"], Status.STATUS_CODE_UNSET)
    fate = {"loopwatch.feedback_to": "support", "loopwatch.delivery": "delivered", "loopwatch.response": "ignored"}
    assert ours(signal).items() >= (verdict | fate).items()
    assert (signal.trace_id, signal.parent_span_id, codes(signal)) == (tool.trace_id, tool.span_id, ["FDB-009"])
    assert [link.span_id for link in signal.links] == [spans[2].span_id]

    again = judge_batches([Batch(BatchKind.TRACES, each.payload) for each in backend.requests])
    assert again.unordered() == judge(spans).unordered()


@pytest.mark.parametrize(("kind", "scheme"), [(FakeGrpcBackend, "grpcs"), (FakeHttpBackend, "https")])
def test_over_mutual_tls(tmp_path, kind, scheme):
    authority = trustme.CA()
    client = authority.issue_cert("client.test")
    server = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    files = {"ca": authority.cert_pem, "cert": client.cert_chain_pems[0], "key": client.private_key_pem}
    for name, blob in {**files, "server": server}.items():
        blob.write_to_path(tmp_path / name)
    flags = [f"--forward-{name}={tmp_path / name}" for name in files]
    with (
        kind(tls=ServerTls(tmp_path / "server", tmp_path / "ca")) as backend,
        ChildProcessor(tmp_path, "--forward", f"{scheme}://127.0.0.1:{backend.port}", *flags) as processor,
    ):
        send(processor, run(GOOD))
        backend.wait_for(1)
    assert len(backend.spans()) == 4


def test_a_failure_that_only_the_prompt_shows_has_all_its_findings_on_its_signal(tmp_path):
    with FakeGrpcBackend() as backend, ChildProcessor(tmp_path, "--forward", backend.url) as processor:
        send(processor, run({"result": ABSENT, "shown": ERROR}))
        backend.wait_for(2)
    assert [codes(span) for span in named(backend, "loopwatch.signal")] == [["FDB-001", "FDB-003", "FDB-009"]]


def enriched(spans, mark_silent_errors):
    traces = Enricher(Rules(), mark_silent_errors).enrich(batch(spans).payload)
    return [type(spans[0]).FromString(span) for span in traces.resource_spans[0].scope_spans[0].spans]


def test_the_span_of_a_blocked_signal_names_the_rule():
    signals = judge(run(ERROR, ERROR)).tally.signals
    (trace_id, blocked), (_, other) = signals
    blocked.step.blocked_by = "no-pii"
    assert ours(_signal_span(trace_id, blocked, []))["loopwatch.guardrail.rule"] == "no-pii"
    assert "loopwatch.guardrail.rule" not in ours(_signal_span(trace_id, other, []))


@pytest.mark.parametrize(
    ("switch", "expected", "message"),
    [(True, (), "the result of search never reached support"), (True, ("no-pii",), None), (False, (), None)],
)
def test_with_the_switch_a_broken_signal_turns_red(switch, expected, message):
    enricher = Enricher(Rules(expected=frozenset(expected)), switch)
    spans = (
        enricher.enrich(batch(blocked_run("no-pii"), scope="loopwatch").payload).resource_spans[0].scope_spans[0].spans
    )
    red = {span.name: span.status.message for span in map(Span.FromString, spans) if span.status.code}
    assert red == ({"loopwatch.signal": message} if message else {})


def test_with_the_switch_only_silent_failures_turn_red_and_keep_their_message():
    spans = run(ERROR, GOOD, ERROR)
    spans[5].status.CopyFrom(Status(code=Status.STATUS_CODE_OK, message="mine"))
    red = [span.status.message for span in enriched(spans, True) if span.status.code == Status.STATUS_CODE_ERROR]
    assert red == ["find_parcel failed (timeout)", "mine"]


def test_a_span_that_has_its_verdict_gains_nothing():
    once = enriched(run(ERROR), False)
    assert enriched(once, False) == once


def test_forwarding_waits_for_no_chain_and_takes_logs_too(tmp_path):
    logs = ExportLogsServiceRequest()
    logs.resource_logs.add().scope_logs.add().log_records.add(severity_text="INFO")
    with (
        FakeGrpcBackend() as backend,
        ChildProcessor(tmp_path, "--forward", backend.url, "--settle", "1h") as processor,
    ):
        send(processor, run(ERROR))
        urllib3.request(
            "POST",
            f"http://{processor.http}/v1/logs",
            body=logs.SerializeToString(),
            headers={"Content-Type": "application/x-protobuf"},
        )
        backend.wait_for(2)
        assert (len(backend.spans()), backend.requests[1].payload) == (4, logs.SerializeToString())
    assert len(named(backend, "loopwatch.signal")) == 1  # stopping hands on the runs that have ended


def test_a_finding_without_a_signal_gets_a_span_too(tmp_path):
    with FakeGrpcBackend() as backend, ChildProcessor(tmp_path, "--forward", backend.url) as processor:
        send(processor, run(*[GOOD] * 5))
        backend.wait_for(2)
    assert [codes(span) for span in named(backend, "loopwatch.finding")] == [["FDB-010"]]


def test_spans_outlast_a_backend_that_is_down_and_a_crash(tmp_path):
    with FakeHttpBackend() as backend:
        backend.fail(503)
        first = ChildProcessor(tmp_path, "--forward", backend.url)
        send(first, run(ERROR))
        first.wait_for(
            lambda scrape: runs_counted(1)(scrape) and scrape.total("loopwatch_processor_forward_retries_total")
        )
        first.kill()
        assert "spans wait in the journal" in first.log
        backend.recover()
        with ChildProcessor(tmp_path, "--forward", backend.url):
            backend.wait_until(lambda: named(backend, "loopwatch.signal"))
    assert len({span.span_id for span in backend.spans()}) == 5


def test_a_batch_that_is_too_large_is_split_and_what_is_refused_is_counted(tmp_path):
    spans = run(*(json.dumps([number] * 300) for number in range(6)), whole_history=False)
    spans[0].name = "x" * 10_000
    with FakeHttpBackend(max_bytes=5000) as backend, ChildProcessor(tmp_path, "--forward", backend.url) as processor:
        send(processor, spans)
        scrape = processor.wait_for(lambda scrape: scrape.total("loopwatch_processor_forwarded_total") == len(spans))
    assert [span.span_id for span in backend.spans()] == [span.span_id for span in spans[1:]]
    assert scrape.total("loopwatch_processor_forwarded_total", result="refused") == 1
