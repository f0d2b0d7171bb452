"""The LightGBM model, which learns how far the pass rate moves from where it is, with its features and its back-test.

The features of an hour never look at a later one. Only this module needs the `forecast` extra.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import nan
from typing import Final, NamedTuple

import lightgbm
import numpy as np

from loopwatch_processor.learning.forecast.model import (
    DAY,
    HORIZON,
    WEEK,
    Backtest,
    History,
    figures_of,
    part,
    trend_effects,
)


def features(history: History, hour: int) -> dict[str, float]:
    """What has no data is NaN, which LightGBM takes as such."""
    tally, level = history.tallies[hour], history.level(hour).rate
    calls, runs = part(tally, "call"), part(tally, "run")
    return {
        **{name: nan if figure.rate is None else figure.rate for name, figure in figures_of(tally).items()},
        "empty_result_rate": _share(calls, "empty"),
        "silent_failure_rate": _share(calls, "silent"),
        "blocked_call_rate": _share(calls, "blocked"),
        "unheeded_signal_rate": _share(part(tally, "response"), "ignored", "repeated"),
        "failed_run_rate": _share(runs, "failed", "timeout"),
        "findings_per_run": part(tally, "finding").total() / runs.total() if runs else nan,
        "calls_per_run": calls.total() / runs.total() if runs else nan,
        "runs": runs.total(),
        "hour_of_day": history.hour_of_day(hour),
        "pass_rate_against_day": level - history.passed(hour, DAY).rate,
        "pass_rate_against_week": level - history.passed(hour, WEEK).rate,
    }


def _share(counts: Counter[str], *words: str) -> float:
    return sum(counts[word] for word in words) / counts.total() if counts else nan


_FULL_WEIGHT: Final = 50  # evaluations. Or one large batch would outweigh a week
_TREES: Final = 50
# Small and slow to learn, since there are a few hundred noisy rows.
_PARAMETERS: Final = {
    "objective": "l2",
    "learning_rate": 0.08,
    "num_leaves": 5,
    "min_data_in_leaf": 10,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


class TrainingExample(NamedTuple):
    hour: int
    features: list[float]
    level: float
    outcome: float  # the pass rate of the hour that is HORIZON later
    weight: float


def examples(history: History, hours: Sequence[int]) -> list[TrainingExample]:
    def example(hour: int) -> TrainingExample:
        later, level = history.passes[hour + HORIZON], history.level(hour).rate
        return TrainingExample(
            hour, [*features(history, hour).values()], level, later.rate, min(later.total, _FULL_WEIGHT)
        )

    return list(map(example, hours))


class Model:
    def __init__(self, known: Sequence[TrainingExample]) -> None:
        moves = np.array([each.outcome - each.level for each in known])
        rows = lightgbm.Dataset(_matrix(known), moves, weight=np.array([each.weight for each in known]))
        self._booster = lightgbm.train(dict(_PARAMETERS), rows, _TREES)

    def predict(self, asked: Sequence[TrainingExample]) -> list[float]:
        moves = np.asarray(self._booster.predict(_matrix(asked), num_threads=1))
        return [each.level + float(move) for each, move in zip(asked, moves, strict=True)]

    def effects(self, history: History, hour: int) -> dict[str, float]:
        """SHAP values, which add up to the move that is predicted."""
        given = features(history, hour)
        found = np.asarray(self._booster.predict(np.array([[*given.values()]]), pred_contrib=True, num_threads=1))
        return dict(zip([*given, "usual_drift"], map(float, found[0]), strict=True))


def _matrix(rows: Sequence[TrainingExample]) -> "np.typing.NDArray[np.float64]":
    return np.array([each.features for each in rows], dtype=np.float64)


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
    trends = [each.level + sum(trend_effects(history, each.hour).values()) for each in tried]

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
