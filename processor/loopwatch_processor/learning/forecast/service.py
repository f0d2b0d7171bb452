"""The forecast in `serve`. A child process makes it, so that the processor never loads LightGBM or waits for it."""

import atexit
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Final

import msgspec

from loopwatch_core.config import Settings
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.learning.forecast import repository
from loopwatch_processor.learning.forecast.model import ForecastReport, Outlook
from loopwatch_processor.learning.forecast.repository import has_data, newly_evaluated
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.catalogue import Metric
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.store.database import StoreError
from loopwatch_processor.store.scheduler import Job
from loopwatch_processor.store.store import Store

REMADE_EVERY: Final = 600 * SECOND
STALE_AFTER: Final = 3600 * SECOND
_LOOK_EVERY: Final = 60.0
_PATIENCE: Final = 540.0
_CHILD: Final = "loopwatch_processor.learning.forecast.forecasting"
_SETTINGS: Final = ("data", "database_url", "pass_rate_evaluation", "pass_rate_floor")


class ForecastService:
    """The jobs that keep the stored forecast fresh, and its metrics."""

    def __init__(self, settings: Settings, store: Store, clock: Callable[[], int] = time.time_ns) -> None:
        self._settings, self._database, self._clock = settings, store.database, clock
        self._report: ForecastReport | None = None

    def jobs(self) -> list[Job]:
        return [
            Job("forecasting", _LOOK_EVERY, self._remake_if_due, once=True),
            Job("reading the forecast", _LOOK_EVERY, self._read),
        ]

    def metrics(self) -> Iterator[tuple[Metric, Values]]:
        """An old forecast is withdrawn, rather than left to keep an alert firing or silent."""
        report = self._report
        values: dict[Metric, dict[tuple[str, ...], float]] = defaultdict(dict)
        for outlook in report.services if report and self._clock() - report.at < STALE_AFTER else ():
            for metric, labels, value in (*_of_the_forecast(outlook), *_of_the_weeks(outlook)):
                values[metric][(outlook.service, outlook.environment, *labels)] = value
        yield from values.items()

    def _read(self) -> None:
        self._report = repository.latest(self._database) or self._report

    def _remake_if_due(self) -> None:
        if self._is_due(repository.latest(self._database)):
            report = _made_by_a_child(self._settings)
            repository.save(self._database, report)
            self._report = report

    def _is_due(self, stored: ForecastReport | None) -> bool:
        now, name = self._clock(), self._settings.pass_rate_evaluation
        with self._database.read() as connection:
            if stored is None or abs(now - stored.at) >= REMADE_EVERY or stored.evaluation != name:
                return has_data(connection)
            if floors := {each.forecast.floor for each in stored.services if each.forecast}:
                return floors != {self._settings.pass_rate_floor}
            return newly_evaluated(connection, name, now, stored.at)  # so that the very first comes soon


def _made_by_a_child(settings: Settings) -> ForecastReport:
    given, pipe = msgspec.json.encode({name: getattr(settings, name) for name in _SETTINGS}), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-m", _CHILD], stdin=pipe, stdout=pipe, stderr=pipe) as child:
        atexit.register(child.kill)  # a job's thread is not waited for
        try:
            output, complaint = child.communicate(given, _PATIENCE)
        finally:
            child.kill()
            atexit.unregister(child.kill)
    if child.returncode:
        said = complaint.decode(errors="replace").strip()
        raise StoreError(said) if child.returncode == 2 else RuntimeError(f"exit status {child.returncode}: {said}")
    return msgspec.json.decode(output, type=ForecastReport)


_Sample = tuple[Metric, tuple[str, ...], float]


def _of_the_forecast(outlook: Outlook) -> Iterator[_Sample]:
    if (forecast := outlook.forecast) is None:
        return
    yield catalogue.PASS_RATE, (), forecast.pass_rate
    yield catalogue.PASS_RATE_FLOOR, (), forecast.floor
    yield catalogue.FORECAST, (forecast.method,), forecast.predicted
    yield catalogue.FORECAST_LOW, (), forecast.low_periods
    for each in forecast.effects:
        yield catalogue.FORECAST_EFFECT, (each.feature,), each.effect
    for method, error in forecast.backtest.errors.items() if forecast.backtest else ():
        yield catalogue.FORECAST_ERROR, (method,), error


def _of_the_weeks(outlook: Outlook) -> Iterator[_Sample]:
    for each in outlook.weeks:
        yield catalogue.WEEKLY_VERDICT, (each.figure, each.verdict), 1
        for name, week in (("last", each.last_week), ("this", each.this_week)):
            for metric, value in ((catalogue.WEEKLY_RATE, week.rate), (catalogue.WEEKLY_COVERAGE, week.coverage)):
                if value is not None:
                    yield metric, (each.figure, name), value
