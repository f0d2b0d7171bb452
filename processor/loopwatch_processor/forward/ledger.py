"""Counts what became of each forwarded span, and warns of losses without flooding the log."""

import logging
import threading
import time
from collections import Counter
from itertools import product
from typing import Final

from loopwatch_processor.batch import BatchKind

log = logging.getLogger(__name__)

_RESULTS: Final = ("delivered", "refused", "dropped")
_WARN_EVERY: Final = 60.0


class ForwardCounters:
    """Thread-safe."""

    def __init__(self, backend: object, backlog_limit: int) -> None:
        self.items: Counter[tuple[str, str]] = Counter(dict.fromkeys(product(("traces", "logs"), _RESULTS), 0))
        self.retries = 0
        self.unreadable_batches = 0
        self._backend = backend
        self._backlog_limit = backlog_limit
        self._lock = threading.Lock()
        self._warned: dict[str, float] = {}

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
        if self._warned.pop("retry", None) is not None:
            log.info("forwarding to %s works again", self._backend)

    def _add(self, kind: BatchKind, result: str, count: int) -> None:
        with self._lock:
            self.items[_signal_of(kind), result] += count

    def _warn(self, topic: str, message: str) -> None:
        now = time.monotonic()
        with self._lock:
            if topic in self._warned and now - self._warned[topic] < _WARN_EVERY:
                return
            self._warned[topic] = now
        log.warning("%s", message)


def _signal_of(kind: BatchKind) -> str:
    return "logs" if kind is BatchKind.LOGS else "traces"
