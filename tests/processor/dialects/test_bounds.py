"""What is too large or too deep is read in part, and counted."""

import json

import pytest

from loopwatch_core.rules import Rules
from loopwatch_processor.chains.assembler import NO_HURRY
from loopwatch_processor.dialects.bounds import MAX_ATTRIBUTE, MAX_DEPTH
from loopwatch_processor.pipeline import Pipeline
from loopwatch_processor.report.tally import Tally
from tests.support.spans import ERROR, Report, batch, run


def judged(*results):
    tally = Tally()
    pipeline = Pipeline(Rules(), NO_HURRY, [tally])
    pipeline.add(batch([span for result in results for span in run(result)]), 0)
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
