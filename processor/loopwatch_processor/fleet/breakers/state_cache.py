"""The breakers as this replica last read them, and the agents that watch them here. Any thread may read it.

In the metrics, a tool has one state however many keys it has: the gravest of them.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, islice
from operator import itemgetter
from typing import Final, NamedTuple

from loopwatch_core.breakers.fleet.policy import STATES, BreakerId, State
from loopwatch_core.breakers.fleet.states import CLOSED, Breaker
from loopwatch_processor.metrics.catalogue import BREAKER_STATE
from loopwatch_processor.metrics.series import Family, Labels

TRUSTED_FOR: Final = 10.0  # with the store out of reach for longer, nothing could close a breaker, so none holds
_SPELLS_KEPT_FOR: Final = 3600.0
_SPELLS_OF_EACH: Final = 32
_MOST_SPELLED: Final = 10_000

Service = tuple[str, str]  # its name and environment
Standing = tuple[State, float]  # and until when


class Subscriber(NamedTuple):
    """What a watching process said of itself."""

    services: tuple[Service, ...]
    blocks: bool = False
    except_tools: tuple[str, ...] = ()
    obeys_forced_open: bool = False

    def enforces(self, tool: str) -> bool:
        return self.blocks != (tool in self.except_tools)


class StateCache:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.loaded = threading.Event()
        self._clock = clock
        self._breakers: dict[BreakerId, Breaker] = {}
        self._standings: dict[Service, dict[BreakerId, Standing]] = {}
        self._read_at = 0.0
        self._watchers: dict[threading.Event, Subscriber] = {}
        self._spells: dict[BreakerId, deque[tuple[float, float]]] = {}  # from and until when each blocked calls

    @property
    def is_current(self) -> bool:
        return abs(self._clock() - self._read_at) <= TRUSTED_FOR

    @property
    def breakers(self) -> dict[BreakerId, Breaker]:
        """As last read, however long ago."""
        return self._breakers

    def get(self, breaker: BreakerId) -> Breaker:
        return self._breakers.get(breaker, CLOSED)

    def standings(self, services: Iterable[Service]) -> dict[BreakerId, Standing]:
        """What agents of those services are to go by."""
        standings = self._standings if self.is_current else {}
        return {name: standing for service in services for name, standing in standings.get(service, {}).items()}

    def confirm(self) -> None:
        """The store still holds the same."""
        self._read_at = self._clock()
        self.loaded.set()

    def publish(self, breakers: dict[BreakerId, Breaker]) -> None:
        standings: dict[Service, dict[BreakerId, Standing]] = {}
        for name, breaker in breakers.items():
            if breaker.state != "closed":
                standings.setdefault(name[:2], {})[name] = breaker.state, breaker.until
            if breaker.since != self.get(name).since or breaker.state != self.get(name).state:
                self._note_spell(name, breaker)
        before, self._standings, self._breakers = self._standings, standings, breakers
        self.confirm()
        changed = {service for service in before | standings if before.get(service) != standings.get(service)}
        for wake, agent in self._watchers.copy().items() if changed else ():
            if not changed.isdisjoint(agent.services):
                wake.set()

    def join(self, agent: Subscriber, wake: threading.Event) -> None:
        """`wake` is set at each change for its services."""
        self._watchers[wake] = agent

    def leave(self, wake: threading.Event) -> None:
        self._watchers.pop(wake, None)

    def agents(self) -> Counter[Subscriber]:
        return Counter(self._watchers.copy().values())

    @property
    def has_spells(self) -> bool:
        return bool(self._spells)

    def was_open(self, breaker: BreakerId, at: float) -> bool:
        return any(since <= at < until for since, until in tuple(self._spells.get(breaker, ())))

    def forget_old(self, now: float) -> None:
        kept = [(name, spells) for name, spells in self._spells.items() if spells[-1][1] > now - _SPELLS_KEPT_FOR]
        self._spells = dict(kept[-_MOST_SPELLED:])

    def _note_spell(self, name: BreakerId, breaker: Breaker) -> None:
        if spells := self._spells.get(name):
            spells[-1] = spells[-1][0], min(spells[-1][1], breaker.since)
        if breaker.state in ("open", "forced_open"):
            spells = spells or deque(maxlen=_SPELLS_OF_EACH)
            spells.append((breaker.since, breaker.until))
            self._spells[name] = spells


_GRAVEST_FIRST: Final[tuple[State, ...]] = ("forced_open", "open", "half_open", "disabled", "closed")


def state_series(
    breakers: Mapping[BreakerId, Breaker],
    called: Iterable[BreakerId],
    agents: Counter[Subscriber],
    max_label_values: int,
) -> dict[Labels, float]:
    # One more than the cap fills the overflow's series.
    states: dict[BreakerId, State] = dict.fromkeys(_first_of_each_service(called, max_label_values + 1), "closed")
    for name, breaker in breakers.items():
        tool = name.whole_tool
        states[tool] = min(states.get(tool, "closed"), breaker.state, key=_GRAVEST_FIRST.index)
    states |= {name: "disabled" for name, breaker in breakers.items() if breaker.state == "disabled" and not name.key}
    # The family caps the labels. What is not closed comes first, so it is the last to overflow.
    family = Family(BREAKER_STATE, max_label_values)
    for tool, state in sorted(states.items(), key=lambda item: (_GRAVEST_FIRST.index(item[1]), item[0])):
        is_enforced = any(tool[:2] in agent.services and agent.enforces(tool.tool) for agent in agents)
        for each in STATES:
            series = family.find((*tool[:3], "enforce" if is_enforced else "observe", each), 0.0)
            series.total = max(series.total, each == state)
    return {labels: float(series.total) for labels, series in family.series.items()}


def _first_of_each_service(called: Iterable[BreakerId], most: int) -> Iterator[BreakerId]:
    """Tools with ids in their names come in tens of thousands, and a scrape must not weigh each."""
    tools = sorted({name.whole_tool if name.key else name for name in called})
    for _, its_tools in groupby(tools, itemgetter(0, 1)):
        yield from islice(its_tools, most)
