"""Sends a request until the backend has answered for each of its spans."""

import math
import random
import threading
import time
from collections.abc import Callable, Sequence
from typing import Final

from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.forward.ledger import ForwardCounters
from loopwatch_processor.forward.sending import Backend, SendStatus, Sent
from loopwatch_processor.forward.splitting import count_items, halves, well_formed_parts
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces

_SLOW_SEND: Final = 1.0
_FIRST_DELAY: Final = 0.1
_LONGEST_DELAY: Final = 5.0
_LONGEST_ASKED_DELAY: Final = 60.0
_LONGEST_DELAY_WHILE_DRAINING: Final = 1.0


class RetryingSender:
    """`is_dropped` says whether what is being sent has lost its place in the journal."""

    def __init__(self, backend: Backend, ledger: ForwardCounters, is_dropped: Callable[[], bool]) -> None:
        self.draining = threading.Event()  # it makes only a few quick retries
        self.abandoned = threading.Event()  # it makes none
        self._backend = backend
        self._ledger = ledger
        self._is_dropped = is_dropped
        self._delay = _FIRST_DELAY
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
                self._ledger.dropped(kind, count)
            return is_dropped
        if sent.status is SendStatus.DELIVERED:
            refused = min(sent.rejected, count)
            self._ledger.delivered(kind, count - refused)
            self._ledger.refused(kind, refused, count, sent.message)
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
        self._ledger.refused(kind, refused, count, sent.message)
        return refused == count or self.send(kind, parts)

    def _send_until_answered(self, batch: Batch) -> Sent | None:
        """None if it was given up: at a stop, or because it has been dropped meanwhile."""
        while (sent := self._attempt(batch)).status is SendStatus.RETRY:
            self._ledger.retrying(sent.message)
            delay, self._delay = self._delay, min(2 * self._delay, _LONGEST_DELAY)
            pause = min(sent.retry_after or delay * random.uniform(0.8, 1.2), _LONGEST_ASKED_DELAY)
            if self.abandoned.wait(pause) or self._is_dropped():
                return None
            if self.draining.is_set() and delay >= _LONGEST_DELAY_WHILE_DRAINING:
                return None
        self._delay = _FIRST_DELAY
        self._ledger.answered()
        return sent

    def _attempt(self, batch: Batch) -> Sent:
        began = self._sending_since = time.monotonic()
        sent = self._backend.send(batch)
        self._last_send_was_bad = sent.status is SendStatus.RETRY or time.monotonic() - began > _SLOW_SEND
        self._sending_since = math.inf
        return sent
