"""One run of one case, and how a file's rows become those."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Final

from msgspec import Struct

from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.evaluations import cells
from loopwatch_processor.learning.evaluations.sheets import Row, read_rows
from loopwatch_processor.wording import named

DEFAULT_NAME: Final = "default"
PRODUCTION: Final = ("production", "prod", "live")
SETUP: Final = ("model", "prompt_version", "tools", "temperature")  # as is each column that starts with `config_`
CONTENT: Final = ("input", "expected", "set_hash")
_LABELS: Final = frozenset(("service", "environment", "version", "policy", "source", "source_trace_id", "prompt"))
_KEPT: Final = _LABELS | {*SETUP, *CONTENT}
_BLIND_SPLITS: Final = ("blind", "holdout")


class CaseResult(Struct, gc=False):
    case: str
    score: float
    run: str = ""
    is_share: bool = False  # the score is a share of the whole, whatever the scale of the others
    evaluation: str = ""
    golden: bool = False
    blind: bool | None = None  # None where nothing says
    difficulty: str = ""
    tokens: float | None = None
    turns: float | None = None
    ignored: float | None = None  # failures that the agent ignored in this run
    trace_id: str = ""
    labels: dict[str, str] = {}  # what was run, and where the case came from
    place: str = ""


def read_results(path: str) -> list[CaseResult]:
    """Where there is no `run`, it is left empty: see `number_runs`."""
    rows = read_rows(path)
    results = [_result(row) for row in rows]
    _name_evaluations(results, [cells.text(row, "name") for row in rows])
    first: dict[tuple[str, ...], CaseResult] = {}
    for result in results:
        key = (*series_of(result), result.case, result.run)
        if result.run and first.setdefault(key, result) is not result:
            earlier = first[key].place.rpartition(", ")[2]
            raise UsageError(f"{result.place}: run {result.run[:40]!r} of case {result.case[:60]!r} repeats {earlier}.")
    return results


def number_runs(results: Iterable[CaseResult]) -> None:
    """A case that comes again with no `run` was run again."""
    seen: Counter[tuple[str, ...]] = Counter()
    for result in results:
        if not result.run:
            key = (*series_of(result), result.case)
            seen[key] += 1
            result.run = f"#{seen[key]}"


def series_of(result: CaseResult) -> tuple[str, ...]:
    return result.evaluation, *(result.labels.get(name, "") for name in ("service", "environment", "version", "policy"))


def _result(row: Row) -> CaseResult:
    if "case" not in row.cells:
        raise UsageError(f"{row.place} has no `case`. It has: {named(list(row.cells), 8)}.")
    score, is_share = cells.score(row)
    return CaseResult(
        case=cells.text(row, "case"),
        score=score,
        is_share=is_share,
        run=cells.text(row, "run"),
        evaluation=cells.text(row, "evaluation"),
        golden=cells.flag(row, "golden"),
        blind=_is_blind(row),
        difficulty=cells.word_in(row, "difficulty"),
        tokens=cells.amount(row, "tokens"),
        turns=cells.amount(row, "turns"),
        ignored=cells.amount(row, "ignored"),
        trace_id=cells.trace_id(row),
        labels={name: cells.text(row, name) for name in row.cells if name in _KEPT or name.startswith("config_")},
        place=row.place,
    )


def _name_evaluations(results: Sequence[CaseResult], names: Sequence[str]) -> None:
    """`name` stands for `evaluation`, unless it only differs from case to case: then it is the case's title."""
    cases = {result.case for result in results}
    pairs = {(result.case, name) for result, name in zip(results, names, strict=True)}
    if len(set(names)) == 1 or len(pairs) > len(cases):
        for result, name in zip(results, names, strict=True):
            result.evaluation = result.evaluation or name


def _is_blind(row: Row) -> bool | None:
    if "blind" in row.cells:
        return cells.flag(row, "blind")
    return True if cells.word_in(row, "split") in _BLIND_SPLITS else None
