import gzip

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from loopwatch_processor.otlp.batch import Batch, BatchKind


def traces(name):
    span = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "name": name}
    return TracesData(resource_spans=[{"scope_spans": [{"spans": [span]}]}]).SerializeToString()


def logs(**record):
    return LogsData(resource_logs=[{"scope_logs": [{"log_records": [record]}]}]).SerializeToString()


def framed(*payloads):
    return b"".join(len(payload).to_bytes(4, "big") + payload for payload in payloads)


METRIC = {"name": "sixteen.letters.", "gauge": {}}
METRICS = MetricsData(resource_metrics=[{"scope_metrics": [{"metrics": [METRIC]}]}]).SerializeToString()


def test_a_request_of_any_length_is_not_taken_for_text(read):
    # One of these starts with a newline and a brace.
    for size in range(140):
        payload = traces("x" * size)
        assert read(payload) == ([Batch(BatchKind.TRACES, payload)], [])


@pytest.mark.parametrize("record", [{"time_unix_nano": 1}, {"body": {"string_value": "hi"}}, {"trace_id": b"t" * 16}])
def test_logs_are_told_from_traces(read, record):
    assert read(logs(**record)) == ([Batch(BatchKind.LOGS, logs(**record))], [])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("join", [framed, lambda *payloads: b"".join(payloads)])
def test_a_stream_of_all_signals(read, pack, join):
    result = read(pack(join(b"", traces("a"), METRICS, logs(time_unix_nano=1), traces("b" * 600_000))))
    assert [batch.kind for batch in result.batches] == [BatchKind.TRACES, BatchKind.LOGS, BatchKind.TRACES]
    assert (result.names, result.problems) == (["a", "b" * 600_000], [])


@pytest.mark.parametrize("join", [framed, bytes])
def test_a_cut_stream_yields_what_it_has(read, join):
    first, second = join(traces("a")), join(traces("b" * 200))
    for cut in range(1, len(second)):
        result = read(first + second[:cut])
        assert result.names == ["a"]
        assert [problem.message for problem in result.problems] == [
            f"the protobuf message at byte {len(first)} is cut off"
        ]


def test_a_damaged_frame_costs_only_itself(read):
    result = read(framed(traces("a"), b"\x0a\xff\xff", traces("b")))
    assert result.names == ["a", "b"]
    assert ["is damaged" in problem.message for problem in result.problems] == [True]


@pytest.mark.parametrize("join", [framed, bytes])
def test_trailing_garbage_is_one_problem(read, join):
    result = read(join(traces("a")) + b"garbage" * 50)
    assert result.names == ["a"]
    assert ["the rest of the file is lost" in problem.message for problem in result.problems] == [True]


def test_invalid_utf8_does_not_cost_the_request(read):
    payload = traces("name").replace(b"name", b"na\xffe")
    assert read(payload) == ([Batch(BatchKind.TRACES, payload)], [])


def test_metrics_alone_are_skipped(read):
    assert [problem.skipped for problem in read(METRICS).problems] == [True]
