import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.receive.refusals import Invalid, PushedBack
from tests.processor.receive.payloads import HALF_VALID_TRACES, NOT_PROTOBUF, TRACES, UNKNOWN_FIELD, span, traces


def test_a_valid_batch_is_journaled_byte_for_byte(intake, journaled):
    nearly_zero = span(trace_id=bytes(15) + b"\n", span_id=b"\n" + bytes(7))
    batch = Batch(BatchKind.TRACES, UNKNOWN_FIELD + traces(nearly_zero) + TRACES.replace(b"step", b"st\xffp"))
    assert intake.accept(batch).to_protobuf() == b""
    assert journaled() == [batch]


@pytest.mark.parametrize(
    "ids",
    [
        {"trace_id": b""},
        {"trace_id": bytes(16)},
        {"trace_id": b"t" * 8},
        {"trace_id": b"t" * 32},
        {"span_id": b""},
        {"span_id": bytes(8)},
        {"span_id": b"s" * 16},
        {"trace_id": b"t" * 8, "span_id": b"s" * 16},
        {"trace_id": b"", "span_id": b""},
    ],
)
def test_a_span_with_a_bad_id_is_removed_and_counted(intake, journaled, ids):
    receipt = intake.accept(Batch(BatchKind.TRACES, traces(span("a")) + traces(span(**ids), span("b"))))
    assert receipt.rejected == intake.rejected_spans == 1
    assert "16 bytes" in receipt.message
    assert journaled() == [Batch(BatchKind.TRACES, traces(span("a")) + traces(span("b")))]


def test_a_bad_id_is_found_at_the_end_of_a_long_batch(intake):
    payload = traces(*[span()] * 10_000, span(span_id=bytes(8)))
    assert intake.accept(Batch(BatchKind.TRACES, payload)).rejected == 1


def test_removing_a_span_keeps_unknown_fields_at_every_level(intake, journaled):
    request = ExportTraceServiceRequest.FromString(HALF_VALID_TRACES)
    resource = request.resource_spans[0]
    scope = resource.scope_spans[0]
    scope.schema_url, scope.scope.name, scope.scope.version = "schema", "library", "1.0"
    for message in (request, resource, resource.resource, scope, scope.scope, scope.spans[0]):
        message.MergeFromString(UNKNOWN_FIELD)

    intake.accept(Batch(BatchKind.TRACES, request.SerializeToString()))

    del scope.spans[1]
    (batch,) = journaled()
    assert ExportTraceServiceRequest.FromString(batch.payload) == request
    assert batch.payload.count(UNKNOWN_FIELD) == 6


@pytest.mark.parametrize(("payload", "rejected"), [(b"", 0), (traces(), 0), (traces(span(span_id=b"")), 1)])
def test_a_request_with_nothing_to_keep_succeeds_without_a_record(intake, journaled, payload, rejected):
    assert intake.accept(Batch(BatchKind.TRACES, payload)).rejected == rejected
    assert journaled() == []


@pytest.mark.parametrize("kind", [BatchKind.TRACES, BatchKind.LOGS])
def test_bad_protobuf_is_invalid(intake, kind):
    with pytest.raises(Invalid):
        intake.accept(Batch(kind, NOT_PROTOBUF))


@pytest.mark.usefixtures("full_journal")
def test_spans_of_a_request_that_will_be_sent_again_are_not_yet_counted_as_rejected(intake):
    with pytest.raises(PushedBack):
        intake.accept(Batch(BatchKind.TRACES, HALF_VALID_TRACES))
    assert intake.rejected_spans == 0
