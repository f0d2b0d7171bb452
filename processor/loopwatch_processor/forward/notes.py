"""What the judge has worked out for the forwarder, so that a span is read once."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Final

_MOST_SPANS: Final = 50_000
_PATIENCE: Final = 1.0
_ASK_EVERY: Final = 0.1


class VerdictCache:
    """The bytes to append to each span, by its batch's position in the journal.

    They only save work. Without them the forwarder reads the batch itself, so it goes on while the judge is held up.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._additions: OrderedDict[int, list[bytes]] = OrderedDict()
        self._spans = 0
        self._wanted_from = 0
        self._judge_position = 0
        self._judge_seen_at = -math.inf

    def wants(self, position: int) -> bool:
        """Not what has been forwarded, and nothing more while the backend is far behind."""
        return position >= self._wanted_from and self._spans < _MOST_SPANS

    def add(self, position: int, additions: list[bytes]) -> None:
        """For each scope of the batch in turn. With no additions, it still shows where the judge is."""
        with self._changed:
            self._judge_position, self._judge_seen_at = position, time.monotonic()
            if additions:
                self._additions.setdefault(position, []).extend(additions)
                self._spans += len(additions)
            if position >= self._wanted_from:
                self._changed.notify()

    def take(self, position: int, spans: int, may_wait: Callable[[], bool]) -> list[bytes] | None:
        """One for each span, or None. It may wait for a judge that is on its way, as long as that keeps moving."""
        with self._changed:
            self._wanted_from = position
            while len(self._additions.get(position, ())) < spans and self._judge_position <= position:
                patience = self._judge_seen_at + _PATIENCE - time.monotonic()
                if patience <= 0 or not may_wait():
                    break
                self._changed.wait(min(patience, _ASK_EVERY))
            additions = self._additions.get(position, [])
            self._wanted_from = position + 1
            while self._additions and next(iter(self._additions)) <= position:
                self._spans -= len(self._additions.popitem(last=False)[1])
        return additions if len(additions) == spans else None
