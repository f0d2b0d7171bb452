"""Tests every measure, and keeps those that moved by more than chance and by enough to matter."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Final, NamedTuple

from msgspec.structs import replace

from loopwatch_core.errors import UsageError
from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.common.wording import service_name
from loopwatch_processor.compare import rates
from loopwatch_processor.compare.by_labels import Measure, Place, Scope, measures_of
from loopwatch_processor.compare.changes import Change, direction_of, is_worth_telling, qualified, ranked
from loopwatch_processor.compare.rates import SIGNIFICANCE, Share, fits_of_cuts, pooled
from loopwatch_processor.compare.sources import HOUR, MINUTE, Side, Stretch

_LEAST_CAP: Final = 2
_LEAST_ASSUMED_BURST: Final = 3
_FEW_STRETCHES: Final = 3
_MANY_STRETCHES: Final = 10


class RunWeightedRates(NamedTuple):
    """The two rates, with each run cut down to the usual size so that a few stuck ones cannot drown the rest."""

    before: Share
    after: Share
    design_effect: float  # how many of their calls are worth one independent observation


def evidence_of(measure: Measure, baseline: Side, candidate: Side) -> RunWeightedRates:
    sides = baseline, candidate
    at_place = {"agent": measure.place.agent, "step": measure.place.step}
    old, new = (side.source.hits_by_run(replace(side.wanted, **at_place), measure.hits) for side in sides)
    if old is None or new is None:
        return _of_runs(baseline.runs(measure), candidate.runs(measure))
    timelines = ([stretch.share for stretch in side.timeline(measure)] for side in sides)
    unsteadiness = max(map(rates.unsteadiness, timelines))
    before, after = baseline.share(measure), candidate.share(measure)
    if measure.name == "run_state":
        return RunWeightedRates(before, after, unsteadiness)
    if sizes := [*old.values(), *new.values()]:
        cap = max(_LEAST_CAP, rates.usual_size(sizes))
        burst = rates.burst_size(min(size, cap) for size in sizes)
        whole = before.hits + after.hits
        before, after = _capped(before, old, cap), _capped(after, new, cap)
        # The timeline still holds the bursts that were just cut off.
        unsteadiness *= (before.hits + after.hits) / whole
    else:
        burst = _assumed_burst(measure, sides)
    # Where most calls are hits, it is the others that may all come from a few runs.
    others = (before.hits + after.hits) / max(1, sum(side.total("run") for side in sides))
    return RunWeightedRates(before, after, max(burst, others, unsteadiness))


def _of_runs(old: list[Share], new: list[Share]) -> RunWeightedRates:
    cap = rates.usual_size(run.total for run in old + new)
    old, new = ([run if run.total <= cap else Share(run.rate * cap, cap) for run in runs] for runs in (old, new))
    return RunWeightedRates(rates.pooled(old), rates.pooled(new), rates.design_effect(old + new))


def _capped(share: Share, sample: Counter[str], cap: float) -> Share:
    if not sample:
        return share
    kept = share.hits * sum(min(size, cap) for size in sample.values()) / sample.total()
    return Share(kept, share.total - share.hits + kept)


def _assumed_burst(measure: Measure, sides: tuple[Side, Side]) -> float:
    """The store keeps no trace of an uneventful run, so this goes by the length of runs and the spread in time."""
    stretches = [stretch.share for side in sides for stretch in side.timeline(measure)]
    hits = [share.hits for share in stretches if share.hits]
    if len(hits) < _FEW_STRETCHES and len(stretches) >= _MANY_STRETCHES:
        return rates.burst_size(hits)
    calls = sum(
        total
        for side in sides
        for labels, total in side.totals.items()
        if labels.what == "step" and labels.kind in ACTIONS
    )
    per_run = calls / max(1, sum(side.total("run") for side in sides))
    return min(rates.burst_size(hits), max(_LEAST_ASSUMED_BURST, 2 * per_run))


# The log-likelihood by which a cut must beat the border between the sides, as the best of many cuts always gains some.
_CLEARLY_BETTER: Final = 5.0


class Onset(NamedTuple):
    began: int | None = None  # None if the data cannot say
    first_trace_id: str | None = None


def onset_of(measure: Measure, baseline: Side, candidate: Side, design_effect: float) -> Onset:
    rises = candidate.share(measure).rate > baseline.share(measure).rate
    before, after = baseline.timeline(measure), candidate.timeline(measure)
    if not (before and after):
        first = candidate.first_hit(measure)
        return Onset(None, first[1] if first and rises else None)
    in_order = before[-1].start < after[0].start
    if not in_order:
        before = [Stretch(0, pooled(stretch.share for stretch in before), None)]
    timeline, border = before + after, len(before)
    fits = fits_of_cuts([stretch.share for stretch in timeline], rises)
    cut = max(range(len(fits)), key=fits.__getitem__)
    if fits[cut] - fits[border] < _CLEARLY_BETTER * design_effect:
        cut = border
    # If it is there from the candidate's first moment, it may have begun at any time that neither side covers.
    is_known = cut != border or _is_seen_from_its_birth(candidate) or (in_order and _meet(before, after))
    following = timeline[cut:]
    if is_known and in_order and timeline[cut].start - timeline[cut - 1].start >= HOUR:
        following = _to_the_minute(measure, (baseline, candidate), timeline, cut, rises) or following
    first = next((stretch.first_hit for stretch in following if stretch.first_hit), None) if rises else None
    began = first[0] if first else following[0].start
    return Onset(began if is_known else None, first[1] if first else None)


def _is_seen_from_its_birth(side: Side) -> bool:
    return side.wanted.since is None and (side.wanted.version is not None or side.wanted.policy is not None)


def _meet(before: Sequence[Stretch], after: Sequence[Stretch]) -> bool:
    gap = after[0].start - before[-1].start
    covered = before[-1].start - before[0].start + after[-1].start - after[0].start
    return gap <= max(MINUTE, 5 * covered / (len(before) + len(after)))


def _to_the_minute(
    measure: Measure, sides: tuple[Side, Side], timeline: list[Stretch], cut: int, rises: bool
) -> list[Stretch]:
    """Looks again at the hour on either side of the cut, and gives what follows the finer one."""
    since, until = timeline[cut].start - HOUR, timeline[cut].start + HOUR
    near = [stretch for side in sides for stretch in side.close_up(measure, since, until)]
    earlier: Share = pooled(stretch.share for stretch in timeline if stretch.start < since)
    later = [stretch for stretch in timeline if stretch.start >= until]
    shares = [earlier, *(stretch.share for stretch in near), pooled(stretch.share for stretch in later)]
    fits = fits_of_cuts(shares, rises)[1:-1]
    return near[max(range(len(fits)), key=fits.__getitem__) :] + later if near else []


_FEW_RUNS: Final = 30


@dataclass
class Comparison:
    """What differs between a baseline and a candidate, with the changes ranked."""

    baseline: Side
    candidate: Side
    comparisons: int
    changes: list[Change]  # ranked
    notes: list[str] = field(default_factory=list)

    @property
    def is_worse(self) -> bool:
        return any(change.direction == "worse" for change in self.changes)


def compare(
    baseline: Side, candidate: Side, tries: int = 1, agent: str | None = None, step: str | None = None
) -> Comparison:
    """`tries` is how many pairs of sides are looked at in all. `agent` and `step` narrow what is compared."""
    scopes, notes = _scopes(baseline, candidate)
    measures = [
        measure
        for measure in measures_of(baseline.totals.keys() | candidate.totals.keys(), scopes)
        if agent in (None, measure.place.agent) and step in (None, measure.place.step)
    ]
    tests = _tests(measures, baseline, candidate)
    failures = {each.place: (baseline.share(each), candidate.share(each)) for each in measures if each.name == "failed"}
    found = [_tested(test, baseline, candidate) for test in tests]
    changes = []
    for (told, _, effect), p_value in zip(found, rates.holm([p for _, p, _ in found]), strict=True):
        for measure in told if p_value * tries <= SIGNIFICANCE else ():
            before, after = baseline.share(measure), candidate.share(measure)
            measure = qualified(measure, failures.get(measure.place))
            direction = direction_of(measure, before, after, failures.get(measure.place))
            onset = onset_of(measure, baseline, candidate, effect)
            changes.append(Change(measure, before, after, direction, p_value * tries, *onset))
    for name, side in (("baseline", baseline), ("candidate", candidate)):
        if 0 < side.total("run") < _FEW_RUNS:
            notes.append(f"The {name} has only {side.total('run')} run(s), so only a large change can show.")
    return Comparison(baseline, candidate, len(tests) * tries, ranked(changes), notes)


def _tests(measures: list[Measure], baseline: Side, candidate: Side) -> list[list[Measure]]:
    """Measures of one step that have the same numbers are one test. Those too rare to prove anything are none."""
    alike: dict[tuple[Place, Share, Share], list[Measure]] = defaultdict(list)
    for measure in measures:
        before, after = baseline.share(measure), candidate.share(measure)
        if before.total and after.total and rates.least_p_value(before, after) <= SIGNIFICANCE:
            alike[measure.place, before, after].append(measure)
    return list(alike.values())


def _tested(alike: list[Measure], baseline: Side, candidate: Side) -> tuple[list[Measure], float, float]:
    """Those worth telling, their p-value and their design effect. Weighing runs is slow, so it is done last."""
    before, after = baseline.share(alike[0]), candidate.share(alike[0])
    told = [measure for measure in alike if is_worth_telling(measure, before, after)]
    if not told or rates.p_value(before, after) > SIGNIFICANCE:
        return [], 1.0, 1.0
    evidence = evidence_of(told[0], baseline, candidate)
    if (evidence.after.rate > evidence.before.rate) != (after.rate > before.rate):  # a few long runs made it
        return [], 1.0, 1.0
    return told, rates.p_value(*evidence), evidence.design_effect


def _scopes(baseline: Side, candidate: Side) -> tuple[dict[Scope, Scope], list[str]]:
    old, new = baseline.scopes, candidate.scopes
    if len(old) == len(new) == 1 and old != new:  # such as staging and production
        (was,), (now,) = old, new
        note = f"The baseline is {service_name(*was)}, and the candidate is {service_name(*now)}."
        return {was: now, now: now}, [note]
    if not old & new:
        names = (", ".join(sorted(starmap(service_name, scopes))[:5]) for scopes in (old, new))
        raise UsageError("The two sides share no service: the baseline has {}, and the candidate {}.".format(*names))
    notes = [
        f"Left out, as only the {name} has it: {', '.join(sorted(starmap(service_name, only)))}."
        for name, only in (("baseline", old - new), ("candidate", new - old))
        if only
    ]
    return {scope: scope for scope in old & new}, notes
