"""Is this week better than the last? A week is seven days of whole hours, so both hold every weekday."""

from collections.abc import Sequence
from typing import Final

from loopwatch_core.health import Figure
from loopwatch_processor import rates
from loopwatch_processor.learning.forecast.history import DAY, WEEK, History, figures_of
from loopwatch_processor.learning.forecast.outlook import Verdict, Week, WeekComparison
from loopwatch_processor.rates import SIGNIFICANCE, Share

_FEWEST: Final = 30  # independent observations in each week, to say that nothing clearly changed
_CALLS_THAT_GO_TOGETHER: Final = 3  # at least: a run that meets a failure tends to meet it again


def compare_weeks(history: History) -> list[WeekComparison]:
    """Of the figures that either week has."""
    hours = [_figures(history, hour) for hour in range(history.last + 1 - 2 * WEEK, history.last + 1)]
    timelines = {name: [hour[name] for hour in hours] for name in hours[0]}
    sides = {name: (each[:WEEK], each[WEEK:]) for name, each in timelines.items() if any(hour.total for hour in each)}
    weeks = {name: (_week(last), _week(this)) for name, (last, this) in sides.items()}
    tested = [name for name, both in weeks.items() if all(week.rate is not None for week in both)]
    effects = {name: _design_effect(*sides[name], name) for name in tested}
    raw = [rates.p_value(_share(sides[name][0]), _share(sides[name][1]), effects[name]) for name in tested]
    p_values = dict(zip(tested, rates.holm(raw), strict=True))
    return [
        WeekComparison(
            name, last, this, _verdict(last, this, p_values.get(name), effects.get(name, 1)), p_values.get(name)
        )
        for name, (last, this) in weeks.items()
    ]


def _figures(history: History, hour: int) -> dict[str, Figure]:
    passed, total = map(int, history.passes[hour])
    return {"pass_rate": Figure(passed, total, total, total, 0), **figures_of(history.tallies[hour])}


def _share(hours: Sequence[Figure]) -> Share:
    return Share(sum(hour.good for hour in hours), sum(hour.counted for hour in hours))


def _week(hours: Sequence[Figure]) -> Week:
    good, counted = map(int, _share(hours))
    whole = Figure(good, counted, sum(hour.judged for hour in hours), sum(hour.total for hour in hours), 0)
    return Week(whole.rate, whole.coverage, counted)


def _design_effect(last: Sequence[Figure], this: Sequence[Figure], name: str) -> float:
    """A rate that swings from hour to hour, or from day to day, has to move further to mean anything."""
    swings = (
        rates.design_effect([_share(week[at : at + hours]) for at in range(0, WEEK, hours)])
        for week in (last, this)
        for hours in (1, DAY)
    )
    return max(1 if name == "pass_rate" else _CALLS_THAT_GO_TOGETHER, *swings)


def _verdict(last: Week, this: Week, p_value: float | None, design_effect: float) -> Verdict:
    if p_value is None or last.rate is None or this.rate is None:
        return "too_few_to_tell"
    if p_value <= SIGNIFICANCE:
        return "better" if this.rate > last.rate else "worse"
    return "no_clear_change" if min(last.counted, this.counted) >= _FEWEST * design_effect else "too_few_to_tell"
