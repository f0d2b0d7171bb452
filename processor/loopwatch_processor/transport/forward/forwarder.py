"""Reads the journal with a cursor of its own, hands each batch to the sender, and keeps the backlog to its limit."""

import threading
import time
from typing import Final

from google.protobuf.message import DecodeError

from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_processor.transport.forward.backlog import BacklogLimit, ForwardBacklog
from loopwatch_processor.transport.forward.enrich import Enricher
from loopwatch_processor.transport.forward.sender import ForwardCounters, RetryingSender
from loopwatch_processor.transport.forward.splitting import count_items
from loopwatch_processor.transport.forward.target import Backend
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
        self.backend = backend
        self.enricher = enricher
        self._backlog = ForwardBacklog(journal, limit)
        self._may_drop = not limit.pushes_back
        self._withholder = Withholder()
        self._counters = ForwardCounters(backend, self._backlog.limit)
        self._sender = RetryingSender(backend, self._counters, lambda: self._backlog.taken_is_dropped)
        self.items = self._counters.items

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
        try:
            self._send_backlog()
        finally:
            self._sender.abandoned.set()
        self._backlog.commit()
        self.backend.close()

    def drain(self) -> None:
        """`run` returns once the journal has been sent."""
        self._sender.draining.set()

    def abandon(self) -> None:
        """`run` returns after the attempt in progress. What is left is sent after the next start."""
        self._sender.abandoned.set()

    def _send_backlog(self) -> None:
        committed = time.monotonic()
        while not self._sender.abandoned.is_set():
            is_last_look = self._sender.draining.is_set()
            if entries := self._backlog.take(timeout=0 if is_last_look else _TICK):
                if not self._forward(entries):
                    return
                self._backlog.finish()
            elif is_last_look:
                return
            if time.monotonic() - committed >= _COMMIT_EVERY:
                self._backlog.commit()
                committed = time.monotonic()

    def _forward(self, entries: list[JournalEntry]) -> bool:
        """False if they have to wait for the next start."""
        kind = BatchKind.LOGS if entries[0].batch.kind is BatchKind.LOGS else BatchKind.TRACES
        requests = [request for entry in entries if (request := self._prepared(entry)) is not None]
        return not requests or self._sender.send(kind, requests)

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
            if not self._sender.backend_is_at_fault:
                self._sender.abandoned.wait(_TICK)  # not on the journal, where every request would wake this thread
            elif self._backlog.wait_for_excess(_TICK) and not self._drop_excess():
                self._sender.abandoned.wait(_TICK / 10)

    def _drop_excess(self) -> bool:
        """Only while the backend is at fault. A burst that a healthy one will take is no reason to lose spans."""
        before = self.position
        while self._sender.backend_is_at_fault and (batch := self._backlog.drop_oldest()):
            try:
                self._counters.dropped(batch.kind, count_items(OpaqueTraces.FromString(batch.payload)))
            except DecodeError as error:
                self._counters.unreadable(error)
        if self.position == before:
            return False
        self._backlog.commit()
        return True
