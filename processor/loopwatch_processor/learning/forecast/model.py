"""The forecast's data: a service's past hour by hour, its plain trend, and the outlook that is reported for it.

This module knows nothing of the store. An outlook's fields are public, as JSON. Rates are from 0 to 1.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Final, Literal, NamedTuple

from msgspec import Struct

from loopwatch_processor.common import health
from loopwatch_processor.common.health import health_figures
from loopwatch_processor.common.nanoseconds import HOUR
from loopwatch_processor.compare.rates import Share

DAY: Final = 24  # hours, as are the next two
WEEK: Final = 7 * DAY
HORIZON: Final = 6

FEWEST_EVALUATIONS: Final = 20
_ENOUGH_EVALUATIONS: Final = 100  # a pass rate near 85% is then good to about 4 points

# Counts by what is counted and then by a word: tally["tool"]["failed"].
Tally = Mapping[str, Counter[str]]
_NOTHING: Final[Counter[str]] = Counter()


class History:
    """Hours are numbered from 0, and the last one ends at `until`."""

    def __init__(self, until: int, passes: Sequence[Share], tallies: Sequence[Tally]) -> None:
        self.until, self.passes, self.tallies = until, passes, tallies
        self.last = len(passes) - 1
        self._hits = [0, *accumulate(share.hits for share in passes)]
        self._totals = [0, *accumulate(share.total for share in passes)]

    def passed(self, hour: int, hours: int) -> Share:
        """In so many hours, of which `hour` is the last."""
        start = max(0, hour + 1 - hours)
        return Share(self._hits[hour + 1] - self._hits[start], self._totals[hour + 1] - self._totals[start])

    def level(self, hour: int) -> Share:
        """The pass rate then: of the fewest hours that hold enough evaluations, and at most a day."""
        shares = (self.passed(hour, hours) for hours in range(1, DAY))
        return next((share for share in shares if share.total >= _ENOUGH_EVALUATIONS), self.passed(hour, DAY))

    def has_level(self, hour: int) -> bool:
        return self.passed(hour, DAY).total >= FEWEST_EVALUATIONS

    def hour_of_day(self, hour: int) -> int:
        return (round(self.until / HOUR) - (self.last - hour)) % DAY


class Histories(NamedTuple):
    past: History  # in whole hours of the clock, as the store keeps old counts. It is learnt from
    recent: History  # in hours counted back from now, so that a forecast is never an hour old
    only_tested: bool  # for want of real outcomes, they are of test cases and of a model's labels


def part(tally: Tally, name: str) -> Counter[str]:
    return tally.get(name, _NOTHING)


def figures_of(tally: Tally) -> dict[str, health.Figure]:
    missing, expected = part(tally, "missing").total(), part(tally, "expected").total()
    return health_figures(
        part(tally, "delivery"), missing, expected, tools=part(tally, "tool"), memory_writes=part(tally, "memory_write")
    )


_HOURS: Final = 12
_FEWEST_HOURS: Final = 4
_SIGMAS: Final = 2.5
_DAMPING: Final = 0.5  # a line through a sudden drop falls on, though the rate seldom does


def trend_effects(history: History, hour: int) -> dict[str, float]:
    return {"pass_rate_trend": _DAMPING * HORIZON * _slope(history, hour)}


def _slope(history: History, hour: int) -> float:
    """Of the least-squares line through the last hours' evaluations, less the part of it that chance explains."""
    hours = range(max(0, hour + 1 - _HOURS), hour + 1)
    points = [(at, history.passes[at]) for at in hours if history.passes[at].total]
    if len(points) < _FEWEST_HOURS:
        return 0.0
    whole = history.passed(hour, _HOURS)
    middle = sum(at * share.total for at, share in points) / whole.total
    spread = sum(share.total * (at - middle) ** 2 for at, share in points)
    slope = sum(share.total * (at - middle) * (share.rate - whole.rate) for at, share in points) / spread
    misfit = sum(share.total * (share.rate - whole.rate - slope * (at - middle)) ** 2 for at, share in points)
    variance = max(whole.rate * (1 - whole.rate), misfit / (len(points) - 2)) / spread
    return slope - _SIGMAS**2 * variance / slope if slope**2 > _SIGMAS**2 * variance else 0.0


LOW_PERIODS_TO_ALERT: Final = 2

Verdict = Literal["better", "worse", "no_clear_change", "too_few_to_tell"]


class Effect(Struct, frozen=True):
    feature: str
    value: float | None
    effect: float  # on the pass rate
    share: float  # of all effects, whatever their signs


class Backtest(Struct, frozen=True):
    days: int
    errors: dict[str, float]  # root mean square, of `model`, `trend` and `no_change`
    p_value: float  # that the model's lead over its closest rival is luck


class Forecast(Struct, frozen=True):
    """A service's pass rate now and as predicted, with what the prediction rests on."""

    pass_rate: float
    evaluations: int  # that the pass rate rests on
    predicted: float
    predicted_an_hour_ago: float | None
    method: Literal["model", "trend"]
    floor: float
    low_periods: int
    alert: bool
    effects: list[Effect]  # the largest first
    backtest: Backtest | None
    hourly: list[float | None]  # the pass rate, oldest first


class Week(Struct, frozen=True):
    rate: float | None
    coverage: float | None
    counted: int


class WeekComparison(Struct, frozen=True):
    figure: str
    last_week: Week
    this_week: Week
    verdict: Verdict
    p_value: float | None
    hours: int | None = None  # of a change: the end of this week in which it is clearest, and the rate there
    rate: float | None = None


class WeekChange(Struct, frozen=True):
    direction: str
    summary: str


class Outlook(Struct, frozen=True):
    service: str
    environment: str
    forecast: Forecast | None
    reason: str  # for the method, or for there being no forecast
    weeks: list[WeekComparison]
    changes: list[WeekChange] = []  # of single steps, from last week to this


class ForecastReport(Struct, frozen=True):
    """The outlooks of the services at one time."""

    at: int
    evaluation: str | None
    services: list[Outlook]
    left_out: int = 0  # services, for being too many
