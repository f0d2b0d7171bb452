"""The one comparison: which measures moved between two sets of runs, by more than chance and by enough to matter."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from math import sqrt
from typing import Final, NamedTuple

from msgspec.structs import astuple

from loopwatch_processor.common.health import TOOL_SUCCESS_FLOOR
from loopwatch_processor.compare import rates
from loopwatch_processor.compare.changes import Change
from loopwatch_processor.compare.measures import OF_AMOUNTS, OF_FIELDS, Direction, Measure, Sample, measures_of
from loopwatch_processor.compare.rates import SIGNIFICANCE, Share
from loopwatch_processor.pipeline.counts import ESTIMATED, Counts, Place, Snapshot

# The one-sided p-value of two shares, of which so many units count as one independent observation.
Test = Callable[[Share, Share, float], float]

# The chance of a false alarm is shared out, so that a result's many fields do not drown the few plain signs of harm.
_BUDGET: Final = {"outcomes": 0.25, "staples": 0.25, "type": 0.15, "loop": 0.15, "results": 0.12, "behaviour": 0.08}
_STAPLE: Final = 2 / 3  # the share of the runs that call a step which is hardly ever left out
_OF_THE_WORSE: Final = 0.85  # of each budget. The rest is for changes that are not for the worse
_OF_RUNS_HIT: Final = 0.8  # where there are two tests of one measure
_ONE_MORE_TEST: Final = 2
_RARE: Final = 0.05
_SELDOM: Final = 0.1
_SEVERAL: Final = 5
_STILL_CALLED: Final = 0.6  # a step that is called less than this share as often as before is skipped
_CLEARLY: Final = 2.5  # standard errors
_FIELDS_NAMED: Final = 6
_NOTHING: Final = Counts()


class FoundChanges(NamedTuple):
    changes: list[Change]  # in no order
    comparisons: int


class _Trial(NamedTuple):
    """Measures of one step that have the same numbers are one test."""

    measures: list[Measure]
    before: Sample
    after: Sample


def find_changes(
    baseline: Snapshot,
    candidate: Snapshot,
    tries: int = 1,
    test: Test = rates.p_value,
    only: Callable[[Place], bool] = lambda _: True,
) -> FoundChanges:
    """`tries` is how many pairs are looked at in all. For a pair that is looked at again and again, give a `test`."""
    trials: dict[str, list[_Trial]] = defaultdict(list)
    for budget, trial in _trials(baseline, candidate, only):
        trials[budget].append(trial)
    traffic, changes = _Directions(baseline, candidate), []
    for budget, of_budget in trials.items():
        for (measures, before, after), p_value in _significant(of_budget, tries / _BUDGET[budget], test):
            for measure in _joined(measures):
                if told := traffic.judge(measure, before, after):
                    runs = _runs_affected(measure, before, after, candidate)
                    changes.append(Change(told[0], before, after, told[1], p_value, runs))
    return FoundChanges(_clearest(changes), tries * sum(map(len, trials.values())))


def p_value_of(before: Sample, after: Sample, clustering: float = 1.0, test: Test = rates.p_value) -> float:
    """By the runs' shares. Something that was rare shows sooner in the number of runs that have it at all."""
    shares = Share(before.hits, before.total), Share(after.hits, after.total)
    by_shares = test(*shares, clustering * _variance_ratio(before, after))
    hit = Share(before.runs_hit, before.total), Share(after.runs_hit, after.total)
    agree = (hit[1].rate > hit[0].rate) == (after.rate > before.rate)
    if hit == shares or not agree or min(each.rate for each in hit) > _SELDOM:
        return by_shares
    return min(1.0, by_shares / (1 - _OF_RUNS_HIT), test(*hit, clustering) / _OF_RUNS_HIT)


def _variance_ratio(before: Sample, after: Sample) -> float:
    """Runs of many calls vary less than runs of one call do, but never less than if their calls were independent."""
    total = before.total + after.total
    rate = (before.hits + after.hits) / total
    if not 0 < rate < 1:
        return 1.0
    variance = (before.squares + after.squares) / total - rate * rate
    return min(1.0, max(variance / (rate * (1 - rate)), total / max(total, before.out_of + after.out_of)))


def _trials(baseline: Snapshot, candidate: Snapshot, only: Callable[[Place], bool]) -> Iterator[tuple[str, _Trial]]:
    runs = [_runs_by_service(side) for side in (baseline, candidate)]
    for place in sorted(filter(only, baseline.keys() | candidate.keys())):
        old, new = baseline.get(place, _NOTHING), candidate.get(place, _NOTHING)
        of_runs = [side.get(place.runs, _NOTHING) for side in (baseline, candidate)]
        if not all(of_runs):  # the agent itself came or went
            of_runs = [side.get(place[:2], _NOTHING) for side in runs]
        if ("calls" in old) != ("calls" in new):
            measures = [Measure(place, "presence", "", ("calls",), ("runs",))]
        else:
            is_estimated = ESTIMATED in old or ESTIMATED in new
            measures = [each for each in measures_of(place, old, new) if not (is_estimated and each.name == "skipped")]
        alike: dict[tuple[str, Sample, Sample], list[Measure]] = defaultdict(list)
        for measure in measures:
            before = measure.sample(old, of_runs[0])
            after = measure.sample(new, of_runs[1]) if before.total else before
            if after.total and 0 < before.hits + after.hits < before.total + after.total - 1e-6:
                alike[_budget_of(measure, before, after), before, after].append(measure)
        yield from ((budget, _Trial(same, before, after)) for (budget, before, after), same in alike.items())


def _budget_of(measure: Measure, before: Sample, after: Sample) -> str:
    """It goes by the two sides together, so that it owes nothing to their difference."""
    if measure.name == "skipped" and before.hits + after.hits <= (1 - _STAPLE) * (before.total + after.total):
        return "staples"
    return "type" if measure.name == "shape" else measure.type.family


def _runs_by_service(side: Snapshot) -> dict[tuple[str, str], Counts]:
    runs: dict[tuple[str, str], Counts] = defaultdict(Counts)
    for place, counts in side.items():
        if "runs" in counts:
            runs[place[:2]].merge({"runs": counts["runs"]})
    return runs


def _significant(trials: list[_Trial], factor: float, test: Test) -> Iterator[tuple[_Trial, float]]:
    """Tarone's correction: a p-value is multiplied by the number of tests that had the data to give one as small."""
    suspects, together = [], _across_agents(trials, test)
    for trial in trials:
        measures, before, after = trial
        if telling := [each for each in measures if _is_worth_telling(each, before, after)]:
            is_worse = any(each.direction(after.rate > before.rate) == "worse" for each in telling)
            p_value = min(p_value_of(before, after, test=test), *(together.get(_of_any_agent(m), 1.0) for m in telling))
            p_value /= _OF_THE_WORSE if is_worse else 1 - _OF_THE_WORSE
            if p_value * factor <= SIGNIFICANCE:
                suspects.append((trial._replace(measures=telling), p_value))
    least = sorted(_least_p_value(each, test) for each in trials) if suspects else []
    for trial, p_value in suspects:
        if (corrected := p_value * factor * max(1, bisect_right(least, p_value))) <= SIGNIFICANCE:
            yield trial, corrected


def _across_agents(trials: list[_Trial], test: Test) -> dict[object, float]:
    """The p-values of what moved alike for all the agents that share a step, each of which may have too few runs."""
    shared: dict[object, list[tuple[Measure, Sample, Sample]]] = defaultdict(list)
    for measures, before, after in trials:
        for measure in measures if measures[0].place.kind not in ("", "agent") else ():
            shared[_of_any_agent(measure)].append((measure, before, after))
    p_values = {}
    for key, parts in shared.items():
        is_alike = len(parts) > 1 and len({after.rate > before.rate for _, before, after in parts}) == 1
        if is_alike and all(_is_worth_telling(*part) for part in parts):
            _, *sides = zip(*parts, strict=True)
            before, after = (Sample(*map(sum, zip(*map(astuple, side), strict=True))) for side in sides)
            if (after.rate > before.rate) == (parts[0][2].rate > parts[0][1].rate):
                p_values[key] = _ONE_MORE_TEST * p_value_of(before, after, test=test)
    return p_values


def _of_any_agent(measure: Measure) -> object:
    return measure.place[:2], measure.place[3:], measure.name, measure.value


def _least_p_value(trial: _Trial, test: Test) -> float:
    """What the most lopsided split of the same hits would give, if that would be told."""
    measures, before, after = trial
    hits, ratio, least = before.hits + after.hits, _variance_ratio(before, after), 1.0
    for split in (min(hits, before.total), hits - min(hits, after.total)):
        old, new = Sample(split, before.total), Sample(hits - split, after.total)
        if any(_is_worth_telling(each, old, new) for each in measures):
            least = min(least, test(Share(old.hits, old.total), Share(new.hits, new.total), ratio))
    return least


def _is_worth_telling(measure: Measure, before: Sample, after: Sample) -> bool:
    """With enough traffic any drift is significant, so it must also be large."""
    old, new = before.rate, after.rate
    if measure.direction(new > old) is None:
        return False
    if measure.name == "presence":
        return True
    if measure.name == "skipped":
        return 1 - new <= _STILL_CALLED * (1 - old)
    if measure.type.family in ("outcomes", "loop") and measure.name != "trimmed":
        return rates.differ(old, new)
    # Formats and amounts follow the traffic. Only one that was next to unknown is news, or a great shift.
    low, high = sorted((old, new))
    if low <= _RARE and high >= 4 * low:
        return rates.differ(old, new, 0.02 if measure.name in OF_AMOUNTS else 0.001)
    is_back_to_data = measure.name == "shape" and measure.value in ("object", "list", "array")
    return rates.differ(old, new, 0.25, 6) and not is_back_to_data


def _joined(measures: list[Measure]) -> Iterator[Measure]:
    """Fields that changed alike are one change."""
    by_name: dict[str, list[Measure]] = defaultdict(list)
    for measure in measures:
        by_name[measure.name].append(measure)
    for name, same in by_name.items():
        if name in OF_FIELDS:
            fields = sorted({each.value for each in same}, key=lambda path: (path.count("."), path))
            more = f" and {len(fields) - _FIELDS_NAMED} more" if len(fields) > _FIELDS_NAMED else ""
            yield same[0]._replace(value=", ".join(sorted(fields[:_FIELDS_NAMED])) + more)
        else:
            yield from same


def _clearest(changes: list[Change]) -> list[Change]:
    """Of the marks that an amount has crossed, the one that shows it best."""
    best: dict[object, Change] = {}
    for change in sorted(changes, key=lambda each: -abs(each.after.rate - each.before.rate)):
        place, name, value = change.measure[:3]
        mark = value.partition(" items")[2] if name in OF_AMOUNTS or name == "trimmed" else value
        best.setdefault((place, name, mark), change)
    return list(best.values())


def _runs_affected(measure: Measure, before: Sample, after: Sample, candidate: Snapshot) -> float:
    share = max(abs(after.rate - before.rate), abs(after.runs_hit / after.total - before.runs_hit / before.total))
    counts = candidate.get(measure.place, _NOTHING)
    is_sampled = measure.type.family == "results" or measure.name in OF_AMOUNTS or measure.name == "trimmed"
    whole = counts.get("calls") or counts.get("runs")
    return share * (whole.runs if is_sampled and whole else after.total)


class _Directions:
    """Gives a change its direction, where that depends on what else happened."""

    def __init__(self, baseline: Snapshot, candidate: Snapshot) -> None:
        self._sides = baseline, candidate
        self._steps: dict[tuple[Place, bool], list[Place]] = defaultdict(list)
        for place in baseline.keys() | candidate.keys():
            if place.kind not in ("", "agent"):
                self._steps[place.runs, place.kind == "model"].append(place)
        self._gains: dict[tuple[Place, bool], float] = {}

    def judge(self, measure: Measure, before: Sample, after: Sample) -> tuple[Measure, Direction] | None:
        place, effect = measure.place, after.rate - before.rate
        if measure.name == "skipped":
            return None if self._is_replaced(place, effect) else (measure, "worse")
        if measure.name == "presence" and effect > 0:
            failed = self._failures(place)[1]  # a new step has no rate to be compared with, so the alert's floor serves
            is_failing = failed.runs_hit >= _SEVERAL and 1 - failed.rate < TOOL_SUCCESS_FLOOR
            return (measure._replace(value="failing"), "worse") if is_failing else (measure, "changed")
        if measure.name == "presence":
            is_skipped = place.kind != "agent" and place.runs in self._sides[1]
            return measure, "worse" if is_skipped and not self._is_replaced(place, -effect) else "changed"
        if measure.name == "reason":
            old, new = self._failures(place)
            if (new.rate - old.rate) / effect < 0.5:  # it took the place of another reason
                return measure, "changed"
        direction = measure.direction(effect > 0)
        return (measure, direction) if direction else None

    def _failures(self, place: Place) -> list[Sample]:
        measure = Measure(place, "failed", "", ("failed",), ("calls",))
        return [measure.sample(side.get(place, _NOTHING)) for side in self._sides]

    def _is_replaced(self, place: Place, loss: float) -> bool:
        """Whether the agent's other steps made up for it, as after a shift of traffic or a new name."""
        key = place.runs, place.kind == "model"
        if key not in self._gains:
            moves = [self._move(other) for other in self._steps[key]]
            kept = [(gain, variance) for gain, variance in moves if gain >= -_CLEARLY * sqrt(variance)]
            together, spread = sum(gain for gain, _ in kept), sqrt(sum(variance for _, variance in kept))
            alone = sum(gain for gain, variance in kept if gain > (_CLEARLY + 0.5) * sqrt(variance))
            self._gains[key] = max(alone, together if together > _CLEARLY * spread else 0.0)
        return self._gains[key] >= loss / 2

    def _move(self, place: Place) -> tuple[float, float]:
        """By how much the share of runs that call the step rose, and the variance of that."""
        measure = Measure(place, "presence", "", ("calls",), ("runs",))
        old, new = (measure.sample(side.get(place, _NOTHING), side.get(place.runs)) for side in self._sides)
        if not (old.total and new.total):
            return 0.0, 0.0
        rate = (old.hits + new.hits) / (old.total + new.total)
        return new.rate - old.rate, rate * (1 - rate) * (1 / old.total + 1 / new.total)
