"""A breaker's state, and every way in which it changes. Each method returns a new one, to be swapped in."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.breakers.fleet.policy import BreakerPolicy, Effect, State
from loopwatch_core.breakers.fleet.windows import WindowTotals

USE_WITHIN: Final = 2.0  # an unused lease has to be renewed this often
_IN_TRANSIT: Final = 1.0  # for word that it was used at the last moment
# An agent must be this much busier to take a lease over. Equals would snatch it from each other for ever.
_BUSIER: Final = 2.0


class Lease(Struct, frozen=True):
    """The right to send one call through a half-open breaker."""

    id: str
    until: float
    pace: float  # seconds between its holder's calls
    used: bool = False
    recalled: bool = False


class Breaker(Struct, frozen=True, kw_only=True, omit_defaults=True):
    state: State = "closed"
    since: float = 0.0
    until: float = 0.0  # 0 if the state has no set end
    cleared: float = 0.0  # calls begun before this count no more
    trips: int = 0  # since it last closed
    passed: int = 0  # probes, since it turned half-open
    leases: tuple[Lease, ...] = ()

    # Of the latest change.
    who: str = ""
    why: str = ""
    trace_id: str = ""

    def at(self, now: float, policy: BreakerPolicy) -> "Breaker":
        """The one change that time alone has made, if any."""
        if not self.until or now < self.until:
            return self
        if self.state == "open":
            until, why = now + policy.time_half_open, "its open time is over"
            return replace(self, state="half_open", since=now, until=until, why=why)
        why = "no probe was heard of" if self.state == "half_open" else "it expired"
        return _closed(now, why=why, trace_id=self.trace_id)

    def weighing(self, totals: WindowTotals, now: float, policy: BreakerPolicy, chance: float) -> "Breaker":
        cause = totals.cause_to_trip(now, policy) if self.state == "closed" else None
        return self._opened(cause, totals.last_run, now, policy, chance) if cause else self

    def after_call(
        self, effect: Effect, began: float, lease: str, trace_id: str, now: float, policy: BreakerPolicy, chance: float
    ) -> "Breaker":
        """Any call begun while it is half-open is a probe, so it also closes where nobody takes leases."""
        others = tuple(held for held in self.leases if held.id != lease)
        if self.state != "half_open" or (began < self.since and others == self.leases):
            return self
        if effect == "failure":
            return self._opened("a probe failed", trace_id, now, policy, chance)
        passed = self.passed + (effect == "answer")
        if passed >= policy.probes:
            why = "a probe got an answer" if passed == 1 else f"{passed} probes got an answer"
            return _closed(now, why=why, trace_id=trace_id)
        return replace(self, passed=passed, leases=others)

    def leasing(self, lease: str, pace: float, now: float, policy: BreakerPolicy) -> "Breaker":
        """Grants or renews the lease if it can. Failing that, it recalls one that lies with a far idler agent."""
        if self.state != "half_open":
            return self
        live = [held for held in self.leases if held.until > now]
        mine = next((held for held in live if held.id == lease), None)
        if mine is not None and (mine.used or mine.recalled):
            return self
        others = [held for held in live if held is not mine]
        if mine is not None or len(others) + self.passed < policy.probes:
            return replace(self, leases=(*others, Lease(lease, now + USE_WITHIN + _IN_TRANSIT, pace)))
        idlest = max(self._idler_than(pace, now), key=lambda held: held.pace, default=None)
        if idlest is None or idlest.recalled:
            return self
        return replace(self, leases=tuple(replace(held, recalled=True) if held is idlest else held for held in live))

    def using(self, lease: str, now: float, policy: BreakerPolicy) -> "Breaker":
        """From now the lease is taken until the probe's span comes, or times out."""
        leases = tuple(
            Lease(lease, now + policy.probe_timeout, held.pace, used=True)
            if held.id == lease and held.until > now and not held.used
            else held
            for held in self.leases
        )
        return replace(self, leases=leases)

    def grants(self, lease: str, now: float) -> bool:
        return any(held.id == lease and held.until > now and not (held.used or held.recalled) for held in self.leases)

    def vacancy_for(self, pace: float, now: float) -> float | None:
        """In how long a lease that was recalled for an agent of that pace runs out."""
        return min((held.until - now for held in self._idler_than(pace, now) if held.recalled), default=None)

    def overruled(self, state: State, lasting: float, who: str, why: str, now: float) -> "Breaker":
        """An operator's word: `forced_open`, `disabled` or `closed`. `lasting` is 0 for no end."""
        if state == "closed":
            return _closed(now, who=who, why=why)
        return Breaker(state=state, since=now, until=lasting and now + lasting, cleared=self.cleared, who=who, why=why)

    def _idler_than(self, pace: float, now: float) -> list[Lease]:
        return [held for held in self.leases if held.until > now and not held.used and held.pace > _BUSIER * pace]

    def _opened(self, why: str, trace_id: str, now: float, policy: BreakerPolicy, chance: float) -> "Breaker":
        trips = self.trips + 1
        until = now + policy.time_open(trips, chance)
        return Breaker(
            state="open", since=now, until=until, cleared=self.cleared, trips=trips, why=why, trace_id=trace_id
        )


CLOSED: Final = Breaker()


def _closed(now: float, why: str, who: str = "", trace_id: str = "") -> Breaker:
    return Breaker(since=now, cleared=now, who=who, why=why, trace_id=trace_id)
