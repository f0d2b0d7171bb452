"""`/forecast`: where each pass rate is heading, and whether this week is better than the last."""

import time
from itertools import pairwise
from math import floor
from typing import Final, NamedTuple

from msgspec.structs import replace
from werkzeug import Response

from loopwatch_processor.learning.forecast import render, repository
from loopwatch_processor.learning.forecast.model import HORIZON, Forecast, ForecastReport
from loopwatch_processor.learning.forecast.service import STALE_AFTER
from loopwatch_processor.web.visit import Route, Tab, Visit

_TICK_EVERY: Final = 12  # hours


class ChartPoint(NamedTuple):
    x: float  # both in percent of the chart
    y: float


class Chart(NamedTuple):
    hours: list[ChartPoint]
    lines: list[tuple[ChartPoint, ChartPoint]]
    now: ChartPoint
    then: ChartPoint
    floor: float
    rates: dict[str, float]  # each label, and its place
    times: dict[str, float]


def forecast(visit: Visit) -> Response:
    report = stored_report(visit)
    is_stale = report is not None and time.time_ns() - report.at > STALE_AFTER
    return visit.page("forecast", report=report, is_stale=is_stale, horizon=HORIZON, chart_of=_chart, words=render)


def _chart(made: Forecast) -> Chart:
    past = len(made.hourly)
    known = {hour + 1 - past: rate for hour, rate in enumerate(made.hourly) if rate is not None}
    lowest = min(0.8, floor(5 * min(made.floor, made.predicted, *known.values())) / 5)

    def point(hour: int, rate: float) -> ChartPoint:
        return ChartPoint(round(100 * (hour + past) / (past + HORIZON), 2), round(100 * (1 - rate) / (1 - lowest), 2))

    hours = {hour: point(hour, rate) for hour, rate in known.items()}
    ticks = [*range(0, -past, -_TICK_EVERY), HORIZON]
    return Chart(
        list(hours.values()),
        [(hours[one], hours[other]) for one, other in pairwise(hours) if other == one + 1],
        point(0, made.pass_rate),
        point(HORIZON, made.predicted),
        point(0, made.floor).y,
        {f"{rate:.0%}": point(0, rate).y for rate in (1, (1 + lowest) / 2, lowest)},
        {f"{hour:+} h" if hour else "now": point(hour, 1).x for hour in ticks},
    )


def stored_report(visit: Visit) -> ForecastReport | None:
    """The latest forecast, narrowed to the service and the environment that are asked for."""
    if (report := repository.latest(visit.store.database)) is None:
        return None
    service, environment = visit.given("service"), visit.given("environment")
    kept = [each for each in report.services if service in (None, each.service)]
    return replace(report, services=[each for each in kept if environment in (None, each.environment)])


ROUTES: Final = [
    Route("/forecast", forecast, tab=Tab("Health", 70, "Forecast", "w")),
]
