"""One use of the gate: it loads both sides, decides, and records the verdict where there is a store.

The store and the pipeline are imported where they are used, so that comparing two files loads neither.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.wording import file_name, named
from loopwatch_processor.learning.gate.checks import Background, Caution, GateLimits
from loopwatch_processor.learning.gate.decision import GateVerdict, decide
from loopwatch_processor.learning.gate.sides import GateSide, match_numeric_ids
from loopwatch_processor.learning.results.model import DEFAULT_NAME, CaseResult, common_scale, number_runs, read_results

if TYPE_CHECKING:
    from loopwatch_processor.store.database import Database


def fill_in_ignored(
    sides: Mapping[str, GateSide], traces: Sequence[str], rules: Rules, database: "Database | None"
) -> list[Caution]:
    """`sides` are by their role."""
    lacking = [result for side in sides.values() for result in side.results if result.ignored is None]
    traced = [result for result in lacking if result.trace_id]
    if traces and lacking:
        _from_files(traced, traces, rules)
        return _about_the_rest(sides)
    if traced and database is not None:
        _from_store(traced, database)
    return []


def _from_files(results: Sequence[CaseResult], paths: Sequence[str], rules: Rules) -> None:
    from loopwatch_processor.pipeline.analysis import analyze

    tally = analyze(paths, rules)
    ignored = {trace_id for trace_id, signal in tally.signals if signal.response == "ignored"}
    known = {trace_id.hex(): int(trace_id in ignored) for trace_id in tally.traces}
    for result in results:
        result.ignored = known.get(result.trace_id)


def _from_store(results: Sequence[CaseResult], database: "Database") -> None:
    """If the store knows some of the traces, the others were uneventful."""
    from loopwatch_processor.learning.gate.repository import ignored_failures

    if known := ignored_failures(database, (result.trace_id for result in results)):
        for result in results:
            result.ignored = known.get(result.trace_id, 0)


def _about_the_rest(sides: Mapping[str, GateSide]) -> list[Caution]:
    unknown = {role: sum(result.ignored is None for result in side.results) for role, side in sides.items()}
    for role, side in sides.items():
        if unknown[role] == len(side.results):
            raise UsageError(f"No `trace_id` of the {role} is in the files given to --traces.")
    total = sum(unknown.values())
    return [Caution("traces", f"{total:,} runs have no trace in the files given to --traces.")] if total else []


@dataclass(frozen=True)
class GateRequest:
    """The two sides that the gate is to compare, and the user's options."""

    baseline: Sequence[str]  # files, or one `version:V` or `policy:NAME@VERSION`
    candidate: Sequence[str]
    limits: GateLimits = field(default_factory=GateLimits)
    baseline_name: str | None = None
    candidate_name: str | None = None
    evaluation: str | None = None
    service: str | None = None
    scale: float | None = None
    reset_golden: bool = False
    traces: Sequence[str] = ()
    changed: Sequence[str] = ()


def is_stored(given: str) -> bool:
    """Whether a side names results in the store, and not a file."""
    return given.startswith(("version:", "policy:")) and not Path(given[:200]).exists()


class Gating:
    """One use of the gate. Making it loads both sides."""

    def __init__(self, request: GateRequest, rules: Rules, database: "Database | None") -> None:
        self._request, self._rules, self._database = request, rules, database
        before, after = self._load(request.baseline, request.candidate), self._load(request.candidate, request.baseline)
        self._doubts = _take_as_one_evaluation(before, after) if request.evaluation is None else []
        self._evaluation = _choose_evaluation(before + after, request.evaluation)
        before, after = self._chosen(before, "baseline"), self._chosen(after, "candidate")
        if alike := match_numeric_ids(before, after):
            how = f"Ids that match only as numbers are taken for the same case ({len(alike):,})"
            self._doubts.append(Caution("numeric_ids", f"{how}: {named(alike, 5)}."))
        scale = request.scale or common_scale(before, after)
        self._baseline, self._candidate = GateSide("", before, scale), GateSide("", after, scale)
        self._baseline.name = request.baseline_name or _name(self._baseline, self._candidate, request.baseline[0])
        self._candidate.name = request.candidate_name or _name(self._candidate, self._baseline, request.candidate[0])
        self._service = request.service or self._candidate.label("service")

    def decide(self) -> GateVerdict:
        sides = {"baseline": self._baseline, "candidate": self._candidate}
        doubts = self._doubts + fill_in_ignored(sides, self._request.traces, self._rules, self._database)
        verdict = decide(self._baseline, self._candidate, self._request.limits, self._background())
        if self._database is None and "@" in (self._request.candidate_name or ""):
            doubts.append(Caution("unrecorded", "With no store, `policy promote` will not see this. Add --data."))
        verdict.cautions.extend(doubts)
        return verdict

    def record(self, verdict: GateVerdict) -> None:
        if self._database is None:
            return
        from loopwatch_processor.learning.gate.repository import GateRecord, GateRecords

        records, now = GateRecords(self._database), time.time_ns()
        if verdict.accepted:
            best = {case.case: max(case.best, case.mean or 0.0) for case in verdict.golden}
            records.keep_best_means(self._service, self._evaluation, best, now, self._request.reset_golden)
        records.add(
            GateRecord(
                at=now,
                baseline=verdict.baseline.name,
                candidate=verdict.candidate.name,
                accepted=verdict.accepted,
                gain_shown=verdict.gain_shown,
                service=self._service,
                evaluation=self._evaluation,
                set_hash=verdict.candidate.set_hash,
                cases=verdict.test.cases,
                baseline_mean=verdict.baseline.mean,
                candidate_mean=verdict.candidate.mean,
                p_value=verdict.test.p_gain,
                reasons="\n".join(f"{check.name}: {check.message}" for check in verdict.failed),
            )
        )

    def _load(self, given: Sequence[str], other: Sequence[str]) -> list[CaseResult]:
        results = []
        for number, source in enumerate(given):
            part = self._from_store(source, other[0]) if is_stored(source) else read_results(source)
            number_runs(part)
            for result in part:
                result.run = f"{number}/{result.run}"
            results += part
        return results

    def _from_store(self, wanted: str, other: str) -> list[CaseResult]:
        from loopwatch_processor.learning.gate import repository

        if self._database is None:
            raise UsageError(f"{wanted} is read from the store. Give --data the folder of `loopwatch serve`.")
        results = repository.results(self._database, wanted, self._request.service, other if is_stored(other) else "")
        if len(services := sorted({result.labels.get("service", "unknown") for result in results})) > 1:
            raise UsageError(f"Several services have {wanted}: {named(services)}. Choose one with --service.")
        return results

    def _chosen(self, results: list[CaseResult], role: str) -> list[CaseResult]:
        if chosen := [result for result in results if result.evaluation in ("", self._evaluation)]:
            return chosen
        names = named(sorted({result.evaluation for result in results}))
        raise UsageError(f"The {role} has no evaluation named {self._evaluation}. It has: {names}.")

    def _background(self) -> Background:
        if self._database is None:
            return Background(changed=self._request.changed)
        from loopwatch_processor.learning.gate import repository

        records, results = repository.GateRecords(self._database), self._baseline.results + self._candidate.results
        golden = () if self._request.reset_golden else self._baseline.golden | self._candidate.golden
        return Background(
            records.best_means(self._service, self._evaluation, golden),
            records.last_set_hash(self._service, self._evaluation),
            repository.production_traces(self._database, (result.trace_id for result in results)),
            self._request.changed,
        )


def _take_as_one_evaluation(before: Sequence[CaseResult], after: Sequence[CaseResult]) -> list[Caution]:
    """With one name on each side there is nothing to choose: a file's `name` often stands for its run."""
    names = before[0].evaluation, after[0].evaluation
    has_one_each = all(len({result.evaluation for result in side}) == 1 for side in (before, after))
    if not (has_one_each and all(names)) or names[0] == names[1]:
        return []
    for result in (*before, *after):
        result.evaluation = ""
    return [Caution("mixed", f"The two sides name different evaluations: {named(names)}.")]


def _choose_evaluation(results: Sequence[CaseResult], wanted: str | None) -> str:
    names = sorted({result.evaluation for result in results} - {""})
    if wanted is None and len(names) > 1:
        raise UsageError(f"The results are of several evaluations: {named(names)}. Choose one with --evaluation.")
    return wanted or next(iter(names), DEFAULT_NAME)


def _name(side: GateSide, other: GateSide, source: str) -> str:
    """By what tells it from the other side, so that a policy gets no credit for a release."""
    if is_stored(source):
        return source.partition(":")[2]
    telling = (side.label(label) for label in ("policy", "version") if side.label(label) != other.label(label))
    return next(filter(None, telling), file_name(source))
