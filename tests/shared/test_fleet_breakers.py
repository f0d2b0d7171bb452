"""Real runs are full of failures that are no outage."""

import gzip

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from loopwatch_processor.otlp import json
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.store.database import Database
from tests.support.fleet import Replica


def as_if_live(line, now):
    """The whole run within the last tenth of a second, which is the worst case for a window."""
    request = ExportTraceServiceRequest.FromString(json.decode(line).batch.payload)
    spans = [span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans]
    times = sorted({time for span in spans for time in (span.start_time_unix_nano, span.end_time_unix_nano)})
    moved = {time: int((now - 0.1 + 0.1 * rank / len(times)) * 1e9) for rank, time in enumerate(times)}
    for span in spans:
        span.start_time_unix_nano = moved[span.start_time_unix_nano]
        span.end_time_unix_nano = moved[span.end_time_unix_nano]
    return Batch(BatchKind.TRACES, request.SerializeToString())


@pytest.mark.parametrize("name", ["agentdojo", "taubench", "livemcpbench", "miniswe", "native_otel"])
def test_real_runs_sent_as_if_live_open_no_breaker(traces, name):
    replica = Replica(Database.in_memory())
    with gzip.open(traces / f"{name}.otlp.jsonl.gz") as lines:
        for line in lines:
            now = replica.wait(0.2).clock()
            replica.pipeline.add(as_if_live(line, now), 0, received_at=now)
            assert replica.fleet.sync()
    assert sum(status.calls for status in replica.operations.listing().breakers)
    assert replica.operations.history() == []
