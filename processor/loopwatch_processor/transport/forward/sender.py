"""Sends a request until the backend has answered for each of its spans."""

import logging
import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from typing import Final

from loopwatch_core.bounded import WarningLimiter, backoff
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.forward.splitting import count_items, halves, well_formed_parts
from loopwatch_processor.transport.forward.target import Backend, SendStatus, Sent
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces

log = logging.getLogger(__name__)

_RESULTS: Final = ("delivered", "refused", "dropped")


class ForwardCounters:
    """The forwarder's counts, and the warnings that go with them. Thread-safe."""

    def __init__(self, backend: object, backlog_limit: int) -> None:
        self.items: Counter[tuple[str, str]] = Counter(dict.fromkeys(product(("traces", "logs"), _RESULTS), 0))
        self.retries = 0
        self.unreadable_batches = 0
        self._backend = backend
        self._backlog_limit = backlog_limit
        self._lock = threading.Lock()
        self._warnings = WarningLimiter(60)

    def delivered(self, kind: BatchKind, count: int) -> None:
        self._add(kind, "delivered", count)

    def refused(self, kind: BatchKind, count: int, out_of: int, why: str) -> None:
        if count:
            self._add(kind, "refused", count)
            signal = _signal_of(kind)
            self._warn(signal, f"{self._backend} refused {count} of a batch of {out_of} ({signal}): {why}")

    def dropped(self, kind: BatchKind, count: int) -> None:
        self._add(kind, "dropped", count)
        total = self.items["traces", "dropped"] + self.items["logs", "dropped"]
        self._warn(
            "dropped",
            f"over {self._backlog_limit} bytes wait for {self._backend}, so the oldest spans are dropped ({total} so "
            "far); they are still judged. To keep them, raise forward_backlog or set forward_when_full: push_back",
        )

    def unreadable(self, error: Exception) -> None:
        with self._lock:
            self.unreadable_batches += 1
        log.error("a batch in the journal is not OTLP, and cannot be forwarded: %s", error)

    def retrying(self, why: str) -> None:
        with self._lock:
            self.retries += 1
        self._warn("retry", f"cannot forward to {self._backend}, so spans wait in the journal: {why}")

    def answered(self) -> None:
        if self._warnings.reset("retry"):
            log.info("forwarding to %s works again", self._backend)

    def _add(self, kind: BatchKind, result: str, count: int) -> None:
        with self._lock:
            self.items[_signal_of(kind), result] += count

    def _warn(self, topic: str, message: str) -> None:
        if self._warnings.allows(topic, now=time.monotonic()):
            log.warning("%s", message)


def _signal_of(kind: BatchKind) -> str:
    return "logs" if kind is BatchKind.LOGS else "traces"


_SLOW_SEND: Final = 1.0
_FIRST_DELAY: Final = 0.1
_LONGEST_DELAY: Final = 5.0
_LONGEST_ASKED_DELAY: Final = 60.0
_LONGEST_DELAY_WHILE_DRAINING: Final = 1.0


class RetryingSender:
    """Sends requests to a backend, with retries.

    `is_dropped` says whether what is being sent has lost its place in the journal.
    """

    def __init__(self, backend: Backend, counters: ForwardCounters, is_dropped: Callable[[], bool]) -> None:
        self.draining = threading.Event()  # it makes only a few quick retries
        self.abandoned = threading.Event()  # it makes none
        self._backend = backend
        self._counters = counters
        self._is_dropped = is_dropped
        self._delays = backoff(_FIRST_DELAY, _LONGEST_DELAY)
        self._sending_since = math.inf
        self._last_send_was_bad = False

    @property
    def backend_is_at_fault(self) -> bool:
        return self._last_send_was_bad or time.monotonic() - self._sending_since > _SLOW_SEND

    def send(self, kind: BatchKind, requests: Sequence[OpaqueTraces]) -> bool:
        """False if they have to wait for the next start. They go as one: protobuf merges messages that are joined."""
        sent = self._send_until_answered(Batch(kind, b"".join([each.SerializeToString() for each in requests])))
        count = sum(map(count_items, requests))
        if sent is None:
            if is_dropped := self._is_dropped():
                self._counters.dropped(kind, count)
            return is_dropped
        if sent.status is SendStatus.DELIVERED:
            refused = min(sent.rejected, count)
            self._counters.delivered(kind, count - refused)
            self._counters.refused(kind, refused, count, sent.message)
            return True
        if len(requests) > 1:  # one must not cost the others
            return all(self.send(kind, [request]) for request in requests)
        return self._salvage(kind, requests[0], sent)

    def _salvage(self, kind: BatchKind, request: OpaqueTraces, sent: Sent) -> bool:
        """Sends again what the backend may still take of a request that it has turned down."""
        count = count_items(request)
        if sent.status is SendStatus.TOO_LARGE and count > 1:
            return all(self.send(kind, [half]) for half in halves(request))
        parts = well_formed_parts(request, kind)
        refused = count - sum(map(count_items, parts)) or count  # all, if no malformed span is to blame
        self._counters.refused(kind, refused, count, sent.message)
        return refused == count or self.send(kind, parts)

    def _send_until_answered(self, batch: Batch) -> Sent | None:
        """None if it was given up: at a stop, or because it has been dropped meanwhile."""
        while (sent := self._attempt(batch)).status is SendStatus.RETRY:
            self._counters.retrying(sent.message)
            delay = next(self._delays)
            pause = min(sent.retry_after or delay * random.uniform(0.8, 1.2), _LONGEST_ASKED_DELAY)
            if self.abandoned.wait(pause) or self._is_dropped():
                return None
            if self.draining.is_set() and delay >= _LONGEST_DELAY_WHILE_DRAINING:
                return None
        self._delays = backoff(_FIRST_DELAY, _LONGEST_DELAY)
        self._counters.answered()
        return sent

    def _attempt(self, batch: Batch) -> Sent:
        began = self._sending_since = time.monotonic()
        sent = self._backend.send(batch)
        self._last_send_was_bad = sent.status is SendStatus.RETRY or time.monotonic() - began > _SLOW_SEND
        self._sending_since = math.inf
        return sent
