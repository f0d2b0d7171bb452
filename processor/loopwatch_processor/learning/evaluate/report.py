"""The results, for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Final, get_args

from loopwatch_core.cases import Share, TaskState
from loopwatch_processor.learning.evaluate.judge import QUESTIONS
from loopwatch_processor.learning.evaluate.results import SHARES, ScoredRun
from loopwatch_processor.terminal import plain, table

_HEADINGS: Final = ("case", "trace", "state", "tool choice", "completeness", "accuracy")
_NOTES_SHOWN: Final = 8


def text_report(results: Sequence[ScoredRun]) -> str:
    heading, *rows = table([_HEADINGS, *map(_row, results)], "<<<>>>")
    lines = [heading]
    for row, result in zip(rows, results, strict=True):
        notes = result.scores.notes
        lines += [row, *(f"    {plain(note, 160)}" for note in notes[:_NOTES_SHOWN])]
        lines += [f"    and {len(notes) - _NOTES_SHOWN:,} more"] * (len(notes) > _NOTES_SHOWN)
    return "\n".join([*lines, "", *_summary(results), *_judged(results), ""])


def _names(result: ScoredRun) -> tuple[str, str]:
    return plain(result.attempt.case.name, 40), result.attempt.traces[-1].id.hex()[:12]


def _row(result: ScoredRun) -> tuple[str, ...]:
    return *_names(result), result.scores.state.replace("_", " "), *(_percent(result.value(name)) for name in SHARES)


def _percent(share: Share) -> str:
    if isinstance(share, float):
        return f"{share if share == 1 else min(share, 0.99):.0%}"  # a fault is never rounded away
    return share or "-"


def _summary(results: Sequence[ScoredRun]) -> Iterator[str]:
    states = Counter(result.scores.state for result in results)
    counts = ", ".join(f"{states[state]:,} {state.replace('_', ' ')}" for state in get_args(TaskState) if states[state])
    yield f"{len(results):,} run(s) of {len({result.attempt.case.name for result in results}):,} case(s): {counts}"
    rows = []
    for name in SHARES:
        shares = [result.value(name) for result in results]
        known = [share for share in shares if isinstance(share, float)]
        unknown = f", and {shares.count('unknown'):,} unknown" if "unknown" in shares else ""
        rows.append((name.replace("_", " "), _percent(fmean(known) if known else None), f"of {len(known):,}{unknown}"))
    yield from table(rows, "<><")


def _judged(results: Sequence[ScoredRun]) -> Iterator[str]:
    if results[0].answers:
        yield f"\nModel-labelled, by {plain(results[0].judge_model)}. None of this counts in the figures above."
        rows = [(*_names(result), *result.answers.values()) for result in results]
        yield from table([("case", "trace", *QUESTIONS), *rows], "<" * (2 + len(QUESTIONS)))
