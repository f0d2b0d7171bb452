"""The limit on what waits for the backend."""

import time
from contextlib import closing

import grpc
import pytest

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.forward import enrich, sender, window
from loopwatch_processor.transport.forward import forwarder as forwarder_module
from loopwatch_processor.transport.forward.backlog import BacklogLimit, ForwardBacklog
from loopwatch_processor.transport.journal import Journal, JournalFull
from tests.processor.receive.payloads import LOGS, span, traces
from tests.support.backends import FakeGrpcBackend
from tests.support.serving import eventually

JOURNAL_BYTES = 40_000


@pytest.fixture
def backend():
    with FakeGrpcBackend() as backend:
        yield backend


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(sender, "_LONGEST_DELAY", 0.1)
    monkeypatch.setattr(forwarder_module, "_COMMIT_EVERY", 0)


def numbered(number):
    return Batch(BatchKind.TRACES, traces(span(f"{number:01000}")))


def forwarded(backend):
    return [int(span.name) for span in backend.spans()]


def is_taken(journal, batch):
    try:
        journal.append(batch)
    except JournalFull:
        return False
    return True


def fill(journal, numbers):
    for number in numbers:
        eventually(lambda number=number: is_taken(journal, numbered(number)))


@pytest.mark.parametrize("outage", ["fails", "hangs"])
def test_past_the_limit_the_oldest_are_dropped_and_counted(forwarding, backend, outage, caplog):
    backend.hang() if outage == "hangs" else backend.fail(grpc.StatusCode.UNAVAILABLE)
    journal, forwarder = forwarding(backend, max_bytes=JOURNAL_BYTES)
    journal.append(numbered(0))
    journal.append(Batch(BatchKind.LOGS, LOGS))
    fill(journal, range(1, 200))
    eventually(lambda: journal.end - forwarder.position <= JOURNAL_BYTES // 2)
    backend.recover()
    eventually(lambda: sum(forwarder.items.values()) == 201)

    in_flight, newest = forwarded(backend)[:-18], forwarded(backend)[-18:]
    assert (newest, len(in_flight) <= 1) == (list(range(182, 200)), True)
    assert forwarder.items["traces", "dropped"] == 200 - len(backend.spans())
    assert forwarder.items["logs", "dropped"] == 1
    assert caplog.text.count("the oldest spans are dropped") == 1


def test_within_the_limit_nothing_is_dropped(forwarding, backend):
    backend.fail(grpc.StatusCode.UNAVAILABLE)
    journal, forwarder = forwarding(backend, max_bytes=JOURNAL_BYTES)
    fill(journal, range(18))
    eventually(lambda: forwarder.retries >= 3)
    backend.recover()
    backend.wait_for(18)
    assert forwarded(backend) == list(range(18))


def test_a_burst_loses_nothing_while_the_backend_is_well(forwarding, backend, monkeypatch):
    monkeypatch.setattr(window, "SLOW_SEND", 60)  # on a busy machine, too
    receive = backend._receive
    backend._receive = lambda request: time.sleep(0.005) or receive(request)
    journal, _ = forwarding(backend, BacklogLimit(500), max_bytes=JOURNAL_BYTES)
    fill(journal, range(80))
    backend.wait_for(80)
    assert forwarded(backend) == list(range(80))


@pytest.mark.parametrize("outage", ["fails", "hangs"])
def test_push_back_refuses_at_the_limit_and_loses_nothing(forwarding, backend, outage):
    backend.hang() if outage == "hangs" else backend.fail(grpc.StatusCode.UNAVAILABLE)
    journal, _ = forwarding(backend, BacklogLimit(5000, pushes_back=True))
    fill(journal, range(5))
    with pytest.raises(JournalFull, match="over 5000 bytes wait to be forwarded"):
        journal.append(numbered(5))
    journal.append(numbered(5)._replace(kind=BatchKind.DERIVED_TRACES))  # or judging would stall too
    backend.recover()
    fill(journal, range(6, 20))
    backend.wait_for(20)
    assert forwarded(backend) == list(range(20))


def test_a_slow_judge_holds_back_at_most_half_of_the_limit(forwarding, backend, monkeypatch):
    monkeypatch.setattr(enrich, "_PATIENCE", 60)
    journal, forwarder = forwarding(backend, BacklogLimit(6000))
    forwarder.enricher.note(0, [])  # it has begun, and gets no further
    fill(journal, range(5))
    backend.wait_for(3)
    assert forwarded(backend) == [0, 1, 2]
    forwarder.enricher.note(journal.end, [])
    backend.wait_for(5)


def test_a_limit_that_would_fill_the_journal_is_cut(tmp_path, caplog):
    with closing(Journal(tmp_path, max_bytes=JOURNAL_BYTES)) as journal:
        assert ForwardBacklog(journal, BacklogLimit(JOURNAL_BYTES)).limit == JOURNAL_BYTES // 2
    assert "raise journal_size" in caplog.text
