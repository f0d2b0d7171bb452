"""What is said about one service. An outlook's fields are public, as JSON. Rates are from 0 to 1."""

from typing import Final, Literal

from msgspec import Struct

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


class Outlook(Struct, frozen=True):
    service: str
    environment: str
    forecast: Forecast | None
    reason: str  # for the method, or for there being no forecast
    weeks: list[WeekComparison]


class ForecastReport(Struct, frozen=True):
    at: int
    evaluation: str | None
    services: list[Outlook]
    left_out: int = 0  # services, for being too many
