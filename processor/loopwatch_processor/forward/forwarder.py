"""Reads the journal with a cursor of its own, and sends each batch until the backend has answered for it."""

import logging
import random
import threading
import time
from collections import Counter
from typing import Final

from google.protobuf.message import DecodeError

from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.forward.backends import Backend, SendStatus, Sent
from loopwatch_processor.forward.enrich import Enricher
from loopwatch_processor.forward.splitting import count_items, halves
from loopwatch_processor.journal import Journal
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces

log = logging.getLogger(__name__)

CURSOR: Final = "forward"
_FIRST_DELAY: Final = 0.1
_LONGEST_DELAY: Final = 5.0
_LONGEST_ASKED_DELAY: Final = 60.0
_COMMIT_EVERY: Final = 1.0
_WARN_EVERY: Final = 60.0


class Forwarder:
    def __init__(self, journal: Journal, backend: Backend, enricher: Enricher) -> None:
        self.backend = backend
        self.enricher = enricher
        self.items: Counter[tuple[str, str]] = Counter(
            {(signal, result): 0 for signal in ("traces", "logs") for result in ("delivered", "refused")}
        )
        self.retries = 0
        self.unreadable_batches = 0
        self.position = journal.cursor(CURSOR)  # everything before it is done with
        self._journal = journal
        self._draining = threading.Event()
        self._abandoned = threading.Event()
        self._warned: dict[str, float] = {}

    def run(self) -> None:
        reader = self._journal.reader(self.position)
        committed = time.monotonic()
        while not self._abandoned.is_set():
            is_last_look = self._draining.is_set()
            entry = reader.next(timeout=0 if is_last_look else 0.25)
            if entry is not None and not self._forward(entry.batch):
                break
            self.position = reader.position
            if entry is None and is_last_look:
                break
            if time.monotonic() - committed >= _COMMIT_EVERY:
                self._journal.commit(CURSOR, self.position)
                committed = time.monotonic()
        self._journal.commit(CURSOR, self.position)
        self.backend.close()

    def drain(self) -> None:
        """`run` returns once the journal has been sent."""
        self._draining.set()

    def abandon(self) -> None:
        """`run` returns after the attempt in progress. What is left is sent after the next start."""
        self._abandoned.set()

    def _forward(self, batch: Batch) -> bool:
        try:
            is_received = batch.kind is BatchKind.TRACES
            request = self.enricher.enrich(batch.payload) if is_received else OpaqueTraces.FromString(batch.payload)
        except DecodeError as error:
            self.unreadable_batches += 1
            log.error("a batch in the journal is not OTLP, and cannot be forwarded: %s", error)
            return True
        return self._send(BatchKind.LOGS if batch.kind is BatchKind.LOGS else BatchKind.TRACES, request)

    def _send(self, kind: BatchKind, request: OpaqueTraces) -> bool:
        sent = self._send_until_answered(Batch(kind, request.SerializeToString()))
        if sent is None:
            return False
        count = count_items(request)
        if sent.status is SendStatus.TOO_LARGE and count > 1:
            return all(self._send(kind, half) for half in halves(request))
        signal = "logs" if kind is BatchKind.LOGS else "traces"
        refused = min(sent.rejected, count) if sent.status is SendStatus.DELIVERED else count
        self.items[signal, "delivered"] += count - refused
        self.items[signal, "refused"] += refused
        if refused:
            self._warn(signal, f"{self.backend} refused {refused} of a batch of {count} ({signal}): {sent.message}")
        return True

    def _send_until_answered(self, batch: Batch) -> Sent | None:
        delay = _FIRST_DELAY
        while (sent := self.backend.send(batch)).status is SendStatus.RETRY:
            self.retries += 1
            self._warn("retry", f"cannot forward to {self.backend}, so spans wait in the journal: {sent.message}")
            pause = min(sent.retry_after or delay * random.uniform(0.8, 1.2), _LONGEST_ASKED_DELAY)
            if self._abandoned.wait(pause) or (self._draining.is_set() and delay >= 1):
                return None
            delay = min(2 * delay, _LONGEST_DELAY)
        if delay > _FIRST_DELAY and self._warned.pop("retry", None) is not None:
            log.info("forwarding to %s works again", self.backend)
        return sent

    def _warn(self, topic: str, message: str) -> None:
        now = time.monotonic()
        if topic not in self._warned or now - self._warned[topic] >= _WARN_EVERY:
            self._warned[topic] = now
            log.warning("%s", message)
