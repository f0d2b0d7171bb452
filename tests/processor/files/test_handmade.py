import pytest

from tests.processor.files.samples import SPAN_ID, TRACE_ID, attributes, lines

NOON = 1_772_366_400 * 10**9  # 2026-03-01T12:00:00Z


def probe(**fields):
    return {"node": "retriever", "status": "failed", **fields}


def test_a_probe_is_one_span_with_bare_attributes(read):
    record = probe(service="shop", latency_ms=1.5, tries=2, detail={"码": [1]}, tags=["a"], none=None, huge=2**70)
    result = read(lines(record))
    (span,) = result.spans
    assert (span.name, span.parent_span_id) == ("retriever", b"")
    assert span.end_time_unix_nano - span.start_time_unix_nano == 1_500_000
    assert attributes(span) == probe(
        service="shop", latency_ms=1.5, tries=2, detail='{"码": [1]}', tags='["a"]', huge=str(2**70)
    )
    assert attributes(result.resources[0].resource) == {"service.name": "shop"}


def test_valid_ids_are_kept(read):
    (span,) = read(lines(probe(trace_id=TRACE_ID.upper(), span_id="0x" + SPAN_ID))).spans
    assert (span.trace_id.hex(), span.span_id.hex()) == (TRACE_ID, SPAN_ID)


def test_traces_follow_trace_id_then_session_then_file(read):
    text = lines(probe(trace_id="run-1", session_id="s"), probe(session_id="s"), probe(session_id="s"), probe())
    first, second = ([span.trace_id for span in read(text, name).spans] for name in ("one", "two"))
    assert first[:3] == second[:3]
    assert first[1] == first[2]
    assert len({*first, *second}) == 4


def test_equal_lines_are_distinct_spans_with_stable_ids(read):
    text = lines(probe(session_id="s"), probe(session_id="s"))
    ids = [span.span_id for span in read(text).spans]
    assert len(set(ids)) == 2
    assert [span.span_id for span in read(text + text, "grown copy").spans][:2] == ids


@pytest.mark.parametrize(
    ("fields", "after_noon"),
    [
        ({"timestamp": "2026-03-01T12:00:00Z"}, 0),
        ({"timestamp": "2026-03-01T20:00:00.123456789+08:00"}, 123_456_789),
        ({"timestamp": "2026-03-01T06:30:00-0530"}, 0),
        ({"time": "2026-03-01 12:00:00,5"}, 500_000_000),
        ({"ts": 1_772_366_400.123}, 123_000_000),
        ({"ts": "1772366400123"}, 123_000_000),
        ({"ts": 1_772_366_400_000_001}, 1000),
        ({"ts": NOON + 1}, 1),
    ],
)
def test_times(read, fields, after_noon):
    result = read(lines(probe(**fields)))
    assert (result.spans[0].start_time_unix_nano - NOON, result.problems) == (after_noon, [])


def test_line_order_stands_in_for_missing_and_equal_times(read):
    spans = read(lines(probe(), probe(), probe(ts=NOON), probe(ts=NOON), probe(), probe(ts=NOON))).spans
    times = [span.start_time_unix_nano for span in spans]
    assert times == sorted(set(times))
    assert times[0] > 0


@pytest.mark.parametrize("fields", [{"ts": "01/02/2026"}, {"ts": "2026-13-01"}, {"duration_ms": "slow"}])
def test_a_bad_time_is_reported_and_the_probe_kept(read, fields):
    result = read(lines(probe(**fields)))
    assert result.names == ["retriever"]
    assert [(problem.line, problem.rejected) for problem in result.problems] == [(1, 0)]


def test_a_record_without_node_or_status_is_reported(read):
    result = read(lines({"node": "a"}, probe(), probe(node=None)))
    assert (result.names, result.problem_lines) == (["retriever"], [1, 3])


def test_probes_are_batched(read):
    result = read(lines(probe()) * 1100)
    assert [len(resource.scope_spans[0].spans) for resource in result.resources] == [512, 512, 76]
