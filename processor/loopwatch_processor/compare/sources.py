"""Where counts come from: a store, which has them by the minute, or trace files, which have them by the run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Final, NamedTuple, Protocol

from msgspec.structs import replace

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.compare.by_labels import Measure, Scope
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.store.rows import LATEST, SECOND, Count, Filter, Labels
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.store import Store

MINUTE: Final = 60 * SECOND
HOUR: Final = 60 * MINUTE
_BY_THE_MINUTE: Final = 6 * HOUR
_SAMPLE: Final = 2_000
_NAMES: Final = ("service", "environment", "version", "policy", "agent", "step")


class CountSource(Protocol):
    def extent(self) -> tuple[int, int] | None:
        """The range of time that holds all counts."""

    def totals(self, wanted: Filter) -> list[Count]:
        """A set of labels may stand in several."""

    def timeline(self, wanted: Filter) -> list[Count]:
        """Those with one `start` belong to one stretch of time. It is as fine as is quick to read."""

    def hits_by_run(self, wanted: Filter, hits: frozenset[Labels]) -> Counter[str] | None:
        """By trace, from a sample. None if the totals are by run already."""


class Stored:
    """For one question, since it remembers what it has read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._hours: dict[Filter, dict[int, list[Count]]] = {}  # by a filter without its times, and the hour

    def extent(self) -> tuple[int, int] | None:
        return self._store.extent()

    def totals(self, wanted: Filter) -> list[Count]:
        return self._store.totals(wanted)

    def timeline(self, wanted: Filter) -> list[Count]:
        first, last = self.extent() or (0, 0)
        since, until = max(first, wanted.since or 0), min(last, wanted.until or last)
        if until - since <= _BY_THE_MINUTE:
            return self._store.timeline(wanted, 60) or self._store.timeline(wanted, 3600)
        first_hour, last_hour = -(-since // HOUR) * HOUR, until // HOUR * HOUR
        return [
            *self._store.timeline(replace(wanted, since=since, until=first_hour), 60),
            *self._by_the_hour(replace(wanted, since=None, until=None), range(first_hour, last_hour, HOUR)),
            *self._store.timeline(replace(wanted, since=last_hour, until=until), 60),
        ]

    def hits_by_run(self, wanted: Filter, hits: frozenset[Labels]) -> Counter[str]:
        """A step that failed, found nothing or was dropped has a finding, and that names its trace."""
        verdicts = {(hit.outcome, hit.reason) for hit in hits if hit.what != "step" or hit.outcome != "ok"}
        codes = tuple({hit.code for hit in hits if hit.code})
        found = self._store.finding_sample(replace(wanted, codes=codes), _SAMPLE) if verdicts else []
        steps = {(trace, step) for trace, step, labels in found if (labels.outcome, labels.reason) in verdicts}
        return Counter(trace.hex() for trace, _ in steps)

    def _by_the_hour(self, scope: Filter, hours: range) -> list[Count]:
        """Each way to cut a week in two asks for the same hours."""
        known = self._hours.setdefault(scope, {})
        if unread := [hour for hour in hours if hour not in known]:
            known.update((hour, []) for hour in range(unread[0], unread[-1] + HOUR, HOUR))
            for count in self._store.timeline(replace(scope, since=unread[0], until=unread[-1] + HOUR), 3600):
                known[count.start].append(count)
        return [count for hour in hours for count in known[hour]]


class Traces:
    """A sink of the pipeline that counts as the store does, and keeps each trace's counts apart."""

    def __init__(self, rules: Rules) -> None:
        self._sink = StoreSink(rules)
        self._counts: list[Count] = []
        self._starts: dict[str, int] = {}

    def on_judged(self, judged: Judged) -> None:
        self._sink.on_judged(judged)
        batch, trace_id = self._sink.take(), judged.trace_id.hex()
        found = [(series_id, total, at) for (_, series_id), (total, at, _) in batch.totals.items()]
        found += ((series_id, 1, at) for _, _, series_id, at, *_ in batch.signals + batch.findings)
        for series_id, total, at in found:
            start = self._starts.setdefault(trace_id, at)  # one for the trace, so that no period cuts it in two
            self._counts.append(Count(batch.series[series_id], total, at, trace_id, start))

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """Those are not compared."""

    def extent(self) -> tuple[int, int] | None:
        starts = [count.start for count in self._counts]
        return (min(starts), max(starts) + 1) if starts else None

    def totals(self, wanted: Filter) -> list[Count]:
        given = [(name, getattr(wanted, name)) for name in _NAMES if getattr(wanted, name) is not None]
        since, until = wanted.since or 0, LATEST if wanted.until is None else wanted.until
        return [
            count
            for count in self._counts
            if since <= count.start < until and all(getattr(count.labels, name) == value for name, value in given)
        ]

    timeline = totals

    def hits_by_run(self, wanted: Filter, hits: frozenset[Labels]) -> None:
        return None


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
