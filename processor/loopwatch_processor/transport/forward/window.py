"""How many requests may be on their way to the backend at once."""

import math
import threading
import time
from typing import Final

from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.transport.forward.target import Backend, SendStatus, Sent

MOST_AT_ONCE: Final = 16
MOST_BYTES: Final = 32 << 20
QUICK_SEND: Final = 0.05  # seconds
SLOW_SEND: Final = 1.0


class SendWindow:
    """One at first and after a failure, one more for each answer that took a while, and one fewer for a quick one.

    So a distant backend gets many at once, and one that is failing or asks for less gets one. Thread-safe.
    """

    def __init__(self) -> None:
        self.is_failing = False
        self._size = 1
        self._changed = threading.Condition()
        self._sends = self._bytes = 0
        self._attempts: dict[int, float] = {}  # by thread, when each began
        self._last_was_slow = False
        self._full_at = -math.inf

    @property
    def backend_is_at_fault(self) -> bool:
        """Whether it fails, hangs, or cannot keep up with as many at once as it is ever sent."""
        now = time.monotonic()
        oldest = min(self._attempts.copy().values(), default=now)
        return self.is_failing or self._last_was_slow or now - oldest > SLOW_SEND or now - self._full_at < SLOW_SEND

    def wait_for_room(self, timeout: float) -> bool:
        with self._changed:
            if self._size == MOST_AT_ONCE and not self._has_room():
                self._full_at = time.monotonic()
            return self._changed.wait_for(self._has_room, timeout)

    def wait_until_empty(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._sends, timeout)

    def narrow(self) -> None:
        with self._changed:
            self._size = 1

    def enter(self, size: int) -> None:
        with self._changed:
            self._sends, self._bytes = self._sends + 1, self._bytes + size

    def leave(self, size: int) -> None:
        with self._changed:
            self._sends, self._bytes = self._sends - 1, self._bytes - size
            self._changed.notify_all()

    def attempt(self, backend: Backend, batch: Batch) -> Sent:
        began = self._attempts[threading.get_ident()] = time.monotonic()
        sent = backend.send(batch)
        took = time.monotonic() - began
        with self._changed:
            self.is_failing, self._last_was_slow = sent.status is SendStatus.RETRY, took > SLOW_SEND
            size = 1 if self.is_failing else self._size + (1 if took > QUICK_SEND else -1)
            self._size = min(max(size, 1), MOST_AT_ONCE)
            del self._attempts[threading.get_ident()]
        return sent

    def _has_room(self) -> bool:
        return self._sends < self._size and self._bytes < MOST_BYTES
