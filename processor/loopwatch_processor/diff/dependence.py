"""Calls in one run are not independent: a run that fails thirty times is one piece of evidence."""

from collections import Counter
from typing import Final, NamedTuple

from msgspec.structs import replace

from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor import rates
from loopwatch_processor.diff.measures import Measure
from loopwatch_processor.diff.sides import Side
from loopwatch_processor.rates import Share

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
