"""The gate's checks and cautions. A check that fails rejects the change; a caution is a doubt that is only reported."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Final, Literal

from msgspec import Struct

from loopwatch_processor.common.wording import named, p_text
from loopwatch_processor.learning.gate.paired import ALPHA, Paired, cases_needed, paired
from loopwatch_processor.learning.gate.sides import GateSide, Pair, only_in
from loopwatch_processor.learning.results.model import CONTENT, PRODUCTION, SETUP

_NOISY: Final = 0.05


class Caution(Struct, frozen=True):
    kind: str
    message: str


class Background(Struct, frozen=True):
    """What is known beyond the two sides."""

    best_means: Mapping[str, float] = {}
    last_set_hash: str | None = None
    production_traces: frozenset[str] = frozenset()
    changed: Sequence[str] = ()  # by the user's own account


def about_the_set(baseline: GateSide, candidate: GateSide, background: Background) -> Iterator[Caution]:
    for role, side, other in (("baseline", baseline, candidate), ("candidate", candidate, baseline)):
        if lone := only_in(side, other):
            yield Caution("unmatched", f"Only in the {role}, and left out ({len(lone):,}): {named(lone)}.")
        if mixed := [name for name in ("service", "version", "policy") if len(side.labels.get(name, ())) > 1]:
            values = named(sorted(side.labels[mixed[0]]), 5)
            yield Caution("mixed", f"The {role} has more than one {mixed[0]}, and they are averaged: {values}.")
    edited = _edited(baseline, candidate)
    if edited or baseline.cases.keys() != candidate.cases.keys():
        hashes = f"The set's hash changed, from {baseline.set_hash} to {candidate.set_hash}."
        yield Caution("set_changed", f"{hashes} Edited: {named(edited)}." if edited else hashes)
    elif background.last_set_hash not in (None, candidate.set_hash):
        hashes = f"from {background.last_set_hash} to {candidate.set_hash}"
        yield Caution("set_changed", f"The set's hash changed since the last stored verdict, {hashes}.")
    if leaked := _leaked(baseline, candidate, background.production_traces):
        why = "so the change may have been fitted to them"
        yield Caution("leaked", f"Cases leaked from production into the set, {why} ({len(leaked):,}): {named(leaked)}.")


def about_the_change(baseline: GateSide, candidate: GateSide, background: Background) -> Iterator[Caution]:
    changed = sorted({*background.changed, *_changed(baseline, candidate)})
    if len(changed) > 1:
        yield Caution("several_changes", f"More than one thing changed at once: {named(changed)}.")


def about_the_scores(pairs: Sequence[Pair], gain_shown: bool, spreads: Sequence[float | None]) -> Iterator[Caution]:
    blind = [pair.change for pair in pairs if pair.blind]
    if blind and gain_shown and sum(blind) < 1e-9:
        yield Caution("blind", f"The {len(blind):,} blind cases did not gain: the change may fit only the others.")
    for level in sorted({pair.difficulty for pair in pairs} - {""}):
        if gain_shown and paired([pair.change for pair in pairs if pair.difficulty == level]).p_loss < ALPHA:
            yield Caution("difficulty", f"Cases of difficulty {level[:60]} got significantly worse.")
    if (widest := max(spread or 0.0 for spread in spreads)) > _NOISY:
        yield Caution("spread", f"Runs of the same side differ by {widest * 100:.1f} points, which is more than 5.")


def _edited(baseline: GateSide, candidate: GateSide) -> list[str]:
    """By the columns that both sides have."""
    columns = [column for column in CONTENT if column in baseline.labels and column in candidate.labels]
    remarked = baseline.golden ^ candidate.golden if baseline.golden and candidate.golden else set()
    return [
        case
        for case in sorted(baseline.cases.keys() & candidate.cases.keys())
        if case in remarked or (columns and baseline.content(case, columns) != candidate.content(case, columns))
    ]


def _leaked(baseline: GateSide, candidate: GateSide, production_traces: frozenset[str]) -> list[str]:
    return sorted(
        {
            result.case
            for result in baseline.results + candidate.results
            if result.trace_id in production_traces
            or "source_trace_id" in result.labels
            or result.labels.get("source", "").lower() in PRODUCTION
        }
    )


def _changed(baseline: GateSide, candidate: GateSide) -> list[str]:
    columns = [name for name in baseline.labels if name in (*SETUP, "prompt") or name.startswith("config_")]
    changed = [name for name in columns if candidate.labels.get(name, baseline.labels[name]) != baseline.labels[name]]
    stamps = [
        {one for stamp in side.labels.get("policy", ()) for one in stamp.split(",")} for side in (baseline, candidate)
    ]
    policies = {f"policy {one.rpartition('@')[0] or one}" for one in stamps[0] ^ stamps[1] if "@" in one}
    # A release explains a new model or prompt. A policy changes without one, so there it is a second change.
    versions = baseline.label("version"), candidate.label("version")
    return [*changed, *policies, *(["version"] if policies and all(versions) and len(set(versions)) > 1 else [])]


_USUAL_MARGIN: Final = 0.10
_GOLDEN_SLACK: Final = 0.05
_IGNORED_RISE: Final = 0.10
_FEWEST_FOR_A_GAIN: Final = 5
_ROUNDING: Final = 1e-9

State = Literal["passed", "failed", "skipped"]


class GateLimits(Struct, frozen=True):
    """How much a candidate must gain, and how much it may lose or cost."""

    no_worse: bool = False
    margin: float | None = None  # a loss that `no_worse` has to rule out, even where none is seen
    cost_rise: float = 0.20


class GateCheck(Struct, frozen=True):
    name: str
    state: State
    message: str


class GoldenCase(Struct, frozen=True):
    case: str
    best: float
    mean: float | None  # None if the candidate did not run it
    runs: int

    @property
    def holds(self) -> bool:
        return self.mean is not None and self.mean >= self.best - _GOLDEN_SLACK * abs(self.best) - _ROUNDING


def score(test: Paired, limits: GateLimits) -> GateCheck:
    change = f"{test.mean * 100:+.1f} points"
    if test.p_gain < ALPHA:
        message = f"{change} is a significant gain ({test.method}, {p_text(test.p_gain)})."
        return GateCheck("no worse" if limits.no_worse else "gain", "passed", message)
    if test.p_loss < ALPHA:
        message = f"{change} is a significant loss ({test.method}, {p_text(test.p_loss)})."
        return GateCheck("no worse" if limits.no_worse else "gain", "failed", message)
    if limits.no_worse:
        return _no_worse(test, limits.margin)
    message = f"{change} is not a significant gain ({test.method}, {p_text(test.p_gain)})."
    if test.mean > 0 and test.better < _FEWEST_FOR_A_GAIN:
        message += f" It takes at least {_FEWEST_FOR_A_GAIN} cases that got better."
    return GateCheck("gain", "failed", message)


def _no_worse(test: Paired, given: float | None) -> GateCheck:
    margin = given or _USUAL_MARGIN
    worst, allowed = f"{min(-test.at_least, 1) * 100:.1f}", f"{margin * 100:g}"
    if test.at_least > -margin:
        bound = f"a loss of more than {worst} points is ruled out" if test.at_least < 0 else "any loss is ruled out"
        return GateCheck("no worse", "passed", f"{test.mean * 100:+.1f} points, and {bound} (the margin is {allowed}).")
    if given is None and test.mean >= 0:
        doubt = f"But these cases cannot rule out a loss of {worst} points; --margin would insist on that."
        return GateCheck("no worse", "passed", f"{test.mean * 100:+.1f} points is no loss. {doubt}")
    needed = cases_needed(margin)
    advice = f"It takes at least {needed} cases" if test.cases < needed else "Add cases or runs"
    doubt = f"a loss of {worst} cannot be ruled out (the margin is {allowed})"
    return GateCheck("no worse", "failed", f"{test.mean * 100:+.1f} points, and {doubt}. {advice}, or widen --margin.")


def missing(pairs: Sequence[Pair], baseline: GateSide, lost: Sequence[str], limits: GateLimits) -> GateCheck:
    """A candidate must not gain by crashing on the cases that it would have failed."""
    lowest = min(0.0, *baseline.means.values())
    worst = paired([pair.change for pair in pairs] + [lowest - baseline.means[case] for case in lost])
    if score(worst, limits).state == "failed":
        return GateCheck(
            "missing cases", "failed", f"The result does not hold if these count as failed: {named(lost)}."
        )
    return GateCheck("missing cases", "passed", f"The result holds even if the {len(lost):,} not run count as failed.")


def golden_cases(baseline: GateSide, candidate: GateSide, stored: Mapping[str, float]) -> list[GoldenCase]:
    """The baseline counts as accepted. A new case has only its own mean to keep."""
    cases = []
    for case in sorted(baseline.golden | candidate.golden):
        known = [means[case] for means in (baseline.means, stored) if case in means]
        best = max(known) if known else candidate.means[case]
        cases.append(GoldenCase(case, best, candidate.means.get(case), len(candidate.cases.get(case, ()))))
    return cases


def golden(cases: Sequence[GoldenCase], baseline: GateSide) -> GateCheck:
    if not cases:
        return GateCheck("golden cases", "skipped", "No case is marked golden.")
    fallen = [case for case in cases if not case.holds]
    if not fallen:
        return GateCheck(
            "golden cases", "passed", f"{len(cases):,} of {len(cases):,} keep 95% of their best accepted mean."
        )
    listed = named([_fall(case) for case in fallen])
    message = f"{len(fallen):,} of {len(cases):,} do not keep 95% of their best accepted mean: {listed}."
    if any(case.best > baseline.means.get(case.case, case.best - 1) + _ROUNDING for case in fallen):
        message += " The store holds a better mean than the baseline's; --reset-golden forgets it."
    if any(case.runs == 1 for case in fallen):
        message += " One run is too few to tell a flaky case from a broken one: run these several times."
    return GateCheck("golden cases", "failed", message)


def _fall(case: GoldenCase) -> str:
    how = "not run" if case.mean is None else f"{case.best * 100:.1f} to {case.mean * 100:.1f}"
    return f"{case.case[:60]} ({how})"


def ignored(pairs: Sequence[Pair], baseline: GateSide, candidate: GateSide) -> GateCheck:
    shares = _both_means(pairs, baseline, candidate, "ignored")
    if shares is None:
        return GateCheck(
            "ignored failures", "skipped", "Needs a column named ignored, or trace ids with --traces or a store."
        )
    before, after = shares
    message = f"From {before:.1%} to {after:.1%} of runs; a rise of {_IGNORED_RISE * 100:g} points rejects."
    return GateCheck("ignored failures", "failed" if after - before >= _IGNORED_RISE - _ROUNDING else "passed", message)


def cost(pairs: Sequence[Pair], baseline: GateSide, candidate: GateSide, column: str, limit: float) -> GateCheck:
    name, means = f"cost in {column}", _both_means(pairs, baseline, candidate, column)
    if means is None or not means[0]:
        return GateCheck(name, "skipped", f"Needs a column named {column} on both sides.")
    before, after = means
    rise = after / before - 1
    message = f"From {before:,.1f} to {after:,.1f} a case, {rise:+.1%}; the limit is +{limit * 100:g}%."
    return GateCheck(name, "failed" if rise > limit + _ROUNDING else "passed", message)


def _both_means(
    pairs: Sequence[Pair], baseline: GateSide, candidate: GateSide, column: str
) -> tuple[float, float] | None:
    """Over the cases that have the figure on both sides."""
    before, after = _case_means(baseline, column), _case_means(candidate, column)
    known = [pair.case for pair in pairs if pair.case in before and pair.case in after]
    return (fmean(map(before.__getitem__, known)), fmean(map(after.__getitem__, known))) if known else None


def _case_means(side: GateSide, column: str) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for result in side.results:
        if (value := getattr(result, column)) is not None:
            values.setdefault(result.case, []).append(min(value, 1) if column == "ignored" else value)
    return {case: fmean(known) for case, known in values.items()}
