"""Backends that are slow, limit their rate, or take no logs."""

import threading
import time

import grpc
import pytest

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.forward import window
from loopwatch_processor.transport.forward.backlog import BacklogLimit
from tests.processor.forward.test_backlog import fill, forwarded, numbered
from tests.processor.receive.payloads import LOGS, span, traces
from tests.support.backends import FakeGrpcBackend, FakeHttpBackend
from tests.support.serving import eventually

ONE_TO_A_REQUEST = BacklogLimit(50_000)


class HoldingBackend(FakeHttpBackend):
    """It answers the requests for the numbers in `held` only once it is released."""

    def __init__(self, held):
        super().__init__()
        self.held, self.holding, self.released = held, [], threading.Event()

    def _receive(self, request):
        if any(numbered(number).payload == request.payload for number in self.held):
            self.holding.append(request)
            self.released.wait(120)
        return super()._receive(request)


def test_a_distant_backend_gets_many_at_once_and_the_cursor_waits_for_the_oldest(forwarding, monkeypatch):
    monkeypatch.setattr(window, "QUICK_SEND", 0)
    with HoldingBackend(range(20, 28)) as backend:
        journal, forwarder = forwarding(backend, ONE_TO_A_REQUEST, waiting=map(numbered, range(40)))
        eventually(lambda: len(backend.holding) == 8 and forwarder.items.total() == 32)
        eventually(lambda: forwarder.position == journal.end // 2)
        backend.released.set()
        eventually(lambda: forwarder.position == journal.end)
    assert sorted(forwarded(backend)) == list(range(40))


def test_one_that_cannot_keep_up_even_so_loses_the_oldest_and_does_not_fill_the_journal(forwarding, monkeypatch):
    for name, value in {"QUICK_SEND": 0, "SLOW_SEND": 60, "MOST_AT_ONCE": 2}.items():
        monkeypatch.setattr(window, name, value)
    with HoldingBackend(range(5, 200)) as backend:
        journal, forwarder = forwarding(backend, max_bytes=40_000)
        fill(journal, range(5))
        backend.wait_for(5)
        fill(journal, range(5, 100))
        backend.released.set()
        eventually(lambda: forwarder.items.total() == 100)
    assert forwarder.items["traces", "dropped"] == 100 - len(backend.spans()) > 0


def test_requests_that_fail_together_are_all_sent_again(forwarding, monkeypatch):
    monkeypatch.setattr(window, "QUICK_SEND", 0)
    with HoldingBackend(range(20, 28)) as backend:
        _, forwarder = forwarding(backend, ONE_TO_A_REQUEST, waiting=map(numbered, range(28)))
        eventually(lambda: len(backend.holding) == 8 and forwarder.items.total() == 20)
        backend.fail(429, times=9)
        backend.released.set()
        eventually(lambda: forwarder.items["traces", "delivered"] == 28)
    assert (sorted(forwarded(backend)), forwarder.retries) == (list(range(28)), 9)


def test_a_rate_limit_is_waited_out_and_the_batch_stays_whole(forwarding):
    batch = Batch(BatchKind.TRACES, traces(*map(span, "abcdefgh")))
    with FakeGrpcBackend() as backend:
        backend.fail(grpc.StatusCode.RESOURCE_EXHAUSTED, "RATE_LIMITED: ingestion rate limit exceeded", times=2)
        began = time.monotonic()
        _, forwarder = forwarding(backend, waiting=[batch])
        eventually(lambda: forwarder.items["traces", "delivered"] == 8)
    assert [each.payload for each in backend.attempts] == [batch.payload] * 3
    assert time.monotonic() - began > 0.2


@pytest.mark.parametrize(("kind", "code"), [(FakeGrpcBackend, grpc.StatusCode.UNIMPLEMENTED), (FakeHttpBackend, 404)])
def test_a_backend_that_takes_no_logs_is_sent_no_more(forwarding, kind, code):
    logs = Batch(BatchKind.LOGS, LOGS)
    with kind() as backend:
        backend.fail(code, times=1)
        _, forwarder = forwarding(backend, waiting=[logs, numbered(0), logs, numbered(1)])
        eventually(lambda: forwarder.items.total() == 4)
    assert [each.signal for each in backend.attempts] == ["logs", "traces", "traces"]
    assert +forwarder.items == {("logs", "skipped"): 2, ("traces", "delivered"): 2}
