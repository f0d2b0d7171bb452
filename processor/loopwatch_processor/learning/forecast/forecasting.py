"""Chooses between the model and the trend, and makes the forecast."""

import logging
from collections.abc import Callable
from itertools import takewhile
from math import isnan
from typing import Final, Literal, NamedTuple

from loopwatch_processor.learning.forecast import trend
from loopwatch_processor.learning.forecast.features import features
from loopwatch_processor.learning.forecast.history import DAY, HORIZON, History
from loopwatch_processor.learning.forecast.outlook import LOW_PERIODS_TO_ALERT, Backtest, Effect, Forecast
from loopwatch_processor.rates import SIGNIFICANCE

log = logging.getLogger(__name__)

FEWEST_EXAMPLES: Final = 10 * DAY
_HOURS_SHOWN: Final = 2 * DAY
_NO_EXTRA: Final = 'The model needs LightGBM. In a clone of loopwatch: pip install ".[forecast]"'


class Method(NamedTuple):
    name: Literal["model", "trend"]
    effects: Callable[[History, int], dict[str, float]]
    reason: str
    backtest: Backtest | None = None

    def predict(self, history: History, hour: int) -> float:
        return min(1.0, max(0.0, history.level(hour).rate + sum(self.effects(history, hour).values())))


def choose(past: History) -> Method:
    """The last hour of `past` is under way, and is not learnt from."""
    hours = [hour for hour in range(past.last - HORIZON) if past.passes[hour + HORIZON].total and past.has_level(hour)]
    if len(hours) < FEWEST_EXAMPLES:
        reason = f"The model needs {FEWEST_EXAMPLES} hours with evaluations to learn from, and has {len(hours)}."
        return Method("trend", trend.effects, reason)
    try:
        from loopwatch_processor.learning.forecast import backtest, model
    except ImportError as error:
        log.debug("no model: %s", error)
        return Method("trend", trend.effects, _NO_EXTRA)
    except OSError as error:  # its wheel relies on the system's OpenMP
        log.debug("no model: %s", error)
        return Method("trend", trend.effects, "LightGBM cannot load. Install OpenMP: libgomp1, or libomp on macOS.")
    known = model.examples(past, hours)
    result = backtest.backtest(past, known)
    rivals = 'both "no change" and the trend'
    if result.p_value > SIGNIFICANCE:
        return Method("trend", trend.effects, f"The model did not beat {rivals} by more than luck.", result)
    return Method("model", model.Model(known).effects, f"The model beat {rivals} by more than luck.", result)


def forecast(method: Method, history: History, hour: int, floor: float) -> Forecast:
    """As of the end of that hour, which must have a level."""
    periods = takewhile(history.has_level, range(hour, hour - LOW_PERIODS_TO_ALERT, -1))
    predictions = [method.predict(history, each) for each in periods]
    low_periods = len(list(takewhile(lambda predicted: predicted < floor, predictions)))
    level, shown = history.level(hour), history.passes[max(0, hour + 1 - _HOURS_SHOWN) : hour + 1]
    return Forecast(
        pass_rate=level.rate,
        evaluations=int(level.total),
        predicted=predictions[0],
        predicted_an_hour_ago=predictions[1] if predictions[1:] else None,
        method=method.name,
        floor=floor,
        low_periods=low_periods,
        alert=low_periods >= LOW_PERIODS_TO_ALERT,
        effects=_ranked(method.effects(history, hour), features(history, hour)),
        backtest=method.backtest,
        hourly=[share.rate if share.total else None for share in shown],
    )


def _ranked(effects: dict[str, float], values: dict[str, float]) -> list[Effect]:
    whole, known = sum(map(abs, effects.values())), {name: value for name, value in values.items() if not isnan(value)}
    found = [Effect(name, known.get(name), size, abs(size) / whole if whole else 0.0) for name, size in effects.items()]
    return sorted(found, key=lambda each: -each.share)
