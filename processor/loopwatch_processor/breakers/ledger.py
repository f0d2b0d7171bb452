"""This replica's windows, and which of them the store has yet to hear of. For the keeper's thread alone."""

from collections import Counter
from itertools import islice
from typing import Final

from loopwatch_core.fleet.names import BreakerId
from loopwatch_core.fleet.policy import BreakerPolicy
from loopwatch_core.fleet.windows import FRESH, Window, add_up
from loopwatch_processor.breakers.calls import BreakerCall

MOST_WINDOWS: Final = 10_000
_ROWS_AT_ONCE: Final = 200


class LocalWindows:
    def __init__(self, policy: BreakerPolicy) -> None:
        self.windows: dict[BreakerId, Window] = {}  # the least recently used first
        self.evicted: list[BreakerId] = []  # whose rows are to be removed
        self._policy = policy
        self._unsaved: Counter[BreakerId] = Counter()  # calls
        self._failing: dict[BreakerId, float] = {}  # when each last failed

    def add(self, call: BreakerCall, cleared: float) -> None:
        if call.effect == "nothing" or call.began < cleared:
            return
        window = self.windows.pop(call.breaker, None)
        if window is None or window.cleared < cleared:
            window = Window(cleared)
        self.windows[call.breaker] = window
        self._unsaved[call.breaker] += call.count
        if call.effect == "failure":
            window.add_failure(call.trace_id.hex(), call.ended, self._policy, is_new_call=call.count > 0)
            self._failing[call.breaker] = max(call.ended, self._failing.pop(call.breaker, 0.0))
        else:
            window.add_answers(call.count, call.ended, self._policy)

    def looks_down(self, breaker: BreakerId, now: float) -> bool:
        """By this replica's calls alone. A stray failure among good calls need not hurry to the store."""
        totals = add_up([self.windows[breaker]] if breaker in self.windows else [], 0.0, now, self._policy)
        is_running = totals.running >= min(2, self._policy.failures_running)
        return is_running or totals.failures > totals.calls * self._policy.failure_rate / 2

    def failing(self, now: float) -> list[BreakerId]:
        """Those that calls on any replica might yet trip. If there are too many, they take turns."""
        self._failing = {breaker: at for breaker, at in self._failing.items() if now - at <= FRESH}
        turn = list(islice(self._failing, _ROWS_AT_ONCE))
        for breaker in turn:
            self._failing[breaker] = self._failing.pop(breaker)
        return turn

    def unsaved(self, among: list[BreakerId] | None, now: float) -> dict[BreakerId, Window]:
        """Without `among`, those with most calls to tell of, so that a flood of new names holds no real tool up."""
        if among is None:
            among = [breaker for breaker, _ in self._unsaved.most_common(_ROWS_AT_ONCE)]
        windows = {breaker: self.windows[breaker] for breaker in among if breaker in self._unsaved}
        for window in windows.values():
            window.forget_old(now, self._policy)
        return windows

    def saved(self, windows: dict[BreakerId, Window]) -> None:
        for breaker in windows:
            del self._unsaved[breaker]

    def forget_old(self, now: float) -> None:
        for breaker in [breaker for breaker, window in self.windows.items() if not window.current(now, self._policy)]:
            self._drop(breaker)

    def make_room(self) -> None:
        """The service with most windows loses its least used, so a noisy one cannot push out the others."""
        if len(self.windows) <= MOST_WINDOWS:
            return
        sizes = Counter(breaker.service for breaker in self.windows)
        by_worth = sorted(self.windows, key=lambda breaker: (-sizes[breaker.service], breaker in self._failing))
        doomed = by_worth[: len(by_worth) - MOST_WINDOWS * 9 // 10]
        self.evicted = [*self.evicted, *(breaker for breaker in doomed if breaker not in self._unsaved)][-MOST_WINDOWS:]
        for breaker in doomed:
            self._drop(breaker)

    def _drop(self, breaker: BreakerId) -> None:
        del self.windows[breaker]
        self._unsaved.pop(breaker, None)
        self._failing.pop(breaker, None)
