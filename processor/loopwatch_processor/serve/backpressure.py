"""Decides when senders must wait for the judge. A full journal would tell them only once verdicts were minutes late."""

import math
import time
from collections.abc import Callable
from typing import Final

from loopwatch_core.breakers.fleet.windows import FRESH

LONGEST_LAG: Final = FRESH / 2  # seconds. A failure that is judged later than FRESH trips no fleet breaker
ALWAYS_TAKEN: Final = 64 << 20  # bytes of backlog
STALLED_AFTER: Final = 15.0  # seconds, which is longer than a checkpoint waits for the store
_MEASURED_AFTER: Final = 2.0  # seconds of work
_REMEMBERED_FOR: Final = 20.0
_CATCHING_UP_SHARE: Final = 0.2


class Backpressure:
    """The judge's thread writes, and any may ask for `objection`.

    A judge that is stalled, as while the store is down, objects to nothing: that is what the journal is for. Nor is the
    backlog of that time, or of a restart, held against senders. A fifth of the judge's work goes to paying it off.
    """

    def __init__(self, backlog: Callable[[], int], clock: Callable[[], float] = time.monotonic) -> None:
        self._backlog, self._clock = backlog, clock
        self._bytes = self._seconds = 0.0  # of recent work
        self._inherited = 0.0
        self._allowed = math.inf
        self._noted_at = -math.inf
        self._had_work = False  # or else a turn is mostly waiting, and says nothing of the speed

    def note(self, judged_bytes: int) -> None:
        """After each turn of the judge's loop, also one that found nothing to do."""
        now, backlog = self._clock(), self._backlog()
        took = now - self._noted_at
        if took > STALLED_AFTER:
            self._inherited = backlog
        elif self._had_work:
            kept = math.exp(-took / _REMEMBERED_FOR)
            self._bytes, self._seconds = self._bytes * kept + judged_bytes, self._seconds * kept + took
        self._inherited = max(0.0, min(backlog, self._inherited - _CATCHING_UP_SHARE * judged_bytes))
        if self._seconds >= _MEASURED_AFTER:
            self._allowed = self._inherited + max(ALWAYS_TAKEN, LONGEST_LAG * self._bytes / self._seconds)
        self._noted_at, self._had_work = now, backlog > 0

    def objection(self) -> str | None:
        if self._backlog() <= self._allowed or self._clock() - self._noted_at > STALLED_AFTER:
            return None
        return f"over {LONGEST_LAG:g} seconds' worth of spans wait to be judged"
