"""LightGBM, which learns how far the pass rate moves from where it is. Only this and the back-test need the extra."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import lightgbm
import numpy as np

from loopwatch_processor.learning.forecast.features import features
from loopwatch_processor.learning.forecast.history import HORIZON, History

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
