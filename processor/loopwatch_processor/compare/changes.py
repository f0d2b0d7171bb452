"""A measure that moved, and which of many such changes explains the others."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Final, get_args

from loopwatch_core.model.findings import rank
from loopwatch_processor.compare.measures import TYPES, Direction, Measure, Sample, explains
from loopwatch_processor.pipeline.counts import Counts, Snapshot

_DIRECTIONS: Final = get_args(Direction)
_CAUSES_FIRST: Final = {name: number for number, name in enumerate(TYPES)}
_ENOUGH_TO_EXPLAIN: Final = 0.5  # a cause reached at least this share as many runs as its symptom
_CAUSES_TRIED: Final = 12  # the largest of each service


@dataclass(eq=False)
class Change:
    measure: Measure
    before: Sample
    after: Sample
    direction: Direction
    p_value: float  # corrected for all the comparisons
    runs: float  # about how many of the candidate's it made a difference to
    began: int | None = None
    first_trace_id: str | None = None
    related: list["Change"] = field(default_factory=list)  # symptoms of the same cause

    @property
    def rose(self) -> bool:
        return self.after.rate > self.before.rate

    @property
    def summary(self) -> str:
        if self.measure.name == "presence":
            return ("appeared, and fails often" if self.measure.value else "appeared") if self.rose else "vanished"
        return self.measure.words


def ranked(changes: Iterable[Change], candidate: Snapshot) -> list[Change]:
    """One entry for each cause, the worst first, with its symptoms as `related`."""
    entries = _merged(changes, lambda change: change.measure.place, _closeness_to_the_cause)
    entries = sorted(_merged(entries, _cause, _harm), key=_harm)
    causes: dict[Hashable, list[Change]] = defaultdict(list)
    for entry in entries:
        if len(of_service := causes[entry.measure.place[:2]]) < _CAUSES_TRIED:
            of_service.append(entry)
    explained: set[Change] = set()
    for entry in reversed(entries):  # so that of two that might explain each other, the lesser is the symptom
        others = (each for each in causes[entry.measure.place[:2]] if each is not entry and each not in explained)
        alike = (each for each in others if _explains(each, entry, candidate))
        if cause := min(alike, key=lambda each: each.measure.place.agent != entry.measure.place.agent, default=None):
            _absorb(cause, entry)
            explained.add(entry)
    return [entry for entry in entries if entry not in explained]


def _merged(
    changes: Iterable[Change], group_of: Callable[[Change], Hashable], order: Callable[[Change], tuple[float, ...]]
) -> list[Change]:
    groups: dict[Hashable, list[Change]] = defaultdict(list)
    for change in sorted(changes, key=order):
        groups[group_of(change)].append(change)
    for head, *others in groups.values():
        for other in others:
            _absorb(head, other)
    return [group[0] for group in groups.values()]


def _absorb(head: Change, other: Change) -> None:
    head.related += [other, *other.related]
    other.related = []


def _closeness_to_the_cause(change: Change) -> tuple[float, ...]:
    measure = change.measure
    return _DIRECTIONS.index(change.direction), _CAUSES_FIRST[measure.name], rank(measure.value), -change.runs


def _cause(change: Change) -> Hashable:
    """One tool that breaks for several agents is one cause. So are the steps that come or go with one agent."""
    measure, place = change.measure, change.measure.place
    if measure.name == "presence":
        return place.runs, change.summary, change.direction
    return place._replace(agent="") if place.step else place, measure.name, measure.value, change.direction


def _explains(cause: Change, symptom: Change, candidate: Snapshot) -> bool:
    if symptom.direction not in (cause.direction, "changed") or cause.runs < _ENOUGH_TO_EXPLAIN * symptom.runs:
        return False
    counts = (candidate.get(each.measure.place) or Counts() for each in (cause, symptom))
    return explains(cause.measure, symptom.measure, *counts)


def _harm(change: Change) -> tuple[float, ...]:
    """What befalls an agent or a run as a whole has often begun in one of its calls."""
    measure = change.measure
    is_of_the_whole = measure.place.kind in ("", "agent") and measure.name not in ("delivery", "missing_signals")
    is_only_a_cost = measure.type.family == "behaviour" and measure.name not in ("presence", "skipped")
    return _DIRECTIONS.index(change.direction), is_only_a_cost, is_of_the_whole, not measure.place.kind, -change.runs
