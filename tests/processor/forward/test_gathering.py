"""Small requests go on together, and nothing that is bad costs its neighbours."""

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from loopwatch_processor.otlp.batch import Batch, BatchKind
from tests.processor.receive.payloads import LOGS, span, traces
from tests.support.backends import FakeGrpcBackend, FakeHttpBackend
from tests.support.serving import eventually


def named(name):
    return Batch(BatchKind.TRACES, traces(span(name)))


def names(backend):
    return [span.name for span in backend.spans()]


def test_neighbours_of_one_kind_share_a_request_and_keep_their_order(forwarding):
    waiting = [named("a"), named("b"), Batch(BatchKind.LOGS, LOGS), Batch(BatchKind.LOGS, LOGS), named("c")]
    with FakeGrpcBackend() as backend:
        _, forwarder = forwarding(backend, waiting=waiting)
        eventually(lambda: forwarder.items.total() == 5)
    assert names(backend) == ["a", "b", "c"]
    assert [request.signal for request in backend.requests] == ["traces", "logs", "traces"]
    assert backend.requests[1].payload == 2 * LOGS


def test_a_large_batch_goes_alone(forwarding):
    with FakeGrpcBackend() as backend:
        _, forwarder = forwarding(backend, waiting=[named("a"), named("b" * 600_000), named("c")])
        eventually(lambda: forwarder.items.total() == 3)
    assert len(backend.requests) == 3


def test_one_that_the_backend_refuses_does_not_cost_the_others(forwarding):
    with FakeGrpcBackend() as backend:
        backend.fail(grpc.StatusCode.INVALID_ARGUMENT, times=2)  # all three together, then the first
        _, forwarder = forwarding(backend, waiting=[named("a"), named("b"), named("c")])
        eventually(lambda: forwarder.items.total() == 3)
    assert (names(backend), forwarder.items["traces", "refused"]) == (["b", "c"], 1)


def test_together_they_may_be_too_large(forwarding):
    sent = [str(number) * 600 for number in range(4)]
    with FakeHttpBackend(max_bytes=1000) as backend:
        _, forwarder = forwarding(backend, waiting=map(named, sent))
        eventually(lambda: forwarder.items["traces", "delivered"] == 4)
    assert names(backend) == sent


def test_one_that_is_not_otlp_does_not_cost_the_others(forwarding):
    with FakeGrpcBackend() as backend:
        _, forwarder = forwarding(backend, waiting=[named("a"), Batch(BatchKind.TRACES, b"\x0a\x7f"), named("c")])
        eventually(lambda: forwarder.items.total() == 2)
    assert (names(backend), forwarder.unreadable_batches) == (["a", "c"], 1)


class StrictBackend(FakeGrpcBackend):
    def _export(self, signal, service, payload, context):
        ExportTraceServiceRequest.FromString(payload)  # gRPC answers a failure with a status that is not retried
        return super()._export(signal, service, payload, context)


@pytest.mark.parametrize(("sent", "kept"), [("a ?? b c ?? d", "a b c d"), ("?? ??", "")])
def test_a_span_that_a_strict_backend_cannot_parse_does_not_cost_its_batch(forwarding, sent, kept):
    payload = traces(*map(span, sent.split())).replace(b"??", b"\xff\xfe")
    with StrictBackend() as backend:
        _, forwarder = forwarding(backend, waiting=[named("before"), Batch(BatchKind.TRACES, payload)])
        eventually(lambda: forwarder.items.total() == 1 + len(sent.split()))
    assert (names(backend), forwarder.items["traces", "refused"]) == (["before", *kept.split()], 2)
