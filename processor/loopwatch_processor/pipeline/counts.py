"""What was observed at each step, added up over runs. One run, a minute and a week all have this form.

A fact is a word, or a word and a value, such as `failed` or `reason:timeout`. `observations` makes them.
"""

from collections.abc import Callable, Mapping
from typing import Final, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.model.steps import Origin

MAX_FACTS: Final = 600  # of one place
OVERFLOWED: Final = "overflowed"  # the fact that some fields were left out
ESTIMATED: Final = "estimated"  # the fact that runs were not counted, and are estimated from calls


class Place(NamedTuple):
    """One step of one agent."""

    service: str
    environment: str
    agent: str
    kind: str = ""  # this and the step are empty for the runs of an agent
    step: str = ""

    @property
    def runs(self) -> "Place":
        """The place of its agent's runs."""
        return Place(*self[:3])


Facts = dict[str, tuple[int, int]]  # how often each held in a run, and how often it could have


class Observation(Struct, gc=False):
    """What one run did at one place."""

    place: Place
    origin: Origin
    at: int
    trace_id: bytes
    conversation: str
    facts: Facts  # (n, 0) adds to the count of a fact that an earlier part of the same run had
    runs: int = 1  # under load, uneventful runs come many in one. Each fact then holds for all their calls


class Amount(Struct, array_like=True, gc=False):
    """How much there was of one fact."""

    count: int  # calls, or signals
    runs: float  # distinct ones. It is a whole number unless it is an estimate
    weight: float  # each run adds the share of its calls that the fact held for, so none adds more than 1
    squares: float  # of those shares, for their variance
    first_at: int
    first_trace_id: bytes


class Counts(dict[str, Amount]):
    """The amount of each fact at one place."""

    def add(self, observation: Observation) -> None:
        at, times, trace_id = observation.at, observation.runs, observation.trace_id
        admit = self._admission(len(observation.facts))
        for fact, (hits, among) in observation.facts.items():
            runs, share = (times, hits / among) if among else (0, 0.0)
            if (amount := self.get(fact)) is None:
                admit(fact, Amount(hits, runs, runs * share, runs * share * share, at, trace_id))
                continue
            amount.count += hits
            amount.runs += runs
            amount.weight += runs * share
            amount.squares += runs * share * share
            if at < amount.first_at:
                amount.first_at, amount.first_trace_id = at, trace_id

    def merge(self, other: Mapping[str, Amount]) -> None:
        admit = self._admission(len(other))
        for fact, more in other.items():
            if (amount := self.get(fact)) is None:
                admit(fact, replace(more))
                continue
            amount.count += more.count
            amount.runs += more.runs
            amount.weight += more.weight
            amount.squares += more.squares
            if more.first_at < amount.first_at:
                amount.first_at, amount.first_trace_id = more.first_at, more.first_trace_id

    def _admission(self, at_most: int) -> Callable[[str, Amount], object]:
        """How to take in up to so many new facts. Nearly always there is room for all."""
        return self.setdefault if len(self) + at_most <= MAX_FACTS else self._admit

    def _admit(self, fact: str, amount: Amount) -> None:
        """Fields are what there can be no end of, so they alone are turned away at first."""
        if len(self) < (MAX_FACTS if fact.startswith(("field:", "length:", "listed:")) else 2 * MAX_FACTS):
            self[fact] = amount
        else:
            self.setdefault(OVERFLOWED, amount)


class Snapshot(dict[Place, Counts]):
    """The counts of each place, over some runs."""

    def at(self, place: Place) -> Counts:
        if (counts := self.get(place)) is None:
            counts = self[place] = Counts()
        return counts

    def add(self, observation: Observation) -> None:
        self.at(observation.place).add(observation)

    def merge(self, other: "Snapshot") -> None:
        for place, counts in other.items():
            self.at(place).merge(counts)
