"""Quarantined content never reaches the backend."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from loopwatch_core.attributes import QUARANTINE_CONTENT
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.forward.withholding import Withholder
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces
from tests.support.backends import FakeGrpcBackend
from tests.support.spans import ERROR, batch, key_values, run

KEPT = {"note": f"about {QUARANTINE_CONTENT}", f"{QUARANTINE_CONTENT}.size": 300}
WITH_CONTENT = key_values({QUARANTINE_CONTENT: "SECRET" * 50}) * 2 + key_values(KEPT)
CONTENT = Span(attributes=WITH_CONTENT[:1]).SerializeToString()


def traces_with(attributes):
    holder = {"attributes": attributes}
    scope_spans = {
        "scope": holder,
        "spans": [{"name": "a", "flags": 1, "events": [holder], "links": [holder]} | holder],
    }
    return ExportTraceServiceRequest(resource_spans=[{"resource": holder, "scope_spans": [scope_spans]}] * 2)


def logs_with(attributes):
    holder = {"attributes": attributes}
    scope_logs = {"scope": holder, "log_records": [{"time_unix_nano": 1, "severity_number": 9} | holder]}
    return ExportLogsServiceRequest(resource_logs=[{"resource": holder, "scope_logs": [scope_logs]}])


def of_encoded(*spans):
    payload = OpaqueTraces(resource_spans=[{"scope_spans": [{"spans": spans}]}]).SerializeToString()
    return Batch(BatchKind.TRACES, payload)


@pytest.mark.parametrize(("kind", "build"), [(BatchKind.TRACES, traces_with), (BatchKind.LOGS, logs_with)])
def test_it_goes_from_every_place_and_nothing_else_does(kind, build):
    cleaned = Withholder().clean(Batch(kind, build(WITH_CONTENT).SerializeToString()))
    assert cleaned == build(key_values(KEPT)).SerializeToString()


def test_bad_utf8_and_unknown_fields_stay():
    rest = b"\x2a\x02\xff\xfe" + b"\xba\x3e\x06future"
    assert Withholder().clean(of_encoded(CONTENT + rest + CONTENT)) == of_encoded(rest).payload


def test_a_span_that_cannot_be_read_is_left_out_and_counted():
    withholder, good = Withholder(), Span(name="good").SerializeToString()
    assert withholder.clean(of_encoded(CONTENT + b"\x2a\x7f", good)) == of_encoded(good).payload
    assert withholder.errors == 1


@given(st.binary(max_size=20))
def test_nothing_after_it_makes_it_pass(tail):
    assert b"SECRET" not in Withholder().clean(of_encoded(CONTENT + tail))


def test_the_backend_gets_each_span_without_it(forwarding):
    spans = run(ERROR)
    for span in spans:
        span.attributes.extend(WITH_CONTENT)
    with FakeGrpcBackend(max_bytes=len(batch(spans).payload) // 3) as backend:
        journal, _ = forwarding(backend)
        for kind in (BatchKind.TRACES, BatchKind.DERIVED_TRACES):
            journal.append(batch(spans)._replace(kind=kind))
        backend.wait_until(lambda: len(backend.spans()) == 2 * len(spans))
    assert not any(b"SECRET" in request.payload for request in backend.attempts)
