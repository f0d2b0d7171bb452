"""Carries calls to the store, makes the changes that they and time call for, and reads back everyone's.

It also holds this replica's windows, and knows which of them the store has yet to hear of. One thread uses it all.
"""

import logging
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Final

from loopwatch_core.bounded import WarningLimiter
from loopwatch_core.breakers.fleet.policy import BreakerId, BreakerPolicy
from loopwatch_core.breakers.fleet.states import Breaker
from loopwatch_core.breakers.fleet.windows import FRESH, Window, WindowTotals, add_up
from loopwatch_processor.common.terminal import plain
from loopwatch_processor.fleet.breakers.calls import BreakerCall
from loopwatch_processor.fleet.breakers.state_cache import StateCache, Subscriber
from loopwatch_processor.fleet.breakers.store import WATCHERS_VALID_FOR, BreakerStore

log = logging.getLogger(__name__)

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


MOST_TRIPPED: Final = 5_000
MOST_TRIPPED_OF_A_SERVICE: Final = 1_000
_SHARE_EVERY: Final = 1.0
_TIDY_EVERY: Final = 60.0
_CHANGES_AT_ONCE: Final = 100


class BreakerSync:
    """For one thread."""

    def __init__(
        self,
        store: BreakerStore,
        cache: StateCache,
        policy: BreakerPolicy,
        retention: float,
        clock: Callable[[], float],
    ) -> None:
        self.local = LocalWindows(policy)
        self.agents_elsewhere: Counter[Subscriber] = Counter()
        self.refused_trips = 0
        self._store = store
        self._cache = cache
        self._policy = policy
        self._retention = retention
        self._clock = clock
        self._fingerprint: object = None
        self._saved_agents: Counter[Subscriber] = Counter()
        self._shared_at = self._tidied_at = self._agents_saved_at = -math.inf
        self._warnings = WarningLimiter(60)

    def sync(self, calls: list[BreakerCall], share: bool = False) -> None:
        """Raises StoreError, having counted the calls. `share` does now what is otherwise done each second."""
        try:
            self._load()
        finally:
            for call in calls:
                self.local.add(call, self._cache.get(call.breaker).cleared)
            self.local.make_room()
        now = self._clock()
        self._heed_probes(calls)
        self._let_time_pass(now)
        if share or abs(now - self._shared_at) >= _SHARE_EVERY:
            self._shared_at = now
            self._save(None, now)
            self._weigh(self.local.failing(now), now)
            self._share_agents(now)
            self._tidy(now)
        else:
            failed = {call.breaker for call in calls if call.effect == "failure"}
            self._weigh((name for name in failed if self.local.looks_down(name, now)), now)

    def _load(self) -> None:
        fingerprint = self._store.fingerprint()
        if fingerprint == self._fingerprint:
            self._cache.confirm()
        else:
            self._cache.publish(self._store.breakers())
            self._fingerprint = fingerprint

    def _change(self, steps: Iterable[tuple[BreakerId, Callable[[Breaker], Breaker]]]) -> None:
        """Each is tried on the cached state first, which spares the store those that change nothing."""
        due = [(name, step) for name, step in steps if step(self._cache.get(name)) != self._cache.get(name)]
        for name, step in due[:_CHANGES_AT_ONCE]:
            self._store.change(name, step)
        if due:
            self._load()

    def _heed_probes(self, calls: list[BreakerCall]) -> None:
        probes: defaultdict[BreakerId, list[BreakerCall]] = defaultdict(list)
        for call in calls:
            if self._cache.get(call.breaker).state == "half_open":
                probes[call.breaker].append(call)
        self._change((name, partial(self._after_calls, its)) for name, its in probes.items())

    def _after_calls(self, calls: list[BreakerCall], breaker: Breaker) -> Breaker:
        now, policy = self._clock(), self._policy
        for call in sorted(calls, key=lambda call: call.ended):
            for _ in range(min(max(call.count, 1), policy.probes)):
                breaker = breaker.after_call(
                    call.effect, call.began, call.lease, call.trace_id.hex(), now, policy, random.random()
                )
        return breaker

    def _let_time_pass(self, now: float) -> None:
        due = [name for name, breaker in self._cache.breakers.items() if 0 < breaker.until <= now]
        self._change((name, lambda breaker: breaker.at(self._clock(), self._policy)) for name in due)

    def _save(self, among: list[BreakerId] | None, now: float) -> None:
        windows = self.local.unsaved(among, now)
        self._store.save_windows(windows, now)
        self.local.saved(windows)

    def _weigh(self, candidates: Iterable[BreakerId], now: float) -> None:
        names = list(islice(filter(self._may_trip, candidates), 2 * _CHANGES_AT_ONCE))
        if not names:
            return
        self._save(names, now)
        windows = self._store.windows(names)
        over = [
            name
            for name in windows
            if self._totals(windows[name], self._cache.get(name)).cause_to_trip(now, self._policy)
        ]
        self._change((name, partial(self._weighed, windows[name])) for name in self._within_limits(over, now))

    def _may_trip(self, name: BreakerId) -> bool:
        return self._cache.get(name).state == "closed" and self._cache.get(name.whole_tool).state != "disabled"

    def _totals(self, windows: list[Window], breaker: Breaker) -> WindowTotals:
        return add_up(windows, breaker.cleared, self._clock(), self._policy)

    def _weighed(self, windows: list[Window], breaker: Breaker) -> Breaker:
        return breaker.weighing(self._totals(windows, breaker), self._clock(), self._policy, random.random())

    def _within_limits(self, names: list[BreakerId], now: float) -> list[BreakerId]:
        if not names:
            return []
        tripped = Counter(name.service for name, breaker in self._cache.breakers.items() if breaker.state != "closed")
        allowed = []
        for name in names:
            if tripped.total() < MOST_TRIPPED and tripped[name.service] < MOST_TRIPPED_OF_A_SERVICE:
                tripped[name.service] += 1
                allowed.append(name)
                continue
            self.refused_trips += 1
            if self._warnings.allows(now=now):
                log.warning("too many fleet breakers are open, so %s stays closed", plain(str(name)))
        return allowed

    def _share_agents(self, now: float) -> None:
        agents = self._cache.agents()
        if agents != self._saved_agents or (agents and abs(now - self._agents_saved_at) >= WATCHERS_VALID_FOR / 3):
            self._store.save_agents(agents, now)
            self._saved_agents, self._agents_saved_at = agents, now
        self.agents_elsewhere = self._store.agents_elsewhere(now)

    def _tidy(self, now: float) -> None:
        self._store.remove_windows([name for name in self.local.evicted if name not in self.local.windows])
        self.local.evicted = []
        # By then no window is left that its `cleared` would have to rule out.
        long_ago = now - 2 * self._policy.window
        closed = (name for name, its in self._cache.breakers.items() if its.state == "closed" and its.since < long_ago)
        for name in islice(closed, _CHANGES_AT_ONCE):
            self._store.forget(name, long_ago)
        if abs(now - self._tidied_at) >= _TIDY_EVERY:
            self._tidied_at = now
            self.local.forget_old(now)
            self._cache.forget_old(now)
            self._store.forget_old(now - self._policy.window, now - self._retention)
