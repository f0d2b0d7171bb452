"""Makes the report on every service. As a program, it is the child process that `serve` leaves this work to."""

import logging
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile
from math import isnan
from typing import Final, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.health import Figure
from loopwatch_processor.common.nanoseconds import HOUR
from loopwatch_processor.compare.comparison import compare, traced
from loopwatch_processor.compare.rates import SIGNIFICANCE, Share
from loopwatch_processor.compare.render import sentence
from loopwatch_processor.compare.sources import Scope, Stored
from loopwatch_processor.compare.weeks import shift_of
from loopwatch_processor.learning.forecast.model import (
    DAY,
    FEWEST_EVALUATIONS,
    HORIZON,
    LOW_PERIODS_TO_ALERT,
    WEEK,
    Backtest,
    Effect,
    Forecast,
    ForecastReport,
    Histories,
    History,
    Outlook,
    Verdict,
    Week,
    WeekChange,
    WeekComparison,
    figures_of,
    trend_effects,
)
from loopwatch_processor.learning.forecast.regression import features
from loopwatch_processor.learning.forecast.repository import histories
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store

log = logging.getLogger(__name__)

_FEWEST: Final = 30  # independent observations in each week, to say that nothing clearly changed
_CHANGES_SHOWN: Final = 5
_CALLS_THAT_GO_TOGETHER: Final = 3  # at least: a run that meets a failure tends to meet it again


def compare_weeks(history: History) -> list[WeekComparison]:
    """Of the figures that either week has."""
    hours = [_figures(history, hour) for hour in range(history.last + 1 - 2 * WEEK, history.last + 1)]
    timelines = {name: [hour[name] for hour in hours] for name in hours[0]}
    sides = {name: (each[:WEEK], each[WEEK:]) for name, each in timelines.items() if any(hour.total for hour in each)}
    weeks = {name: (_week(last), _week(this)) for name, (last, this) in sides.items()}
    tested = [name for name, both in weeks.items() if all(week.rate is not None for week in both)]
    found = []
    for name, (last, this) in weeks.items():
        clustering = 1 if name == "pass_rate" else _CALLS_THAT_GO_TOGETHER
        old, new = ([Share(hour.good, hour.counted) for hour in week] for week in sides[name])
        shift = shift_of(old, new, clustering, len(tested)) if name in tested else None
        if shift is not None and shift.is_clear:
            verdict: Verdict = "better" if shift.rose else "worse"
            found.append(WeekComparison(name, last, this, verdict, shift.p_value, shift.hours, shift.share.rate))
        else:
            is_enough = shift is not None and min(last.counted, this.counted) >= _FEWEST * clustering
            verdict = "no_clear_change" if is_enough else "too_few_to_tell"
            found.append(WeekComparison(name, last, this, verdict, shift.p_value if shift else None))
    return found


def _changes_of_the_week(store: Store, wanted: Filter, now: int) -> dict[Scope, list[WeekChange]]:
    """What `diff` finds between the two weeks, in each service."""
    cut = (now // HOUR + 1 - WEEK) * HOUR
    last, this = Stored(store, wanted).sides(
        replace(wanted, since=max(0, cut - WEEK * HOUR), until=cut), replace(wanted, since=cut)
    )
    found: dict[Scope, list[WeekChange]] = defaultdict(list)
    for change in traced(compare(last, this)).changes if last.scopes & this.scopes else ():
        if len(of_service := found[change.measure.place[:2]]) < _CHANGES_SHOWN:
            of_service.append(WeekChange(change.direction, sentence(change)))
    return found


def _figures(history: History, hour: int) -> dict[str, Figure]:
    passed, total = map(int, history.passes[hour])
    return {"pass_rate": Figure(passed, total, total, total, 0), **figures_of(history.tallies[hour])}


def _week(hours: Sequence[Figure]) -> Week:
    good, counted = sum(hour.good for hour in hours), sum(hour.counted for hour in hours)
    whole = Figure(good, counted, sum(hour.judged for hour in hours), sum(hour.total for hour in hours), 0)
    return Week(whole.rate, whole.coverage, counted)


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
        return Method("trend", trend_effects, reason)
    try:
        from loopwatch_processor.learning.forecast import regression
    except ImportError as error:
        log.debug("no model: %s", error)
        return Method("trend", trend_effects, _NO_EXTRA)
    except OSError as error:  # its wheel relies on the system's OpenMP
        log.debug("no model: %s", error)
        return Method("trend", trend_effects, "LightGBM cannot load. Install OpenMP: libgomp1, or libomp on macOS.")
    known = regression.examples(past, hours)
    result = regression.backtest(past, known)
    rivals = 'both "no change" and the trend'
    if result.p_value > SIGNIFICANCE:
        return Method("trend", trend_effects, f"The model did not beat {rivals} by more than luck.", result)
    return Method("model", regression.Model(known).effects, f"The model beat {rivals} by more than luck.", result)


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


_ONLY_TESTED: Final = " For want of real outcomes, the pass rate is that of test cases and model-labelled evaluations."


def make_report(store: Store, settings: Settings, wanted: Filter, now: int) -> ForecastReport:
    """The outlook of each service that the filter lets through, as of `now`."""
    with store.database.read() as connection:
        found, left_out = histories(connection, wanted, settings.pass_rate_evaluation, now)
    changes = _changes_of_the_week(store, wanted, now)
    outlooks = [replace(_outlook(scope, each, settings), changes=changes[scope]) for scope, each in found.items()]
    outlooks.sort(key=lambda each: (not (each.forecast and each.forecast.alert), each.service, each.environment))
    return ForecastReport(now, settings.pass_rate_evaluation, outlooks, left_out)


def _outlook(scope: Scope, both: Histories, settings: Settings) -> Outlook:
    past, recent, only_tested = both
    caveat = _ONLY_TESTED if only_tested else ""
    if not recent.has_level(recent.last):
        return Outlook(*scope, None, _why_none(recent, settings.pass_rate_evaluation) + caveat, compare_weeks(past))
    method = choose(past)
    made = forecast(method, recent, recent.last, settings.pass_rate_floor)
    return Outlook(*scope, made, method.reason + caveat, compare_weeks(past))


def _why_none(recent: History, name: str | None) -> str:
    which = "evaluations" if name is None else f"evaluations named {name!r}"
    if count := int(recent.passed(recent.last, DAY).total):
        return f"It takes {FEWEST_EVALUATIONS} {which} in the last 24 hours, and there were {count}."
    return (
        f"The last 24 hours had no {which} that passed or failed. They come from `loopwatch.feedback()`, "
        "`gen_ai.evaluation.result` events and `loopwatch evaluations import`."
    )


def _main() -> int:
    """The settings come on standard input, where no other user can read the database's password."""
    if hasattr(os, "nice"):
        os.nice(10)
    settings = Settings(**msgspec.json.decode(sys.stdin.buffer.read()))
    try:
        with Store.open(settings) as store:
            sys.stdout.buffer.write(msgspec.json.encode(make_report(store, settings, Filter(), time.time_ns())))
    except UsageError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(_main())
