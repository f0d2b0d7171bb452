"""Spans that come in a trace of their own."""

import copy
import os

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.pipeline.chains.assembler import Horizons
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from tests.support.spans import ERROR, GOOD, SECOND, Report, batch, judge_batches, key_values, run


def alone(span, shift=0):
    stray = copy.deepcopy(span)
    stray.trace_id, stray.span_id, stray.parent_span_id = os.urandom(16), os.urandom(8), b""
    stray.start_time_unix_nano += shift
    stray.end_time_unix_nano += shift
    return stray


def echoes(spans, shift=0):
    return [alone(span, shift) for span in spans if span.name.startswith("chat")]


def scattered(*results, shift=0):
    *steps, root = run(*results)
    root.name = "support"
    del root.attributes[:]
    root.attributes.extend(key_values({"traceloop.span.kind": "workflow"}))
    return [alone(span, shift) for span in (*steps, root)]


def kinds(report):
    return sorted(step["kind"] for step in report.steps)


@pytest.mark.parametrize("order", [1, -1])
def test_a_clients_lone_spans_do_not_count_beside_the_frameworks(order):
    spans = run(ERROR)
    report = judge_batches([batch(spans), batch(echoes(spans), scope="client")][::order])
    assert (kinds(report), report.fates) == (["agent", "model", "model", "tool"], [("delivered", "ignored")])


@pytest.mark.parametrize(
    ("shift", "options"), [(SECOND // 2, {"scope": "client"}), (0, {"scope": "client", "service": "other"}), (0, {})]
)
def test_a_lone_call_of_another_time_or_service_or_of_the_same_instrumentor_counts(shift, options):
    spans = run(GOOD)
    assert kinds(judge_batches([batch(spans), batch(echoes(spans, shift), **options)])).count("model") == 4


def test_a_run_is_put_together_from_its_lone_spans():
    report = judge_batches([batch(scattered(ERROR, ERROR, ERROR)), batch(scattered(GOOD, shift=100 * SECOND))])
    assert (len(report.calls), report.tally.runs) == (4, {"completed": 2})
    assert "FDB-010" in report.codes
    assert report.json["blind_spots"] == []


def test_runs_that_overlap_are_not_mixed_and_no_call_counts_twice():
    report = judge_batches([batch(scattered(ERROR, GOOD) + scattered(GOOD, shift=SECOND // 2))])
    assert (len(report.calls), report.fates) == (3, [("unknown", "unknown")])
    assert [spot["cause"] for spot in report.json["blind_spots"]] == ["own_trace"]


@pytest.mark.parametrize("spills", [False, True])
def test_it_is_put_together_while_its_spans_come_over_time(spills, tmp_path):
    tally = Tally()
    pipeline = Pipeline(Rules(), Horizons(settle=6, run_timeout=600), [tally])
    pipeline.assembler.spill_to(tmp_path)
    for number, span in enumerate(scattered(ERROR, ERROR, ERROR)):
        pipeline.add(batch([span]), 2 * number)
        if spills:
            pipeline.assembler._spill_down_to(0)
    for now in range(15, 100):
        pipeline.assembler.tick(now)
    assert (pipeline.assembler.chains, pipeline.assembler.open_spans, pipeline.assembler.open_bytes) == ({}, 0, 0)
    assert (tally.outcomes("tool"), tally.runs) == ({"failed": 3}, {"completed": 1})
    assert "FDB-010" in Report(tally).codes
