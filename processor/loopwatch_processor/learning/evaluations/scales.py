"""The score that stands for 100 points."""

from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import Final

from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.evaluations.results import CaseResult

_USUAL: Final = (5.0, 10.0, 100.0)
_SLACK: Final = 2.0  # a score from 0 to 1 may overshoot, with a bonus or with noise


def scale_of(scores: Iterable[float]) -> float:
    top = max(map(abs, scores), default=0.0)
    return 1.0 if top < _SLACK else next((scale for scale in _USUAL if top <= scale), top)


def common_scale(baseline: Sequence[CaseResult], candidate: Sequence[CaseResult]) -> float:
    """Refuses a mix of scales, which would pass for a huge gain or loss."""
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
