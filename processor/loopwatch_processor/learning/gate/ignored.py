"""Whether a run ignored a failure, where its result does not say: from trace files, or else from the store."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from loopwatch_core.errors import UsageError
from loopwatch_core.rules import Rules
from loopwatch_processor.learning.evaluations.results import CaseResult
from loopwatch_processor.learning.gate.cautions import Caution
from loopwatch_processor.learning.gate.sides import GateSide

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
    from loopwatch_processor.report.analysis import analyze

    tally = analyze(paths, rules)
    ignored = {trace_id for trace_id, signal in tally.signals if signal.response == "ignored"}
    known = {trace_id.hex(): int(trace_id in ignored) for trace_id in tally.traces}
    for result in results:
        result.ignored = known.get(result.trace_id)


def _from_store(results: Sequence[CaseResult], database: "Database") -> None:
    """If the store knows some of the traces, the others were uneventful."""
    from loopwatch_processor.learning.gate.stored import ignored_failures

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
