"""Tries the model on the past, in time order, against what needs no model."""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from loopwatch_processor.learning.forecast import trend
from loopwatch_processor.learning.forecast.history import DAY, HORIZON, WEEK, History
from loopwatch_processor.learning.forecast.model import Model, TrainingExample
from loopwatch_processor.learning.forecast.outlook import Backtest

_FOLDS: Final = 4
_FIRST_SHARE: Final = 0.3  # of the examples, that are only ever learnt from
_DRAWS: Final = 2_000
# One hour's rate is so noisy that any average beats it. So "no change" is the best of these windows, in hindsight.
_WINDOWS: Final = (1, 3, 6, 12, DAY, 3 * DAY, WEEK, 10 * WEEK)


def folds(known: Sequence[TrainingExample]) -> Iterator[tuple[list[TrainingExample], Sequence[TrainingExample]]]:
    """What to learn from and what to try it on. An example is learnt only once its outcome would have been known."""
    first = int(len(known) * _FIRST_SHARE)
    size = -(-(len(known) - first) // _FOLDS)
    for start in range(first, len(known), size):
        yield [each for each in known if each.hour + HORIZON <= known[start].hour], known[start : start + size]


def backtest(history: History, known: Sequence[TrainingExample]) -> Backtest:
    tried: list[TrainingExample] = []
    predicted: list[float] = []
    for learnt, asked in folds(known):
        tried += asked
        predicted += Model(learnt).predict(asked)
    unchanged = [[each.level for each in tried]]
    unchanged += ([_recent_rate(history, each, hours) for each in tried] for hours in _WINDOWS)
    trends = [each.level + sum(trend.effects(history, each.hour).values()) for each in tried]

    weights, outcomes = np.array([each.weight for each in tried]), np.array([each.outcome for each in tried])
    losses = weights * (np.clip([predicted, trends, *unchanged], 0, 1) - outcomes) ** 2
    model, plain, *no_change = map(float, np.sqrt(losses.sum(axis=1) / weights.sum()))
    # The errors of neighbouring hours go together, so a day is one piece of evidence.
    _, days = np.unique([(each.hour - tried[0].hour) // DAY for each in tried], return_inverse=True)
    p_value = max(_luck(np.bincount(days, rival - losses[0])) for rival in losses[1:])
    return Backtest(int(days.max()) + 1, {"model": model, "trend": plain, "no_change": min(no_change)}, p_value)


def _recent_rate(history: History, example: TrainingExample, hours: int) -> float:
    share = history.passed(example.hour, hours)
    return share.rate if share.total else example.level


def _luck(leads: "np.typing.NDArray[np.float64] | np.typing.NDArray[np.intp]") -> float:
    """How often the days would add up to such a lead if each were as likely to be lost as won."""
    flipped = np.random.default_rng(0).integers(0, 2, (_DRAWS, len(leads)))
    return (1 + int(((flipped * leads).sum(axis=1) <= 0).sum())) / (1 + _DRAWS)
