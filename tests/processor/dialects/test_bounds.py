"""What is too large or too deep is read in part, and counted."""

import json

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.chains.duplicates import MAX_MERGED
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.values import MAX_ATTRIBUTE, MAX_DEPTH, MAX_KEYS, MAX_PARTS
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from tests.support.spans import ABSENT, ERROR, GOOD, Report, Trace, batch, judge_batches, key_values, run


def judged(*results):
    return judged_spans([span for result in results for span in run(result)])


def judged_spans(spans):
    tally = Tally()
    pipeline = Pipeline(Rules(), NO_HURRY, [tally])
    pipeline.add(batch(spans), 0)
    pipeline.assembler.finish()
    assert not pipeline.unreadable_spans
    return Report(tally), +pipeline.limit_hits


def test_a_huge_result_is_judged_by_its_ends_and_a_huge_prompt_proves_nothing():
    report, hits = judged("scan fine\n" * (MAX_ATTRIBUTE // 10 + 1) + ERROR, ERROR)
    assert report.outcomes == [("failed", "timeout")] * 2
    assert report.fates == [("unknown", "unknown"), ("delivered", "ignored")]
    assert hits == {"attribute_size": 2}


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a": ', ', "b": 1}')])
def test_a_deep_result_is_judged_by_its_outer_levels(opening, closing):
    report, hits = judged(f'{{"status": "failed", "data": {opening * 100_000}1{closing * 100_000}}}')
    assert report.outcomes == [("failed", "error_result")]
    assert hits == {"nesting_depth": 1}


def test_a_wide_result_is_not_deep():
    assert not judged(json.dumps([{"tags": [n]} for n in range(4 * MAX_DEPTH)]))[1]


def test_a_value_with_too_many_parts_is_not_built():
    report, hits = judged("[" + "[1], " * 2 * MAX_PARTS + "[1]]")
    assert (report.outcomes, hits) == ([("ok", None)], {"attribute_size": 2})
    assert values.value(b"\x2a\x80\x80\x80\x02" + b"\x0a\x00" * 2**21) is None
    assert values.value(b"\x2a\x04" + b"\x0a\x00" * 2) == [None, None]


def test_a_span_with_too_many_keys_costs_its_neighbours_nothing():
    crowded, spans = run(GOOD), run(ERROR)
    crowded[1].attributes.extend(key_values({f"key{number}": 1 for number in range(MAX_KEYS)}))
    report, hits = judged_spans(crowded + spans)
    assert (report.outcomes[-1], report.fates) == (("failed", "timeout"), [("delivered", "ignored")])
    assert hits == {"attribute_size": 1}


@pytest.mark.parametrize(
    ("good", "damaged"),
    [
        (b"\x0a\x05tests", b"\x1c\x05tests"),
        (b"\x12\x09exception", b"\x17\x09exception"),
        (b"exception.message", b"exception.messag\xff"),
    ],
)
def test_a_damaged_scope_or_event_does_not_hide_the_failure(good, damaged):
    payload = batch(run({"result": ABSENT, "shown": ERROR, "raises": "TimeoutError: timed out"})).payload
    assert good in payload
    assert judge_batches([Batch(BatchKind.TRACES, payload.replace(good, damaged))]).outcomes == [("failed", "timeout")]


@pytest.mark.parametrize("operation", ["execute_tool", "chat", "invoke_agent"])
def test_one_step_takes_in_only_so_many_spans(operation):
    trace, span = Trace(), None
    fields = {"gen_ai.operation.name": operation, "gen_ai.agent.name": "support"}
    for _ in range(2 * (MAX_MERGED + 1)):
        span = trace.span(operation, fields, span)
    assert len(judged_spans(trace.spans)[0].steps) == 2
