"""What the fleet breakers would have done, had they been enforced when these calls were made."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from loopwatch_core.breakers.fleet.policy import BreakerId, BreakerPolicy, Effect
from loopwatch_core.breakers.fleet.states import CLOSED, Breaker
from loopwatch_core.breakers.fleet.windows import Window, add_up


class ReplayedCall(NamedTuple):
    breaker: BreakerId
    trace_id: str
    began: float
    ended: float
    effect: Effect


class ReplayOutcome(Struct, kw_only=True):
    """Of one breaker that would have opened."""

    breaker: BreakerId
    opened_at: float  # the first time, in seconds since the epoch
    why: str
    trace_id: str
    outages: int = 0  # times that it would have gone from closed to open
    saved_calls: int = 0  # would have been blocked, and did fail
    lost_calls: int = 0  # would have been blocked, though the tool answered them


def replay(calls: Iterable[ReplayedCall], policy: BreakerPolicy) -> list[ReplayOutcome]:
    """The calls may come in any order. Those that saved most come first."""
    by_breaker: defaultdict[BreakerId, list[ReplayedCall]] = defaultdict(list)
    for call in calls:
        if call.effect != "nothing":
            by_breaker[call.breaker].append(call)
    outcomes = (_Replay(policy).run(sorted(its)) for its in by_breaker.values() if _has_failure(its))
    return sorted(filter(None, outcomes), key=lambda outcome: (-outcome.saved_calls, outcome.breaker))


def _has_failure(calls: list[ReplayedCall]) -> bool:
    return any(call.effect == "failure" for call in calls)


class _Replay:
    """With no jitter, and with leases granted at once."""

    def __init__(self, policy: BreakerPolicy) -> None:
        self._policy = policy
        self._breaker = CLOSED
        self._window = Window()
        self._outcome: ReplayOutcome | None = None

    def run(self, calls: list[ReplayedCall]) -> ReplayOutcome | None:
        # One call may end just as the next begins, and a call may take no time at all.
        events = [(call.began, call.began, index, False) for index, call in enumerate(calls)]
        events += [(max(call.began, call.ended), call.began, index, True) for index, call in enumerate(calls)]
        blocked = set()
        for now, _, index, is_end in sorted(events):
            self._advance(now)
            if not is_end and not self._admits(calls[index], str(index), now):
                blocked.add(index)
            elif is_end and index not in blocked:
                self._end(calls[index], str(index), now)
        return self._outcome

    def _advance(self, now: float) -> None:
        while 0 < self._breaker.until <= now:
            self._breaker = self._breaker.at(self._breaker.until, self._policy)

    def _admits(self, call: ReplayedCall, lease: str, now: float) -> bool:
        if self._outcome is None or self._breaker.state == "closed":
            return True
        leased = self._breaker.leasing(lease, 0.0, now, self._policy)
        if leased.grants(lease, now):
            self._breaker = leased.using(lease, now, self._policy)
            return True
        self._outcome.saved_calls += call.effect == "failure"
        self._outcome.lost_calls += call.effect != "failure"
        return False

    def _end(self, call: ReplayedCall, lease: str, now: float) -> None:
        breaker, policy = self._breaker, self._policy
        if breaker.state != "closed":
            self._breaker = breaker.after_call(call.effect, call.began, lease, call.trace_id, now, policy, 0.0)
        elif call.began >= breaker.cleared:
            self._count(call, now)
            self._breaker = breaker.weighing(add_up([self._window], breaker.cleared, now, policy), now, policy, 0.0)
            if self._breaker is not breaker:
                self._note_trip(call.breaker, self._breaker)

    def _count(self, call: ReplayedCall, now: float) -> None:
        if self._window.cleared < self._breaker.cleared:
            self._window = Window(self._breaker.cleared)
        self._window.forget_old(now, self._policy)
        if call.effect == "failure":
            self._window.add_failure(call.trace_id, now, self._policy)
        else:
            self._window.add_answers(1, now, self._policy)

    def _note_trip(self, name: BreakerId, opened: Breaker) -> None:
        self._outcome = self._outcome or ReplayOutcome(
            breaker=name, opened_at=opened.since, why=opened.why, trace_id=opened.trace_id
        )
        self._outcome.outages += 1
