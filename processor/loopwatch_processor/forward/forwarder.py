"""Reads the journal with a cursor of its own, and sends each batch until the backend has answered for it."""

import logging
import math
import random
import threading
import time
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Final

from google.protobuf.message import DecodeError

from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.forward.backends import Backend, SendStatus, Sent
from loopwatch_processor.forward.backlog import Backlog, BacklogLimit
from loopwatch_processor.forward.enrich import Enricher
from loopwatch_processor.forward.splitting import count_items, halves, well_formed_parts
from loopwatch_processor.forward.withholding import Withholder
from loopwatch_processor.journal import Entry, Journal
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces

log = logging.getLogger(__name__)

_RESULTS: Final = ("delivered", "refused", "dropped")
_TICK: Final = 0.25
_SLOW_SEND: Final = 1.0
_FIRST_DELAY: Final = 0.1
_LONGEST_DELAY: Final = 5.0
_LONGEST_ASKED_DELAY: Final = 60.0
_COMMIT_EVERY: Final = 1.0
_WARN_EVERY: Final = 60.0


class Forwarder:
    def __init__(
        self, journal: Journal, backend: Backend, enricher: Enricher, limit: BacklogLimit | None = None
    ) -> None:
        limit = limit or BacklogLimit()
        self.backend = backend
        self.enricher = enricher
        self.items: Counter[tuple[str, str]] = Counter(dict.fromkeys(product(("traces", "logs"), _RESULTS), 0))
        self.retries = 0
        self._errors = 0
        self._backlog = Backlog(journal, limit)
        self._may_drop = not limit.pushes_back
        self._withholder = Withholder()
        self._counting = threading.Lock()
        self._draining = threading.Event()
        self._abandoned = threading.Event()
        self._warned: dict[str, float] = {}
        self._delay = _FIRST_DELAY
        self._sending_since = math.inf
        self._last_send_was_bad = False

    @property
    def position(self) -> int:
        """Everything in the journal before it is done with."""
        return self._backlog.position

    @property
    def unreadable_batches(self) -> int:
        return self._errors + self._withholder.errors

    def run(self) -> None:
        if self._may_drop:  # on a thread of its own, as a send can hang
            threading.Thread(target=self._keep_within_limit, name="forward-limit", daemon=True).start()
        try:
            self._send_backlog()
        finally:
            self._abandoned.set()
        self._backlog.commit()
        self.backend.close()

    def drain(self) -> None:
        """`run` returns once the journal has been sent."""
        self._draining.set()

    def abandon(self) -> None:
        """`run` returns after the attempt in progress. What is left is sent after the next start."""
        self._abandoned.set()

    def _send_backlog(self) -> None:
        committed = time.monotonic()
        while not self._abandoned.is_set():
            is_last_look = self._draining.is_set()
            if entries := self._backlog.take(timeout=0 if is_last_look else _TICK):
                if not self._forward(entries):
                    return
                self._backlog.finish()
            elif is_last_look:
                return
            if time.monotonic() - committed >= _COMMIT_EVERY:
                self._backlog.commit()
                committed = time.monotonic()

    def _forward(self, entries: list[Entry]) -> bool:
        """False if they have to wait for the next start."""
        kind = BatchKind.LOGS if entries[0].batch.kind is BatchKind.LOGS else BatchKind.TRACES
        requests = [request for entry in entries if (request := self._prepared(entry)) is not None]
        return not requests or self._send(kind, requests)

    def _prepared(self, entry: Entry) -> OpaqueTraces | None:
        batch = entry.batch
        payload = self._withholder.clean(batch)  # first, so that no later step ever holds that content
        try:
            if batch.kind is BatchKind.TRACES:
                return self.enricher.enrich(payload, entry.position if payload is batch.payload else None)
            if batch.kind is BatchKind.DERIVED_TRACES and self.enricher.marks_errors:
                return self.enricher.enrich(payload)
            return OpaqueTraces.FromString(payload)
        except DecodeError as error:
            self._count_unreadable(error)
            return None

    def _send(self, kind: BatchKind, requests: Sequence[OpaqueTraces]) -> bool:
        """As one request: protobuf merges messages that are joined."""
        sent = self._send_until_answered(Batch(kind, b"".join([each.SerializeToString() for each in requests])))
        count = sum(map(count_items, requests))
        if sent is None:
            is_dropped = self._backlog.taken_is_dropped
            if is_dropped:
                self._count_dropped(kind, count)
            return is_dropped
        if sent.status is SendStatus.DELIVERED:
            refused = min(sent.rejected, count)
            self.items[_signal_of(kind), "delivered"] += count - refused
            self._count_refused(kind, refused, count, sent)
            return True
        if len(requests) > 1:  # one must not cost the others
            return all(self._send(kind, [request]) for request in requests)
        return self._salvage(kind, requests[0], sent)

    def _salvage(self, kind: BatchKind, request: OpaqueTraces, sent: Sent) -> bool:
        """Sends again what the backend may still take of a request that it has turned down."""
        count = count_items(request)
        if sent.status is SendStatus.TOO_LARGE and count > 1:
            return all(self._send(kind, [half]) for half in halves(request))
        parts = well_formed_parts(request, kind)
        refused = count - sum(map(count_items, parts)) or count  # all, if no malformed span is to blame
        self._count_refused(kind, refused, count, sent)
        return refused == count or self._send(kind, parts)

    def _send_until_answered(self, batch: Batch) -> Sent | None:
        """None if it was given up: at a stop, or because it has been dropped meanwhile."""
        while (sent := self._attempt(batch)).status is SendStatus.RETRY:
            self.retries += 1
            self._warn("retry", f"cannot forward to {self.backend}, so spans wait in the journal: {sent.message}")
            delay, self._delay = self._delay, min(2 * self._delay, _LONGEST_DELAY)
            pause = min(sent.retry_after or delay * random.uniform(0.8, 1.2), _LONGEST_ASKED_DELAY)
            if self._abandoned.wait(pause) or (self._draining.is_set() and delay >= 1):
                return None
            if self._backlog.taken_is_dropped:
                return None
        self._delay = _FIRST_DELAY
        if self._warned.pop("retry", None) is not None:
            log.info("forwarding to %s works again", self.backend)
        return sent

    def _attempt(self, batch: Batch) -> Sent:
        self._sending_since = time.monotonic()
        sent = self.backend.send(batch)
        self._last_send_was_bad = sent.status is SendStatus.RETRY or self._send_is_slow()
        self._sending_since = math.inf
        return sent

    def _send_is_slow(self) -> bool:
        return time.monotonic() - self._sending_since > _SLOW_SEND

    def _backend_is_at_fault(self) -> bool:
        return self._last_send_was_bad or self._send_is_slow()

    def _keep_within_limit(self) -> None:
        while not self._abandoned.is_set():
            if not self._backend_is_at_fault():
                self._abandoned.wait(_TICK)  # not on the journal, where every request would wake this thread
            elif self._backlog.wait_for_excess(_TICK) and not self._drop_excess():
                self._abandoned.wait(_TICK / 10)

    def _drop_excess(self) -> bool:
        """Only while the backend is at fault. A burst that a healthy one will take is no reason to lose spans."""
        before = self.position
        while self._backend_is_at_fault() and (batch := self._backlog.drop_oldest()):
            try:
                self._count_dropped(batch.kind, count_items(OpaqueTraces.FromString(batch.payload)))
            except DecodeError as error:
                self._count_unreadable(error)
        if self.position == before:
            return False
        self._backlog.commit()
        return True

    def _count_refused(self, kind: BatchKind, refused: int, count: int, sent: Sent) -> None:
        if refused:
            signal = _signal_of(kind)
            self.items[signal, "refused"] += refused
            self._warn(signal, f"{self.backend} refused {refused} of a batch of {count} ({signal}): {sent.message}")

    def _count_dropped(self, kind: BatchKind, count: int) -> None:
        with self._counting:
            self.items[_signal_of(kind), "dropped"] += count
            total = self.items["traces", "dropped"] + self.items["logs", "dropped"]
        self._warn(
            "dropped",
            f"over {self._backlog.limit} bytes wait for {self.backend}, so the oldest spans are dropped ({total} so "
            "far); they are still judged. To keep them, raise forward_backlog or set forward_when_full: push_back",
        )

    def _count_unreadable(self, error: DecodeError) -> None:
        with self._counting:
            self._errors += 1
        log.error("a batch in the journal is not OTLP, and cannot be forwarded: %s", error)

    def _warn(self, topic: str, message: str) -> None:
        now = time.monotonic()
        if topic not in self._warned or now - self._warned[topic] >= _WARN_EVERY:
            self._warned[topic] = now
            log.warning("%s", message)


def _signal_of(kind: BatchKind) -> str:
    return "logs" if kind is BatchKind.LOGS else "traces"
