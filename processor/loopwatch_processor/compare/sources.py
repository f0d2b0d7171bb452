"""Where the sides come from: a store, which has observations by the minute, or trace files, which have each run's."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Final, Protocol

from loopwatch_core.model.steps import Origin
from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.common.nanoseconds import HOUR, MINUTE, SECOND
from loopwatch_processor.compare import estimates
from loopwatch_processor.compare.estimates import Worth, place_of
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.counts import Counts, Observation, Place, Snapshot
from loopwatch_processor.pipeline.details import is_detail
from loopwatch_processor.pipeline.observations import Observer
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.store import observations, queries
from loopwatch_processor.store.observations import Period
from loopwatch_processor.store.rows import LATEST, Count, Filter, Labels
from loopwatch_processor.store.store import Store

_BY_THE_MINUTE: Final = 6 * HOUR
_MOSTLY: Final = 0.8
_FINDINGS_SAMPLED: Final = 2_000
_MOST_STRETCHES: Final = 2_000
_NAMES: Final = ("service", "environment", "version", "policy")

Scope = tuple[str, str]  # a service and its environment
Timeline = list[tuple[int, Snapshot]]  # by the start of each stretch, oldest first


@dataclass
class Side:
    """The runs of a baseline or of a candidate."""

    wanted: Filter
    snapshot: Snapshot
    timeline: Callable[[Filter, Collection[Place]], Timeline]  # as fine as is quick to read
    is_by_period: bool
    label: str = ""

    @property
    def scopes(self) -> set[Scope]:
        return {place[:2] for place in self.snapshot}

    @property
    def runs(self) -> int:
        return _total(self.snapshot, "roots")

    @property
    def steps(self) -> int:
        return _total(self.snapshot, "calls")


def _total(snapshot: Snapshot, fact: str) -> int:
    return sum(counts[fact].count for counts in snapshot.values() if fact in counts)


class Source(Protocol):
    def extent(self) -> tuple[int, int] | None:
        """The range of time that holds all runs."""

    def releases(self, wanted: Filter) -> list[Count]:
        """Enough to tell which services, versions and policies there are, and when each was first seen."""

    def sides(self, *wanted: Filter) -> list[Side]:
        """Counted alike, so that they can be compared."""


def _is_wanted(wanted: Filter, labels: Labels | Origin) -> bool:
    """A drill's faults are made on purpose, so they count only where they are asked for."""
    given = ((name, getattr(wanted, name)) for name in _NAMES)
    is_drill = labels.environment == DRILL and not wanted.environment
    return not is_drill and all(value in (None, getattr(labels, name)) for name, value in given)


class Traces:
    """A sink of the pipeline that keeps each trace's observations."""

    def __init__(self) -> None:
        self._observer = Observer()
        self.observations: dict[bytes, list[Observation]] = defaultdict(list)  # by trace

    def on_judged(self, judged: Judged) -> None:
        if found := self._observer.observe(judged):
            self.observations[judged.trace_id] += found

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """Those are not compared."""

    def extent(self) -> tuple[int, int] | None:
        starts = [trace[0].at for trace in self.observations.values()]
        return (min(starts), max(starts) + 1) if starts else None

    def releases(self, wanted: Filter) -> list[Count]:
        firsts = {each.origin: trace[0].at for trace in reversed(self._traces(wanted)) for each in trace}
        about = ((origin.service, origin.environment, origin.version, origin.policy, "") for origin in firsts)
        return [Count(Labels("run", *names), 1, at, "") for names, at in zip(about, firsts.values(), strict=True)]

    def sides(self, *wanted: Filter) -> list[Side]:
        return [Side(each, added_up(self._traces(each)), self._timeline, False) for each in wanted]

    def _traces(self, wanted: Filter) -> list[list[Observation]]:
        """A trace has one time, so that no period cuts it in two."""
        since, until = wanted.since or 0, LATEST if wanted.until is None else wanted.until
        traces = sorted((t for t in self.observations.values() if since <= t[0].at < until), key=lambda t: t[0].at)
        origins = {each.origin for trace in traces for each in trace}
        origins = {origin for origin in origins if _is_wanted(wanted, origin)}
        return [kept for trace in traces if (kept := [each for each in trace if each.origin in origins])]

    def _timeline(self, wanted: Filter, places: Collection[Place]) -> Timeline:
        traces = self._traces(wanted)
        size = -(-len(traces) // _MOST_STRETCHES) or 1
        stretches = (traces[at : at + size] for at in range(0, len(traces), size))
        return [(some[0][0].at, added_up(some, places)) for some in stretches]


def added_up(traces: Iterable[list[Observation]], places: Collection[Place] | None = None) -> Snapshot:
    snapshot = Snapshot()
    for trace in traces:
        for each in trace:
            if places is None or each.place in places:
                snapshot.add(each)
    return snapshot


class Stored:
    """For one question, since it remembers what it has read. `scope` narrows that to a service."""

    def __init__(self, store: Store, scope: Filter | None = None) -> None:
        self._store = store
        with store.database.read() as connection:
            self._series = observations.places(connection, scope or Filter())
        self._sums: dict[Period, dict[int, Counts]] = {}

    def extent(self) -> tuple[int, int] | None:
        return self._store.extent()

    def releases(self, wanted: Filter) -> list[Count]:
        return self._store.totals(wanted, ("run", "step"))

    def sides(self, *wanted: Filter) -> list[Side]:
        """A store's older part may have counts and no observations. Where a side has much of that, counts serve."""
        snapshots = [self.observed(each) for each in wanted]
        totals = [[c for c in self._store.totals(w) if c.labels.environment != DRILL or w.environment] for w in wanted]
        calls = (
            sum(c.total for c in each if c.labels.what == "step" and c.labels.outcome != "paused") for each in totals
        )
        if all(_total(each, "calls") >= _MOSTLY * counted for each, counted in zip(snapshots, calls, strict=True)):
            return [Side(*each, self._timeline, True) for each in zip(wanted, snapshots, strict=True)]
        sides = []
        troubles = [estimates.troubles_by_run(self._store.finding_sample(each, _FINDINGS_SAMPLED)) for each in wanted]
        for each, observed, counted, own in zip(wanted, snapshots, totals, troubles, strict=True):
            worths = estimates.worths_of(counted, own, troubles)
            snapshot = _with_details(estimates.snapshot_of(counted, worths), observed)
            sides.append(Side(each, snapshot, partial(self._estimated_timeline, worths), True))
        return sides

    def observed(self, wanted: Filter, is_kept: Callable[[Labels], bool] = lambda _: True) -> Snapshot:
        places = {
            key: place_of(each) for key, each in self._series.items() if _is_wanted(wanted, each) and is_kept(each)
        }
        snapshot = Snapshot()
        with self._store.database.read() as connection:
            for period in queries.periods_of(connection, wanted) if places else ():
                if period not in self._sums:
                    sums = self._sums[period] = defaultdict(Counts)
                    for _, series_id, counts in observations.read(connection, [period], self._series):
                        sums[series_id].merge(counts)
                for series_id in places.keys() & self._sums[period].keys():
                    snapshot.at(places[series_id]).merge(self._sums[period][series_id])
        return snapshot

    def _periods(self, wanted: Filter) -> list[Period]:
        """Minutes for a short range, and else hours, with minutes at the ends."""
        first, last = self.extent() or (0, 0)
        since, until = max(first, wanted.since or 0) // MINUTE * 60, min(last, wanted.until or last) // MINUTE * 60
        with self._store.database.read() as connection:
            hours = range(since // 3600 * 3600, until, 3600)
            if (until - since) * SECOND <= _BY_THE_MINUTE and any(queries.has_minutes(connection, at) for at in hours):
                return [(60, since, until)]
        first_hour, last_hour = min(until, -(-since // 3600) * 3600), max(since, until // 3600 * 3600)
        return [(60, since, first_hour), (3600, first_hour, last_hour), (60, last_hour, until)]

    def _timeline(self, wanted: Filter, places: Collection[Place]) -> Timeline:
        series = {key: place_of(each) for key, each in self._series.items() if _is_wanted(wanted, each)}
        series = {key: place for key, place in series.items() if place in places}
        stretches: dict[int, Snapshot] = defaultdict(Snapshot)
        periods = self._periods(wanted)
        with self._store.database.read() as connection:
            for start, series_id, counts in observations.read(connection, periods, series):
                stretches[start * SECOND].at(series[series_id]).merge(counts)
        return sorted(stretches.items())

    def _estimated_timeline(self, worths: dict[Place, Worth], wanted: Filter, places: Collection[Place]) -> Timeline:
        by_start: dict[int, list[Count]] = defaultdict(list)
        periods = self._periods(wanted)
        with self._store.database.read() as connection:
            for count in queries.timeline_at(connection, wanted, periods, lambda each: place_of(each) in places):
                by_start[count.start].append(count)
        observed = dict(self._timeline(wanted, places))
        return [
            (start, _with_details(estimates.snapshot_of(counts, worths), observed.get(start, Snapshot())))
            for start, counts in sorted(by_start.items())
        ]


def _with_details(snapshot: Snapshot, observed: Snapshot) -> Snapshot:
    """Details are shares of one another, so those that there are can be compared."""
    for place in snapshot.keys() & observed.keys():
        snapshot[place].merge({fact: each for fact, each in observed[place].items() if is_detail(fact)})
    return snapshot
