import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.receive import MAX_REQUEST_BYTES
from tests.processor.receive.payloads import HALF_VALID_TRACES, LOGS, NOT_PROTOBUF, TRACES, span, traces
from tests.support.serving import eventually


@pytest.fixture
def export(grpc_address):
    with grpc.insecure_channel(str(grpc_address)) as channel:

        def call(payload, service="trace.v1.TraceService", **options):
            method = channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")
            return method(payload, timeout=60, **options)

        yield call


def refusal(export, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        export(*arguments, **options)
    return raised.value


def test_traces_and_logs_are_journaled_before_the_reply(export, journaled, counted):
    assert export(TRACES) == export(LOGS, "logs.v1.LogsService") == export(b"") == b""
    assert journaled() == [Batch(BatchKind.TRACES, TRACES), Batch(BatchKind.LOGS, LOGS)]
    assert counted() == {"grpc traces accepted": 2, "grpc logs accepted": 1}


def test_a_batch_over_grpcs_default_limit_is_accepted(export):
    assert export(traces(span("x" * (5 << 20)))) == b""


def test_bad_ids_are_a_partial_success(export):
    assert ExportTraceServiceResponse.FromString(export(HALF_VALID_TRACES)).partial_success.rejected_spans == 1


def test_bad_data_is_an_invalid_argument(export, counted):
    assert refusal(export, NOT_PROTOBUF).code() is grpc.StatusCode.INVALID_ARGUMENT
    assert counted() == {"grpc traces invalid": 1}


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_too_large_is_not_to_be_retried(export, counted, compression):
    error = refusal(export, bytes(MAX_REQUEST_BYTES + 1), compression=compression)
    assert error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert not error.trailing_metadata()
    assert eventually(counted) == {"grpc traces too_large": 1}  # gRPC itself may answer before it is counted


def test_a_full_journal_pushes_back_with_a_delay(export, full_journal, counted):
    error = refusal(export, TRACES)
    trailers = dict(error.trailing_metadata())
    status, retry = Status.FromString(trailers["grpc-status-details-bin"]), RetryInfo()
    assert error.code() is grpc.StatusCode.UNAVAILABLE
    assert (status.code, status.message) == (error.code().value[0], error.details())
    assert status.details[0].Unpack(retry)
    assert (
        retry.retry_delay.seconds == RetryInfo.FromString(trailers["google.rpc.retryinfo-bin"]).retry_delay.seconds == 1
    )

    full_journal.commit("judge", full_journal.end)
    export(TRACES)
    assert counted() == {"grpc traces pushed_back": 1, "grpc traces accepted": 1}


def test_metrics_are_told_where_to_go(export):
    error = refusal(export, b"", "metrics.v1.MetricsService")
    assert error.code() is grpc.StatusCode.UNIMPLEMENTED
    assert "OTEL_METRICS_EXPORTER=none" in error.details()
