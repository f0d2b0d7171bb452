"""The report as text and as JSON."""

from collections.abc import Iterator
from typing import Any, Final

from loopwatch_processor.common.periods import rfc3339
from loopwatch_processor.common.terminal import plain, table
from loopwatch_processor.common.wording import p_text, percent, service_name
from loopwatch_processor.learning.forecast.model import (
    DAY,
    HORIZON,
    WEEK,
    Backtest,
    Effect,
    Forecast,
    ForecastReport,
    Outlook,
    Week,
    WeekComparison,
)

METHODS: Final = {"model": "the model", "trend": "a plain trend"}
_NOTICEABLE: Final = 0.0005


def as_json(report: ForecastReport) -> dict[str, Any]:
    return {
        "schema": 1,
        "time": rfc3339(report.at),
        "horizon_hours": HORIZON,
        "evaluation": report.evaluation,
        "services": report.services,
        "services_left_out": report.left_out,
    }


def as_text(report: ForecastReport) -> str:
    blocks = ["\n".join(_of_a_service(outlook)) for outlook in report.services]
    if report.left_out:
        blocks.append(f"{report.left_out} quieter services are left out. Name one with --service.")
    return "\n\n".join(blocks) + "\n"


def effect_rows(forecast: Forecast) -> list[tuple[str, str, str, str]]:
    """Of the features that make a difference."""
    return [
        (_words(each.feature), _value(each), _points(each.effect), f"{each.share:.0%}")
        for each in forecast.effects
        if abs(each.effect) >= _NOTICEABLE
    ]


def backtest_sentence(result: Backtest) -> str:
    model, trend, no_change = (f"{100 * result.errors[name]:.1f}" for name in ("model", "trend", "no_change"))
    errors = f'model {model}, trend {trend}, "no change" {no_change}'
    return f"Error in points, back-tested on {result.days} days: {errors} ({p_text(result.p_value)})."


def lately(each: WeekComparison) -> str:
    """For a change that began within the week, which the week's own rate understates."""
    if each.hours is None or each.hours >= WEEK:
        return ""
    period = f"{each.hours} hours" if each.hours <= DAY else f"{each.hours // DAY} days"
    return f"({percent(each.rate)} in the last {period})"


def _of_a_service(outlook: Outlook) -> Iterator[str]:
    yield plain(service_name(outlook.service, outlook.environment), 200)
    reason = plain(outlook.reason)
    lines = list(_of_a_forecast(outlook.forecast, reason)) if outlook.forecast else [f"No forecast. {reason}"]
    if outlook.weeks:
        heading = ("Better than last week?", "last week", "of", "coverage", "this week", "of", "coverage", "", "")
        lines += ["", *table([heading, *map(_week_row, outlook.weeks)], "<>>>>>><<")]
    if outlook.changes:
        lines += ["", *table([(f"{each.direction}:", plain(each.summary)) for each in outlook.changes], "<<")]
    yield from (f"  {line}".rstrip() for line in lines)


def _of_a_forecast(forecast: Forecast, reason: str) -> Iterator[str]:
    now = f"{percent(forecast.pass_rate)} now, of {forecast.evaluations:,} evaluations"
    yield f"Pass rate: {now}. In {HORIZON} hours: {percent(forecast.predicted)}, by {METHODS[forecast.method]}."
    floor = f"below the floor of {forecast.floor * 100:g}%"
    if forecast.alert:
        yield f"ALERT: the forecast has been {floor} for two hours running."
    elif forecast.low_periods:
        yield f"That is {floor}. It alerts if it still is in an hour."
    yield reason
    if forecast.backtest:
        yield backtest_sentence(forecast.backtest)
    if rows := effect_rows(forecast):
        yield ""
        yield from table([("What moves it", "now", "points", "share"), *rows], "<>>>")


def _week_row(each: WeekComparison) -> tuple[str, ...]:
    def cells(week: Week) -> tuple[str, str, str]:
        return percent(week.rate), f"{week.counted:,}", "" if week.coverage is None else percent(week.coverage)

    verdict = f"{_words(each.verdict)} {lately(each)}".strip(), p_text(each.p_value)
    return _words(each.figure), *cells(each.last_week), *cells(each.this_week), *verdict


def _value(each: Effect) -> str:
    if each.value is None:
        return ""
    if each.feature.startswith("pass_rate_against"):
        return _points(each.value)
    return percent(each.value) if each.feature.endswith("_rate") else f"{round(each.value, 2):,.10g}"


def _points(rate: float) -> str:
    return f"{100 * rate:+.1f}"


def _words(name: str) -> str:
    return name.replace("_", " ")
