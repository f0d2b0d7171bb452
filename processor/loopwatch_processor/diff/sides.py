"""One of the two things that are compared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.diff.measures import Measure, Scope
from loopwatch_processor.diff.sources import CountSource
from loopwatch_processor.rates import Share
from loopwatch_processor.store.rows import Count, Filter, Labels


class Stretch(NamedTuple):
    """A minute, an hour or a trace."""

    start: int
    share: Share
    first_hit: tuple[int, str] | None  # its time and its trace


class Side:
    def __init__(self, label: str, source: CountSource, wanted: Filter) -> None:
        self.label, self.source, self.wanted = label, source, wanted
        # A drill's faults are made on purpose.
        counts = source.totals(wanted)
        self._totals = _by_labels(each for each in counts if each.labels.environment != DRILL or wanted.environment)
        self.totals = {labels: sum(each.total for each in counts) for labels, counts in self._totals.items()}

    @property
    def scopes(self) -> set[Scope]:
        return {(labels.service, labels.environment) for labels in self.totals}

    def total(self, what: str) -> int:
        return sum(total for labels, total in self.totals.items() if labels.what == what)

    def share(self, measure: Measure) -> Share:
        hits, total = (sum(self.totals.get(labels, 0) for labels in part) for part in (measure.hits, measure.among))
        return Share(min(hits, total), total)

    def first_hit(self, measure: Measure) -> tuple[int, str] | None:
        return min(((each.first_at, each.first_trace_id) for each in _of(self._totals, measure.hits)), default=None)

    def runs(self, measure: Measure) -> list[Share]:
        """Only for a source whose totals are by run."""
        return [stretch.share for stretch in _stretches(self._totals, measure, by_trace=True)]

    def timeline(self, measure: Measure) -> list[Stretch]:
        return _stretches(self._timeline, measure)

    def close_up(self, measure: Measure, since: int, until: int) -> list[Stretch]:
        since, until = max(since, self.wanted.since or 0), min(until, self.wanted.until or until)
        counts = self.source.timeline(replace(self.wanted, since=since, until=until)) if since < until else []
        return _stretches(_by_labels(counts), measure)

    @cached_property
    def _timeline(self) -> dict[Labels, list[Count]]:
        return _by_labels(self.source.timeline(self.wanted))


def _by_labels(counts: Iterable[Count]) -> dict[Labels, list[Count]]:
    grouped = defaultdict(list)
    for count in counts:
        grouped[count.labels].append(count)
    return dict(grouped)


def _of(counts: dict[Labels, list[Count]], wanted: frozenset[Labels]) -> Iterator[Count]:
    return (count for labels in wanted for count in counts.get(labels, ()))


def _stretches(counts: dict[Labels, list[Count]], measure: Measure, by_trace: bool = False) -> list[Stretch]:
    def key(count: Count) -> tuple[int, str]:
        return count.start, count.first_trace_id if by_trace else ""

    totals: dict[tuple[int, str], int] = defaultdict(int)
    hits: dict[tuple[int, str], list[Count]] = defaultdict(list)
    for count in _of(counts, measure.among):
        totals[key(count)] += count.total
    for count in _of(counts, measure.hits):
        hits[key(count)].append(count)
    stretches = []
    for place in sorted(totals.keys() | hits.keys()):
        found = sum(count.total for count in hits[place])
        first = min(((count.first_at, count.first_trace_id) for count in hits[place]), default=None)
        # A signal may be counted in the minute before the step that it is a share of.
        stretches.append(Stretch(place[0], Share(found, max(found, totals[place])), first))
    return stretches
