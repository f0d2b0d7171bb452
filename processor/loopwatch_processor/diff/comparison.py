"""Tests every measure, and keeps those that moved by more than chance and by enough to matter."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import starmap
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_processor import rates
from loopwatch_processor.diff.changes import Change, direction_of, is_worth_telling, qualified
from loopwatch_processor.diff.dependence import evidence_of
from loopwatch_processor.diff.measures import Measure, Place, Scope, measures_of
from loopwatch_processor.diff.onset import onset_of
from loopwatch_processor.diff.ranking import ranked
from loopwatch_processor.diff.sides import Side
from loopwatch_processor.rates import SIGNIFICANCE, Share
from loopwatch_processor.wording import service_name

_FEW_RUNS: Final = 30


@dataclass
class Comparison:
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
