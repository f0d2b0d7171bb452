"""The forwarder uses the judge's reading where it can, and never depends on it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.transport.forward import enrich
from loopwatch_processor.transport.forward.enrich import Enricher, VerdictCache
from tests.support.serving import eventually
from tests.support.spans import ABSENT, ERROR, GOOD, batch, run
from tests.support.stores import blocked_run


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(enrich, "_PATIENCE", 60)


@pytest.mark.parametrize("marks_errors", [False, True])
def test_the_judges_reading_gives_the_same_bytes(marks_errors, monkeypatch):
    spans = run(ERROR, GOOD, {"result": ABSENT, "shown": ERROR})
    payload = batch(spans[:3]).payload + batch(spans[3:]).payload + batch(blocked_run("x"), scope="loopwatch").payload
    alone = Enricher(Rules(), marks_errors).enrich(payload).SerializeToString()

    enricher, pipeline = Enricher(Rules(), marks_errors), Pipeline(Rules(), NO_HURRY, [])
    pipeline.on_read = enricher.note
    pipeline.add(Batch(BatchKind.TRACES, payload), 0, journal_position=7)
    pipeline.assembler.finish()
    monkeypatch.delattr(Enricher, "_read")

    assert enricher.enrich(payload, 7).SerializeToString() == alone != payload


def test_what_it_read_by_itself_is_kept_no_longer_than_it_helps():
    enricher, ended, abandoned = Enricher(Rules(), False), run(GOOD, GOOD), run(GOOD, GOOD)[:-1]
    enricher.enrich(batch(ended + abandoned).payload)
    assert list(enricher._reader.histories.last) == [abandoned[0].trace_id]

    pipeline, later = Pipeline(Rules(), NO_HURRY, []), batch(run(GOOD))
    pipeline.on_read = enricher.note
    pipeline.add(later, 0, journal_position=7)
    enricher.enrich(later.payload, 7)
    assert not enricher._reader.histories.last


def test_it_waits_for_a_judge_that_is_on_its_way_until_the_last_scope():
    verdicts = VerdictCache()
    verdicts.add(0, [b"earlier"])
    with ThreadPoolExecutor(1) as pool:
        taken = pool.submit(verdicts.take, 5, 2, may_wait=lambda: True)
        eventually(lambda: not verdicts.wants(0))
        verdicts.add(5, [b"a"])
        verdicts.add(5, [b"b"])
        assert taken.result(30) == [b"a", b"b"]


def test_it_goes_on_without_a_judge_that_has_not_begun_or_has_stopped(monkeypatch):
    verdicts = VerdictCache()
    assert verdicts.take(0, 1, may_wait=lambda: True) is None
    verdicts.add(5, [b"half"])
    monkeypatch.setattr(enrich, "_PATIENCE", 0.01)
    assert verdicts.take(5, 2, may_wait=lambda: True) is None
    assert (verdicts.wants(5), verdicts.wants(6)) == (False, True)


def test_it_does_not_wait_for_what_the_judge_has_passed():
    verdicts = VerdictCache()
    verdicts.add(9, [])
    assert verdicts.take(5, 1, may_wait=lambda: True) is None


def test_verdicts_are_bounded_and_those_of_dropped_batches_are_freed(monkeypatch):
    monkeypatch.setattr(enrich, "_MOST_SPANS", 2)
    verdicts = VerdictCache()
    verdicts.add(0, [b""])
    verdicts.add(5, [b""])
    assert not verdicts.wants(9)
    verdicts.add(20, [])
    assert (verdicts.take(9, 1, may_wait=lambda: True), verdicts.wants(20)) == (None, True)
