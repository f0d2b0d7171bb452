"""One service floods the processor, and another is quiet."""

import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve.child import Scrape
from loopwatch_processor.serve.processor import Processor
from loopwatch_processor.serve.read_ahead import ReadAhead
from loopwatch_processor.transport.journal import Journal, JournalFull
from loopwatch_processor.transport.receive import shares
from tests.processor.limits.extremes import post
from tests.processor.replicas.test_stopping_and_starting import ANY_PORTS, get
from tests.support.serving import eventually
from tests.support.spans import GOOD, batch, run

NOISY = batch(run(*[GOOD] * 20), service="noisy")
QUIET = batch(run(GOOD), service="quiet")


@pytest.fixture(autouse=True)
def _small_floods(monkeypatch):
    monkeypatch.setattr(shares, "COUNTED_FROM", 0)


@pytest.fixture
def entrance(tmp_path):
    with closing(Journal(tmp_path, max_bytes=50 * len(NOISY.payload))) as journal:
        journal.cursor("judge")
        made = SimpleNamespace(journal=journal, judged=0, quiet=[])
        made.append = shares.ServiceShares(journal, lambda: made.judged, made.quiet.append).append
        yield made


def test_only_the_service_that_causes_the_lag_is_pushed_back_until_its_spans_are_judged(entrance, caplog):
    for _ in range(10):
        entrance.append(NOISY)
    entrance.journal.refuse_when(lambda: "judging is behind", spares_light=True)
    with pytest.raises(JournalFull):
        entrance.append(NOISY)
    entrance.append(QUIET)
    entrance.append(batch(run(*[GOOD] * 20), service="other"))
    assert "the service 'noisy' is told to wait, as judging is behind" in caplog.text
    entrance.judged = 10 * (len(NOISY.payload) + 33)
    with pytest.raises(JournalFull):
        entrance.append(batch(run(*[GOOD] * 20), service="other"))


def test_a_flood_leaves_room_in_the_journal(entrance):
    with pytest.raises(JournalFull, match="at its limit"):
        eventually(lambda: entrance.append(NOISY))
    for _ in range(2 * len(NOISY.payload) // len(QUIET.payload)):
        entrance.append(QUIET)


def test_of_a_request_that_mixes_services_the_quiet_part_is_read_ahead(entrance):
    entrance.append(NOISY)
    entrance.append(Batch(BatchKind.TRACES, NOISY.payload + QUIET.payload))
    assert [each.payload for each in entrance.quiet] == [QUIET.payload]


@pytest.mark.parametrize("judged", [0, 100])
def test_the_breakers_see_each_span_once_whoever_comes_to_it_first(judged):
    seen = []
    ahead = ReadAhead(
        Rules(), lambda _trace, records, _at: seen.extend(each.span_id for each in records), lambda: judged
    )
    pipeline = Pipeline(Rules(), NO_HURRY, [])
    pipeline.on_arrival = ahead.on_arrival
    for _ in range(2):
        ahead._show(shares.QuietSpans(QUIET.payload, 100, 200), 0)
    assert len(seen) == (0 if judged else 4)
    pipeline.add(QUIET, 0)
    assert len(seen) == len(set(seen)) == 4


def test_a_quiet_services_breaker_opens_while_the_judge_is_still_at_the_flood(tmp_path, monkeypatch):
    released, add = threading.Event(), Pipeline.add
    monkeypatch.setattr(Pipeline, "add", lambda *arguments: released.wait(120) and add(*arguments))
    processor = Processor(Settings(**ANY_PORTS, data=str(tmp_path), warmup=0))
    processor.start()

    def total(name, **labels):
        return Scrape(get(processor, "/metrics").data.decode()).total(name, **labels)

    try:
        failures = [batch(ending_now(run('{"error": "timeout"}')), service="quiet") for _ in range(5)]
        assert {post(processor.http.address, each.payload).status for each in [NOISY] * 10 + failures} == {200}
        eventually(lambda: total("loopwatch_breaker_state", service_name="quiet", state="open"))
        assert total("loopwatch_processor_spans_total") == 0
    finally:
        released.set()
        processor.stop()


def ending_now(spans):
    shift = time.time_ns() - max(span.end_time_unix_nano for span in spans)
    for span in spans:
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
    return spans
