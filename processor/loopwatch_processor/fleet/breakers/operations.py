"""What an operator can see and do, from the command line or the page. Methods raise UsageError or StoreError."""

from collections import Counter
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Final, NamedTuple

from loopwatch_core.breakers.fleet.policy import BreakerId, BreakerPolicy, State, as_part
from loopwatch_core.breakers.fleet.states import CLOSED, Breaker
from loopwatch_core.breakers.fleet.windows import Window, add_up
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.wording import service_name
from loopwatch_processor.fleet.breakers.state_cache import Service, StateCache, Subscriber
from loopwatch_processor.fleet.breakers.store import BreakerChange, BreakerStore
from loopwatch_processor.store.database import storable

EVERYTHING: Final = BreakerId("", "", "")
_MOST_LISTED: Final = 1_000
_LONGEST_TEXT: Final = 500
_LONGEST_EXPIRY: Final = 366 * 86400.0
_CHOICES_SHOWN: Final = 10


class NeverCalled(UsageError):
    """The error for a tool that is probably mistyped."""


class Status(NamedTuple):
    """One breaker as an operator sees it."""

    breaker: BreakerId
    state: State
    since: float  # 0 if it has been closed for long
    until: float  # 0 if the state has no set end
    who: str  # of the latest change; empty if the processor made it
    why: str
    trace_id: str
    calls: int  # in the window, on all replicas
    failures: int
    agents: int  # connected agents of the service, on all replicas
    enforcing: int  # those that block this tool when its breaker opens
    obeying: int  # those that obey a forced open


class Listing(NamedTuple):
    breakers: list[Status]  # those that are not closed first
    omitted: int


class _Known(NamedTuple):
    breakers: dict[BreakerId, Breaker]
    windows: dict[BreakerId, list[Window]]
    agents: Counter[Subscriber]

    @property
    def names(self) -> set[BreakerId]:
        return {*self.breakers, *self.windows}


class BreakerOperations:
    """An operator's actions on the fleet breakers."""

    def __init__(
        self, store: BreakerStore, cache: StateCache, policy: BreakerPolicy, clock: Callable[[], float]
    ) -> None:
        self._store = store
        self._cache = cache
        self._policy = policy
        self._clock = clock

    def listing(self, matching: BreakerId = EVERYTHING) -> Listing:
        """Every tool that was called in the window, and every breaker that is not closed."""
        known = self._known()
        statuses = [self._status(name, known) for name in known.names if name.fits(matching)]
        statuses = [status for status in statuses if status.since or status.calls]
        statuses.sort(key=lambda status: (status.state == "closed", not status.failures, status.breaker))
        return Listing(statuses[:_MOST_LISTED], len(statuses[_MOST_LISTED:]))

    def history(self, matching: BreakerId = EVERYTHING, limit: int = 50) -> list[BreakerChange]:
        """The newest first."""
        return self._store.history(matching, min(limit, _MOST_LISTED)) if limit > 0 else []

    def check_called(self, given: BreakerId) -> None:
        """Raises NeverCalled. A breaker can be set for any name, and one for a mistyped name blocks nothing."""
        name = BreakerId(*map(as_part, given))
        scope = name._replace(tool="", key="")
        tools = {other.tool for other in self._known().names if other.fits(scope)}
        tools |= self._store.tools_called(name.service, name.environment)
        if name.tool and name.tool not in tools:
            where = f" in {service_name(name.service, name.environment)}" if name.service else ""
            guess = "".join(f" Did you mean {each}?" for each in get_close_matches(name.tool, tools, 1))
            raise NeverCalled(f"Nothing was changed: no call of {name.tool} has been seen{where}.{guess}")

    def force_open(self, name: BreakerId, who: str, why: str, expires_in: float) -> list[Status]:
        if not expires_in:
            raise UsageError("A forced open needs an expiry, such as 10m.")
        return self._overrule(name, "forced_open", who, why, expires_in)

    def disable(self, name: BreakerId, who: str, why: str, expires_in: float = 0.0) -> list[Status]:
        return self._overrule(name, "disabled", who, why, expires_in)

    def reset(self, name: BreakerId, who: str, why: str) -> list[Status]:
        """With no key, it closes the breakers of all the tool's keys too."""
        return self._overrule(name, "closed", who, why, 0.0)

    def _overrule(self, given: BreakerId, state: State, who: str, why: str, lasting: float) -> list[Status]:
        who, why = (storable(text.strip()[:_LONGEST_TEXT]) for text in (who, why))
        if not (who and why):
            raise UsageError("Say who makes the change and why: both are recorded.")
        if not 0 <= lasting <= _LONGEST_EXPIRY:
            raise UsageError("The expiry must lie within the next year.")
        known = self._known()
        name = _completed(BreakerId(*map(as_part, given)), known)
        names = _to_reset(name, known) if state == "closed" else [name]
        for each in names:
            known.breakers[each] = self._store.change(
                each, lambda breaker: breaker.overruled(state, lasting, who, why, self._clock())
            )
        return [self._status(each, known) for each in names]

    def _known(self) -> _Known:
        agents = self._store.agents_elsewhere(self._clock()) + self._cache.agents()
        return _Known(self._store.breakers(), self._store.windows(), agents)

    def _status(self, name: BreakerId, known: _Known) -> Status:
        breaker = known.breakers.get(name, CLOSED)
        totals = add_up(known.windows.get(name, ()), breaker.cleared, self._clock(), self._policy)
        agents = [(agent, count) for agent, count in known.agents.items() if name[:2] in agent.services]
        return Status(
            *(name, breaker.state, breaker.since, breaker.until, breaker.who, breaker.why, breaker.trace_id),
            calls=totals.calls,
            failures=totals.failures,
            agents=sum(count for _, count in agents),
            enforcing=sum(count for agent, count in agents if agent.enforces(name.tool)),
            obeying=sum(count for agent, count in agents if agent.enforces(name.tool) or agent.obeys_forced_open),
        )


def _completed(name: BreakerId, known: _Known) -> BreakerId:
    """Fills in the service and the environment where only one fits."""
    if not name.tool:
        raise UsageError("Name the tool.")
    if name.service and name.environment:
        return name
    callers = {other[:2] for other in known.names if other.fits(name.whole_tool)}
    everyone = {other[:2] for other in known.names} | {its for agent in known.agents for its in agent.services}
    fitting = callers or {service for service in everyone if BreakerId(*service, name.tool).fits(name.whole_tool)}
    if len(fitting) == 1:
        return BreakerId(*fitting.pop(), name.tool, name.key)
    if fitting:
        raise UsageError(f"Name the service and the environment, as several fit: {_choices(fitting)}.")
    seen = f"Known now: {_choices(everyone)}." if everyone else "No calls or agents have been seen lately."
    raise UsageError(f"Name both the service and the environment, as none fits. {seen}")


def _to_reset(name: BreakerId, known: _Known) -> list[BreakerId]:
    fitting = sorted(other for other in known.names if other.fits(name))
    if not fitting:
        raise UsageError(f"There is no breaker for {name}, so nothing to reset. `loopwatch breakers list` shows them.")
    return [other for other in fitting if known.breakers.get(other, CLOSED).state != "closed"] or [name]


def _choices(services: Iterable[Service]) -> str:
    listed = [f"{service} ({environment})" for service, environment in sorted(services)]
    more = f" and {len(listed) - _CHOICES_SHOWN} more" if len(listed) > _CHOICES_SHOWN else ""
    return ", ".join(listed[:_CHOICES_SHOWN]) + more
