"""Reads the journal with a cursor of its own, hands each batch to the sender, and keeps the backlog to its limit."""

import threading
import time
from queue import SimpleQueue
from typing import Final

from google.protobuf.message import DecodeError

from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_processor.transport.forward.backlog import BacklogLimit, ForwardBacklog, Taken
from loopwatch_processor.transport.forward.enrich import Enricher
from loopwatch_processor.transport.forward.sender import ForwardCounters, RetryingSender
from loopwatch_processor.transport.forward.splitting import count_items
from loopwatch_processor.transport.forward.target import Backend
from loopwatch_processor.transport.forward.window import MOST_AT_ONCE
from loopwatch_processor.transport.forward.withholding import Withholder
from loopwatch_processor.transport.journal import Journal, JournalEntry
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces

_TICK: Final = 0.25
_COMMIT_EVERY: Final = 1.0


class Forwarder:
    """The consumer of the journal that sends its batches to a trace backend."""

    def __init__(
        self, journal: Journal, backend: Backend, enricher: Enricher, limit: BacklogLimit | None = None
    ) -> None:
        limit = limit or BacklogLimit()
        self.enricher = enricher
        self._backlog = ForwardBacklog(journal, limit)
        self._may_drop = not limit.pushes_back
        self._withholder = Withholder()
        self._counters = ForwardCounters(backend, self._backlog.limit)
        self._sender = RetryingSender(backend, self._counters)
        self._prepared_requests: SimpleQueue[tuple[Taken, list[OpaqueTraces]] | None] = SimpleQueue()
        self._fault: Exception | None = None
        self.items = self._counters.items

    @property
    def backend(self) -> Backend:
        return self._sender.backend

    @property
    def position(self) -> int:
        """Everything in the journal before it is done with."""
        return self._backlog.position

    @property
    def retries(self) -> int:
        return self._counters.retries

    @property
    def unreadable_batches(self) -> int:
        return self._counters.unreadable_batches + self._withholder.errors

    def run(self) -> None:
        if self._may_drop:  # on a thread of its own, as a send can hang
            threading.Thread(target=self._keep_within_limit, name="forward-limit", daemon=True).start()
        for _ in range(MOST_AT_ONCE):  # not an executor, whose threads would keep the process from ending
            threading.Thread(target=self._send_prepared, name="forward-send", daemon=True).start()
        try:
            self._send_backlog()
        finally:
            self._sender.abandoned.set()
            for _ in range(MOST_AT_ONCE):
                self._prepared_requests.put(None)
        self._backlog.commit()
        self.backend.close()
        if self._fault is not None:
            raise self._fault

    def use_backend(self, backend: Backend) -> None:
        """For any thread. Attempts in progress may fail, and are then made again."""
        self._sender.use_backend(backend)

    def drain(self) -> None:
        """`run` returns once the journal has been sent."""
        self._sender.draining.set()

    def abandon(self) -> None:
        """`run` returns after the attempts in progress. What is left is sent after the next start."""
        self._sender.abandoned.set()

    def _send_backlog(self) -> None:
        committed, window, abandoned = time.monotonic(), self._sender.window, self._sender.abandoned
        while not abandoned.is_set():
            if window.wait_for_room(_TICK) and not abandoned.is_set():
                is_last_look = self._sender.draining.is_set()
                if taken := self._backlog.take(timeout=0 if is_last_look else _TICK):
                    requests = [request for entry in taken.entries if (request := self._prepared(entry)) is not None]
                    window.enter(taken.size)
                    self._prepared_requests.put((taken, requests))
                elif is_last_look:
                    break
            if time.monotonic() - committed >= _COMMIT_EVERY:
                self._backlog.commit()
                committed = time.monotonic()
        while not window.wait_until_empty(_TICK):
            self._backlog.commit()  # the process may not wait for a send that hangs

    def _send_prepared(self) -> None:
        while (work := self._prepared_requests.get()) is not None:
            self._send(*work)
            del work  # or an idle thread would keep its last request

    def _send(self, taken: Taken, requests: list[OpaqueTraces]) -> None:
        kind = BatchKind.LOGS if taken.entries[0].batch.kind is BatchKind.LOGS else BatchKind.TRACES
        try:
            if not requests or self._sender.send(kind, requests, lambda: taken.is_dropped):
                self._backlog.finish(taken)
            else:
                self.abandon()
        except Exception as error:
            self._fault = error  # `run` raises it
            self.abandon()
        finally:
            self._sender.window.leave(taken.size)

    def _prepared(self, entry: JournalEntry) -> OpaqueTraces | None:
        batch, enricher = entry.batch, self.enricher
        payload = self._withholder.clean(batch)  # first, so that no later step ever holds that content
        try:
            if batch.kind is BatchKind.LOGS or (batch.kind is BatchKind.DERIVED_TRACES and not enricher.marks_errors):
                return OpaqueTraces.FromString(payload)
            if batch.kind is BatchKind.TRACES and payload is batch.payload:  # the judge reads the same bytes
                # A slow judge must not bring spans near the limit, where one slow send would have them dropped.
                return enricher.enrich(payload, entry.position, may_wait=self._backlog.is_short)
            return enricher.enrich(payload)
        except DecodeError as error:
            self._counters.unreadable(error)
            return None

    def _keep_within_limit(self) -> None:
        while not self._sender.abandoned.is_set():
            if not self._sender.window.backend_is_at_fault:
                self._sender.abandoned.wait(_TICK)  # not on the journal, where every request would wake this thread
            elif self._backlog.wait_for_excess(_TICK) and not self._drop_excess():
                self._sender.abandoned.wait(_TICK / 10)

    def _drop_excess(self) -> bool:
        """Only while the backend is at fault. A burst that a healthy one will take is no reason to lose spans."""
        before = self.position
        while self._sender.window.backend_is_at_fault and (batch := self._backlog.drop_oldest()):
            try:
                self._counters.dropped(batch.kind, count_items(OpaqueTraces.FromString(batch.payload)))
            except DecodeError as error:
                self._counters.unreadable(error)
        if self.position == before:
            return False
        self._backlog.commit()
        return True
