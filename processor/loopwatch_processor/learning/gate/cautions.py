"""Reasons to doubt a comparison. They are reported, and reject nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final

from msgspec import Struct

from loopwatch_processor.learning.evaluations.results import CONTENT, PRODUCTION, SETUP
from loopwatch_processor.learning.gate.paired import ALPHA, paired
from loopwatch_processor.learning.gate.sides import GateSide, Pair, only_in
from loopwatch_processor.wording import named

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
