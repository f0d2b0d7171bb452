"""One run of one case, read from a file's rows; the scale of its score, and the spread between repeated runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, median_low, stdev
from typing import Final

from msgspec import Struct

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.wording import named
from loopwatch_processor.learning.results import sheets
from loopwatch_processor.learning.results.sheets import Row, read_rows

_COMPLETE: Final = 0.9
_LATEST_RUNS: Final = 20


def spread(scores: Iterable[tuple[str, str, float]]) -> float | None:
    """Of (run, case, score), newest first: the standard deviation of the runs' means. None without two whole runs.

    A run that is still going, or that took only some cases, would look like noise. So it is left out, and the others
    are compared on the cases that all of them have.
    """
    runs: dict[str, dict[str, float]] = {}
    for run, case, score in scores:
        runs.setdefault(run, {}).setdefault(case, score)
    latest = list(runs.values())[:_LATEST_RUNS]
    largest = max(latest, key=len, default={})
    whole = [run for run in latest if len(run.keys() & largest.keys()) >= _COMPLETE * len(largest)]
    shared = [case for case in largest if all(case in run for run in whole)]
    if len(whole) < 2 or not shared:
        return None
    return stdev(fmean(run[case] for case in shared) for run in whole)


DEFAULT_NAME: Final = "default"
PRODUCTION: Final = ("production", "prod", "live")
SETUP: Final = ("model", "prompt_version", "tools", "temperature")  # as is each column that starts with `config_`
CONTENT: Final = ("input", "expected", "set_hash")
_LABELS: Final = frozenset(("service", "environment", "version", "policy", "source", "source_trace_id", "prompt"))
_KEPT: Final = _LABELS | {*SETUP, *CONTENT}
_BLIND_SPLITS: Final = ("blind", "holdout")


class CaseResult(Struct, gc=False):
    """The result of one run of one case."""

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
    """The results in a file. Where there is no `run`, it is left empty: see `number_runs`."""
    rows = read_rows(path)
    results = [_result(row) for row in rows]
    _name_evaluations(results, [sheets.cell_text(row, "name") for row in rows])
    first: dict[tuple[str, ...], CaseResult] = {}
    for result in results:
        key = (*series_of(result), result.case, result.run)
        if result.run and first.setdefault(key, result) is not result:
            earlier = first[key].place.rpartition(", ")[2]
            raise UsageError(f"{result.place}: run {result.run[:40]!r} of case {result.case[:60]!r} repeats {earlier}.")
    return results


def number_runs(results: Iterable[CaseResult]) -> None:
    """Numbers the results that have no `run`. A case that comes again was run again."""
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
    score, is_share = sheets.score(row)
    return CaseResult(
        case=sheets.cell_text(row, "case"),
        score=score,
        is_share=is_share,
        run=sheets.cell_text(row, "run"),
        evaluation=sheets.cell_text(row, "evaluation"),
        golden=sheets.flag(row, "golden"),
        blind=_is_blind(row),
        difficulty=sheets.word_in(row, "difficulty"),
        tokens=sheets.amount(row, "tokens"),
        turns=sheets.amount(row, "turns"),
        ignored=sheets.amount(row, "ignored"),
        trace_id=sheets.trace_id(row),
        labels={name: sheets.cell_text(row, name) for name in row.cells if name in _KEPT or name.startswith("config_")},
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
        return sheets.flag(row, "blind")
    return True if sheets.word_in(row, "split") in _BLIND_SPLITS else None


_USUAL: Final = (5.0, 10.0, 100.0)
_SLACK: Final = 2.0  # a score from 0 to 1 may overshoot, with a bonus or with noise


def scale_of(scores: Iterable[float]) -> float:
    top = max(map(abs, scores), default=0.0)
    return 1.0 if top < _SLACK else next((scale for scale in _USUAL if top <= scale), top)


def common_scale(baseline: Sequence[CaseResult], candidate: Sequence[CaseResult]) -> float:
    """The scale of both sides' scores. A mix is refused, as it would pass for a huge gain or loss."""
    sides = [[result for result in side if result.score and not result.is_share] for side in (baseline, candidate)]
    for low, high in (sides, sides[::-1]):
        if low and high and max(result.score for result in low) <= 1 and _typical(high) >= _SLACK:
            raise _mixed(low[0], max(high, key=_size))
    both = sides[0] + sides[1]
    if both and _typical(both) <= 1 and _size(largest := max(both, key=_size)) > 10:
        raise _mixed(min(both, key=_size), largest)
    return scale_of(result.score for result in both)


def _size(result: CaseResult) -> float:
    return abs(result.score)


def _typical(results: Sequence[CaseResult]) -> float:
    return median_low(map(_size, results))


def _mixed(low: CaseResult, high: CaseResult) -> UsageError:
    return UsageError(
        f"The scores seem to be on two scales: {low.score:g} ({low.place}) and {high.score:g} ({high.place}). "
        "Convert them, or give the highest possible score with --scale if they are right."
    )
