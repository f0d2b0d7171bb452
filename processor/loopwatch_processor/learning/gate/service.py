"""The gate's part in `serve`: the spread between repeated runs."""

import time
from collections.abc import Callable, Iterator
from typing import Final

from sqlalchemy import func, select

from loopwatch_core.config import Settings
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.learning.results.repository import spreads
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.store.scheduler import Job
from loopwatch_processor.store.schema import evaluations
from loopwatch_processor.store.store import Store

_EVERY: Final = 5.0
_SHOWN_FOR: Final = 7 * 86400  # so that a version which is no longer evaluated stops alerting
_MAX_SERIES: Final = 200
_LONGEST_LABEL: Final = 128


class GateService:
    """The job that measures the spread between repeated runs, and its metrics."""

    def __init__(self, settings: Settings, store: Store, clock: Callable[[], float] = time.time) -> None:
        self._database, self._clock = store.database, clock
        self._spreads: Values = {}
        self._measured: tuple[object, ...] = ()  # how many results there were, and the last

    def jobs(self) -> list[Job]:
        return [Job("measuring the evaluation spread", _EVERY, self._measure)]

    def metrics(self) -> Iterator[tuple[catalogue.Metric, Values]]:
        yield catalogue.EVALUATION_SPREAD, self._spreads

    def _measure(self) -> None:
        column = evaluations.c
        recent = [column.case_name != "", column.at >= int(self._clock() - _SHOWN_FOR) * SECOND]
        with self._database.read() as connection:
            state = tuple(connection.execute(select(func.count(), func.max(column.id)).where(*recent)).one())
            if state == self._measured:
                return
            found = spreads(connection, recent)
        # Each policy's runs are compared among themselves, and the version shows the widest.
        widest: dict[tuple[str, ...], float] = {}
        for (name, service, environment, version, _), points in found.items():
            labels = tuple(label[:_LONGEST_LABEL] for label in (service, environment, version, name))
            if labels in widest or len(widest) < _MAX_SERIES:
                widest[labels] = max(points, widest.get(labels, 0.0))
        self._spreads, self._measured = widest, state
