"""What must hold for any trace, however its spans travel."""

from collections import Counter
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from loopwatch_core.checks.grounding import made_up_values
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.vocabulary import DELIVERIES, RESPONSES
from loopwatch_processor.metrics.recorder import Recorder
from loopwatch_processor.pipeline.chains.assembler import Horizons
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from tests.support import spans as build
from tests.support.random_traces import traces
from tests.support.spans import Report

pytestmark = pytest.mark.slow

_QUOTING = "loopwatch_core.checks.grounding.lines_with_own_figures"


def every_line(text, context):
    return text


@st.composite
def deliveries(draw, spans):
    """The same spans in any order and batches, some more than once."""
    sent = draw(st.permutations(spans + draw(st.lists(st.sampled_from(spans), max_size=6))))
    cuts = sorted(draw(st.lists(st.integers(0, len(sent)), max_size=6)))
    return [build.batch(sent[start:end]) for start, end in zip([0, *cuts], [*cuts, len(sent)], strict=True)]


def served(batches):
    """As `serve` would judge them if they came within one settling time."""
    tally, recorder = Tally(), Recorder(200)
    pipeline = Pipeline(Rules(), Horizons(15, 600, 10**6), [tally, recorder])
    for second, batch in enumerate(batches):
        pipeline.add(batch, second)
    pipeline.assembler.tick(len(batches) + 15)
    assert not pipeline.assembler.chains
    assert not pipeline.assembler.errors
    return Report(tally), recorder


def total(recorder, metric):
    return sum(series.total for series in recorder.families[metric].series.values())


@given(st.data())
@settings(max_examples=150, deadline=None)
def test_order_batching_and_duplicates_change_nothing(data):
    spans = data.draw(traces())
    expected = build.judge(spans).unordered()
    batches = data.draw(deliveries(spans))
    assert build.judge_batches(batches).unordered() == expected
    assert served(batches)[0].unordered() == expected


@given(traces(), st.data())
@settings(max_examples=150, deadline=None)
def test_deliveries_and_responses_add_up_to_signals_even_with_spans_missing(spans, data):
    lost = data.draw(st.sets(st.integers(0, len(spans) - 1), max_size=3))
    report = build.judge([span for index, span in enumerate(spans) if index not in lost])
    failed_calls = Counter(
        (call["span_id"], call["name"])
        for call in report.calls
        if call["outcome"] == "failed" and call["kind"] == "tool"
    )
    signalled = Counter(
        (signal["span_id"], signal["step"]) for signal in report.signals if signal["outcome"] == "failed"
    )
    assert not failed_calls - signalled
    assert len({(signal.step.signal_id) for _, signal in report.tally.signals}) == len(report.signals)
    for delivery, response in report.fates:
        assert delivery in DELIVERIES
        assert response in RESPONSES
        assert (response == "not_applicable") == (delivery not in ("delivered", "unknown"))


@given(traces())
@settings(max_examples=50, deadline=None)
def test_the_metrics_add_up(spans):
    report, recorder = served([build.batch(spans)])
    assert total(recorder, "loopwatch_signals_total") == len(report.signals)
    assert total(recorder, "loopwatch_signal_responses_total") == len(report.signals)
    assert total(recorder, "loopwatch_steps_total") == len(report.steps)
    assert total(recorder, "loopwatch_findings_total") == len(report.findings)


@given(traces())
@settings(max_examples=300, deadline=None)
def test_the_short_cuts_give_what_the_long_way_gives(spans):
    quick = build.judge(spans).unordered()
    with (
        mock.patch("loopwatch_processor.pipeline.chains.chain.needs_checks", return_value=True),
        mock.patch("loopwatch_processor.pipeline.chains.chain.uneventful_start", return_value=0),
        mock.patch(_QUOTING, side_effect=every_line),
        mock.patch("loopwatch_processor.pipeline.chains.chain.needs_pairing", return_value=True),
        mock.patch("loopwatch_processor.pipeline.dialects.spans.sound_answer", return_value=None),
        mock.patch("loopwatch_processor.pipeline.chains.chain.needs_endings", return_value=True),
        mock.patch(
            "loopwatch_processor.pipeline.dialects.conventional.ConventionalPrompts.read", side_effect=ValueError
        ),
    ):
        assert build.judge(spans).unordered() == quick


FIGURES = st.sampled_from("42 142 42.5 1,042 1042 7 0.75 75% $19.99 1999 A-1042 ORD-77812 77812 4111111 12k".split())
LINES = st.lists(FIGURES, min_size=1, max_size=3).map(lambda figures: f"It is {' and '.join(figures)}.")


@given(LINES, st.lists(LINES, min_size=1, max_size=3).map("\n".join))
@example("It is 42.", "It is 42.\nIt is ORD-77812.")
@settings(max_examples=300, deadline=None)
def test_passing_over_quoted_figures_changes_no_finding(context, answer):
    """Random traces have too few figures to reach this short cut."""
    quick = made_up_values(answer, [context.encode()])
    with mock.patch(_QUOTING, side_effect=every_line):
        assert made_up_values(answer, [context.encode()]) == quick
