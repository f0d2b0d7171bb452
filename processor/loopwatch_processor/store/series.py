"""Sets of labels, and their ids."""

from collections.abc import Iterable
from typing import Any, Final

import msgspec
from sqlalchemy import ColumnElement, Connection, exists, or_, select
from xxhash import xxh3_64_intdigest

from loopwatch_core.vocabulary import DRILL
from loopwatch_processor.common import limits
from loopwatch_processor.metrics.series import OVERFLOW
from loopwatch_processor.store.database import storable
from loopwatch_processor.store.rows import Filter, Labels, in_batches
from loopwatch_processor.store.schema import false_alarms, series

MAX_PER_SERVICE: Final = 5_000  # new ones in an hour
MAX_IN_ALL: Final = 50_000
_MAX_LENGTH: Final = 500
_FILTERS: Final = ("service", "environment", "version", "policy", "agent", "step")
_OPEN: Final = ("environment", "version", "policy", "agent", "step", "shape", "feedback_to", "rule")
_LABEL_COLUMNS: Final = [series.c[name] for name in Labels._fields]


class Catalogue:
    """Gives labels their id. Names with ids in them would make a series of every step, so their number has a cap."""

    def __init__(self) -> None:
        self.labels: dict[int, Labels] = {}
        self._per_service: dict[str, int] = {}

    def id_of(self, labels: Labels) -> int:
        labels = Labels(*(storable(value[:_MAX_LENGTH]) if type(value) is str else value for value in labels))  # type: ignore[arg-type]
        series_id = _digest(labels)
        if series_id not in self.labels and self._is_full(labels.service):
            limits.hit("stored_series")
            capped: dict[str, Any] = {name: OVERFLOW for name in _OPEN if getattr(labels, name)}
            labels = labels._replace(
                **capped, service=labels.service if labels.service in self._per_service else OVERFLOW
            )
            series_id = _digest(labels)
        if series_id not in self.labels:
            self.labels[series_id] = labels
            self._per_service[labels.service] = self._per_service.get(labels.service, 0) + 1
        return series_id

    def forget(self) -> None:
        self.labels, self._per_service = {}, {}

    def _is_full(self, service: str) -> bool:
        return self._per_service.get(service, 0) >= MAX_PER_SERVICE or len(self.labels) >= MAX_IN_ALL


def _digest(labels: Labels) -> int:
    return xxh3_64_intdigest(msgspec.msgpack.encode(labels)) >> 1


def matching(wanted: Filter) -> list[ColumnElement[bool]]:
    given = ((name, getattr(wanted, name)) for name in _FILTERS)
    conditions = [series.c[name] == storable(value) for name, value in given if value is not None]
    if wanted.without_drills:
        conditions.append(series.c.environment != DRILL)
    return [*conditions, series.c.code.in_(map(storable, wanted.codes))] if wanted.codes else conditions


def without_false_alarms(connection: Connection) -> list[ColumnElement[bool]]:
    """The condition that hides the findings which were stored before their kind was marked, if any kind is."""
    mark = false_alarms.c
    if connection.scalar(select(mark.code).limit(1)) is None:
        return []
    there = (or_(mark[name] == "", mark[name] == series.c[name]) for name in ("service", "step"))
    return [~exists().where(mark.code == series.c.code, *there).correlate(series)]


def labels_where(connection: Connection, wanted: Filter, *what: str) -> dict[int, Labels]:
    query = select(series.c.id, *_LABEL_COLUMNS).where(series.c.what.in_(what), *matching(wanted))
    return {row[0]: Labels(*row[1:]) for row in connection.execute(query)}


def labels_by_id(connection: Connection, ids: Iterable[int]) -> dict[int, Labels]:
    found: dict[int, Labels] = {}
    for some in in_batches(set(ids)):
        query = select(series.c.id, *_LABEL_COLUMNS).where(series.c.id.in_(some))
        found |= {row[0]: Labels(*row[1:]) for row in connection.execute(query).all()}
    return found
