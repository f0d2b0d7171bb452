"""Two sides compared: which steps correspond, what changed in them, and since when."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import starmap
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.wording import service_name
from loopwatch_processor.compare import rates
from loopwatch_processor.compare.changes import Change, ranked
from loopwatch_processor.compare.rates import SIGNIFICANCE
from loopwatch_processor.compare.significance import find_changes, p_value_of
from loopwatch_processor.compare.sources import Scope, Side
from loopwatch_processor.compare.timelines import Timelines
from loopwatch_processor.pipeline.counts import ESTIMATED, Place, Snapshot

_FEW_RUNS: Final = 30
_FEW_STRETCHES: Final = 3
_MANY_STRETCHES: Final = 10
_STEPS_TRACED: Final = 20  # so that the cost does not grow with the number of steps that changed


@dataclass
class Comparison:
    """What differs between a baseline and a candidate, with the changes ranked."""

    baseline: Side
    candidate: Side
    comparisons: int
    changes: list[Change]  # ranked
    notes: list[str] = field(default_factory=list)
    counterparts: dict[Place, Place] = field(default_factory=dict)  # in the baseline, where they have another name

    @property
    def is_worse(self) -> bool:
        return any(change.direction == "worse" for change in self.changes)


def compare(
    baseline: Side, candidate: Side, tries: int = 1, agent: str | None = None, step: str | None = None
) -> Comparison:
    """By the sides' totals alone, so `traced` is to follow.

    `tries` is how many pairs of sides are looked at in all. `agent` and `step` narrow what is told.
    """
    scopes, notes = _scopes(baseline, candidate)
    names = {place: Place(*scopes[place[:2]], *place[2:]) for place in baseline.snapshot if place[:2] in scopes}
    old = Snapshot({names[place]: baseline.snapshot[place] for place in names if agent in (None, place.agent)})
    new = Snapshot({p: c for p, c in candidate.snapshot.items() if p[:2] in scopes and agent in (None, p.agent)})
    counterparts = {name: place for place, name in names.items() if name != place}
    for was, now in replaced_models(old, new):
        old[now], counterparts[now] = old.pop(was), counterparts.get(was, was)
        if step in (None, now.step):
            notes.append(f"The model of {now.agent} was {was.step} and is {now.step}. The two are compared.")
    changes, comparisons = find_changes(old, new, tries, only=lambda place: step in (None, place.step))
    for name, side in (("baseline", baseline), ("candidate", candidate)):
        if 0 < side.runs < _FEW_RUNS:
            notes.append(f"The {name} has only {side.runs} run(s), so only a large change can show.")
    return Comparison(baseline, candidate, comparisons, ranked(changes, new), notes, counterparts)


def traced(found: Comparison) -> Comparison:
    """Follows the changes through time: adds when each began, and drops those of a rate that always swings so much."""
    changes = [*found.changes, *(symptom for change in found.changes for symptom in change.related)]
    places = set(list(dict.fromkeys(change.measure.place for change in changes))[:_STEPS_TRACED])
    timelines = Timelines(found.baseline, found.candidate, places, found.counterparts)
    for change in changes:
        change.related = []
        _trace(change, timelines, places, found.baseline.snapshot, found.candidate.snapshot)
    found.changes = ranked((each for each in changes if each.p_value <= SIGNIFICANCE), found.candidate.snapshot)
    return found


def _trace(change: Change, timelines: Timelines, places: Collection[Place], *sides: Snapshot) -> None:
    measure, before, after = change.measure, change.before, change.after
    if measure.place not in places:
        first = measure.first_hit(sides[1].get(measure.place, {})) if change.rose else None
        change.first_trace_id = first[1].hex() if first else None
        return
    old, new = timelines.of(measure)
    if old and new and old[-1].start < new[0].start:  # else the sides ran at once, and swung alike
        swing = max(rates.unsteadiness([stretch.share for stretch in side]) for side in (old, new))
    else:
        swing = 1.0
    hits = [stretch.share.hits for stretch in (*old, *new) if stretch.share.hits]
    is_estimated = any(ESTIMATED in side.get(measure.place, ()) for side in sides)
    if is_estimated and len(hits) < _FEW_STRETCHES and len(old) + len(new) >= _MANY_STRETCHES:
        swing = max(swing, (before.hits + after.hits) / max(1, len(hits)))  # they may all be of one stuck run
    if swing > 1 and timelines.are_periods:
        change.p_value *= max(1.0, p_value_of(before, after, swing) / p_value_of(before, after))
    change.began, change.first_trace_id = timelines.onset(measure, change.rose, old, new, swing)


def replaced_models(old: Snapshot, new: Snapshot) -> list[tuple[Place, Place]]:
    """Where an agent has one model in place of another, those are one step."""
    models: dict[Place, tuple[list[Place], list[Place]]] = defaultdict(lambda: ([], []))
    for place in old.keys() ^ new.keys():
        if place.kind == "model":
            models[place.runs][place in new].append(place)
    return sorted((gone[0], come[0]) for gone, come in models.values() if len(gone) == len(come) == 1)


def _scopes(baseline: Side, candidate: Side) -> tuple[dict[Scope, Scope], list[str]]:
    """Those that are compared, each with the one that it counts as."""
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
