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
from loopwatch_processor.transport.forward.window import SendWindow
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces

log = logging.getLogger(__name__)

_RESULTS: Final = ("delivered", "refused", "dropped")


class ForwardCounters:
    """The forwarder's counts, and the warnings that go with them. Thread-safe."""

    def __init__(self, backend: object, backlog_limit: int) -> None:
        self.items: Counter[tuple[str, str]] = Counter(dict.fromkeys(product(("traces", "logs"), _RESULTS), 0))
        self.items["logs", "skipped"] = 0
        self.retries = 0
        self.unreadable_batches = 0
        self.backend = backend
        self._backlog_limit = backlog_limit
        self._lock = threading.Lock()
        self._warnings = WarningLimiter(60)

    def delivered(self, kind: BatchKind, count: int) -> None:
        self._add(kind, "delivered", count)

    def refused(self, kind: BatchKind, count: int, out_of: int, why: str) -> None:
        if count:
            self._add(kind, "refused", count)
            signal = _signal_of(kind)
            self._warn(signal, f"{self.backend} refused {count} of a batch of {out_of} ({signal}): {why}")

    def dropped(self, kind: BatchKind, count: int) -> None:
        self._add(kind, "dropped", count)
        total = self.items["traces", "dropped"] + self.items["logs", "dropped"]
        self._warn(
            "dropped",
            f"over {self._backlog_limit} bytes wait for {self.backend}, so the oldest spans are dropped ({total} so "
            "far); they are still judged. To keep them, raise forward_backlog or set forward_when_full: push_back",
        )

    def skipped(self, count: int) -> None:
        self._add(BatchKind.LOGS, "skipped", count)

    def unreadable(self, error: Exception) -> None:
        with self._lock:
            self.unreadable_batches += 1
        log.error("a batch in the journal is not OTLP, and cannot be forwarded: %s", error)

    def retrying(self, why: str) -> None:
        with self._lock:
            self.retries += 1
        self._warn("retry", f"cannot forward to {self.backend}, so spans wait in the journal: {why}")

    def answered(self) -> None:
        if self._warnings.reset("retry"):
            log.info("forwarding to %s works again", self.backend)

    def _add(self, kind: BatchKind, result: str, count: int) -> None:
        with self._lock:
            self.items[_signal_of(kind), result] += count

    def _warn(self, topic: str, message: str) -> None:
        if self._warnings.allows(topic, now=time.monotonic()):
            log.warning("%s", message)


def _signal_of(kind: BatchKind) -> str:
    return "logs" if kind is BatchKind.LOGS else "traces"


_FIRST_DELAY: Final = 0.1
_LONGEST_DELAY: Final = 5.0
_LONGEST_ASKED_DELAY: Final = 60.0
_LONGEST_DELAY_WHILE_DRAINING: Final = 1.0
_ASK_ABOUT_LOGS_EVERY: Final = 600.0


class RetryingSender:
    """Sends requests to a backend, with retries. Thread-safe."""

    def __init__(self, backend: Backend, counters: ForwardCounters) -> None:
        self.backend = backend
        self.draining = threading.Event()  # it makes only a few quick retries
        self.abandoned = threading.Event()  # it makes none
        self.window = SendWindow()
        self._counters = counters
        self._retrying = threading.Lock()  # one request finds out for all whether the backend is back
        self._delays = backoff(_FIRST_DELAY, _LONGEST_DELAY)
        self._no_logs_until = -math.inf

    def use_backend(self, backend: Backend) -> None:
        """Nothing is known of it yet: not its protocol, nor whether it takes logs."""
        self.window.narrow()
        old, self.backend = self.backend, backend
        self._counters.backend, self._no_logs_until = backend, -math.inf
        old.close()

    def send(self, kind: BatchKind, requests: Sequence[OpaqueTraces], is_dropped: Callable[[], bool]) -> bool:
        """False if they have to wait for the next start. They go as one: protobuf merges messages that are joined.

        `is_dropped` says whether they have lost their place in the journal.
        """
        count = sum(map(count_items, requests))
        if kind is BatchKind.LOGS and time.monotonic() < self._no_logs_until:
            self._counters.skipped(count)
            return True
        batch = Batch(kind, b"".join([each.SerializeToString() for each in requests]))
        sent = self._send_until_answered(batch, is_dropped)
        if sent is None:
            if is_lost := is_dropped():
                self._counters.dropped(kind, count)
            return is_lost
        if sent.status is SendStatus.UNWANTED:
            if self._no_logs_until == -math.inf:
                log.info("%s takes no logs, so only spans are forwarded: %s", self.backend, sent.message)
            self._no_logs_until = time.monotonic() + _ASK_ABOUT_LOGS_EVERY
            self._counters.skipped(count)
            return True
        if sent.status is SendStatus.DELIVERED:
            refused = min(sent.rejected, count)
            self._counters.delivered(kind, count - refused)
            self._counters.refused(kind, refused, count, sent.message)
            return True
        if len(requests) > 1:  # one must not cost the others
            return all(self.send(kind, [request], is_dropped) for request in requests)
        return self._salvage(kind, requests[0], sent, is_dropped)

    def _salvage(self, kind: BatchKind, request: OpaqueTraces, sent: Sent, is_dropped: Callable[[], bool]) -> bool:
        """Sends again what the backend may still take of a request that it has turned down."""
        count = count_items(request)
        if sent.status is SendStatus.TOO_LARGE and count > 1:
            return all(self.send(kind, [half], is_dropped) for half in halves(request))
        parts = well_formed_parts(request, kind)
        refused = count - sum(map(count_items, parts)) or count  # all, if no malformed span is to blame
        self._counters.refused(kind, refused, count, sent.message)
        return refused == count or self.send(kind, parts, is_dropped)

    def _send_until_answered(self, batch: Batch, is_dropped: Callable[[], bool]) -> Sent | None:
        """None if it was given up: at a stop, or because it has been dropped meanwhile."""
        if (sent := self.window.attempt(self.backend, batch)).status is SendStatus.RETRY:
            self._counters.retrying(sent.message)
            is_first_in_line = not self._retrying.locked()
            with self._retrying:
                if not is_first_in_line and is_dropped():  # or their pauses would add up, with nobody trying
                    return None
                while sent.status is SendStatus.RETRY:
                    if (is_first_in_line or self.window.is_failing) and not self._pause(sent, is_dropped):
                        return None
                    is_first_in_line = True
                    if (sent := self.window.attempt(self.backend, batch)).status is SendStatus.RETRY:
                        self._counters.retrying(sent.message)
        self._delays = backoff(_FIRST_DELAY, _LONGEST_DELAY)
        self._counters.answered()
        return sent

    def _pause(self, sent: Sent, is_dropped: Callable[[], bool]) -> bool:
        """Whether to try again after it."""
        delay = next(self._delays)
        pause = min(sent.retry_after or delay * random.uniform(0.8, 1.2), _LONGEST_ASKED_DELAY)
        if self.abandoned.wait(pause) or is_dropped():
            return False
        return not (self.draining.is_set() and delay >= _LONGEST_DELAY_WHILE_DRAINING)
