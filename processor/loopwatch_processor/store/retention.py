"""Keeps the store within its limits of age and size. What waits for a reviewer loses only its content to age."""

import logging
import math
from collections import Counter
from collections.abc import Callable
from typing import Any, Final

from sqlalchemy import ColumnElement, Connection, Table, delete, func, select, tuple_, update

from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.store import schema
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.schema import DAY, HOUR, MINUTE

log = logging.getLogger(__name__)

MINUTES_KEPT_FOR: Final = 7 * DAY
REMOVALS: Final = (
    *(
        (what, cause)
        for what in ("chains", "signals", "findings", "evaluations", "runs", "counts", "reviews")
        for cause in ("age", "size")
    ),
    ("unreviewed", "size"),
)
_ROWS_AT_ONCE: Final = 2_000  # so that the writer never waits long for the lock
_MAX_ROUNDS: Final = 30
_TARGET: Final = 0.9
_SAMPLE: Final = 200
_BYTES_PER_INDEX_ENTRY: Final = 60
_HISTORY: Final = (schema.chains, schema.signals, schema.findings, schema.evaluations, schema.runs)
_COUNTS: Final = (schema.counts, schema.observations)
_LIMITED: Final = (*_HISTORY, *_COUNTS, schema.series, schema.reviews)
_IS_PENDING: Final = schema.reviews.c.state == "pending"


class Retention:
    def __init__(
        self, database: Database, max_age: float, max_size: int, goes_on: Callable[[], bool] = lambda: True
    ) -> None:
        self.removed: Counter[tuple[str, ...]] = Counter(dict.fromkeys(REMOVALS, 0))
        self._database, self._max_age, self._max_size, self._goes_on = database, max_age, max_size, goes_on
        self._cleared = self._gone_from_log = 0  # rows

    def apply(self, now: float) -> None:
        too_old = int(now - self._max_age)
        self._remove_history(too_old, "age")
        self._remove_decided(too_old, "age")
        self._remove_waiting_content(too_old)
        self._remove_counts((HOUR, DAY), too_old, "age")
        self._remove_counts((MINUTE,), max(too_old, int(now - MINUTES_KEPT_FOR)), "age")
        self._remove_unused_series(too_old)
        for _ in range(_MAX_ROUNDS):
            size = live_size(self._database, self._max_size)
            if size <= self._max_size or not self._shrink(1 - _TARGET * self._max_size / size):
                break
        self._empty_log()

    def _remove_waiting_content(self, before: int) -> None:
        table, erasures = schema.reviews, schema.erasures
        has_old_content = _IS_PENDING, table.c.stored_at < before, table.c.content.is_not(None)
        with self._database.write() as connection:
            self._cleared += connection.execute(update(table).where(*has_old_content).values(content=None)).rowcount
            connection.execute(delete(erasures).where(erasures.c.at < max(0, before) * SECOND))

    def _empty_log(self) -> None:
        """On a quiet service nothing else would overwrite the removed rows there."""
        gone = self.removed.total() + self._cleared
        if gone != self._gone_from_log and self._database.empty_log(patience=0.5):
            self._gone_from_log = gone

    def _shrink(self, share: float) -> bool:
        """Removes the oldest share of what matters least. False if nothing is left to remove."""
        ages = (self._age_at(share, table) for table in (schema.chains, schema.evaluations, schema.runs))
        history = min(filter(None, ages), default=None)
        decided = self._age_at(share, schema.reviews, ~_IS_PENDING)
        if history is not None:
            self._remove_history(history + 1, "size")
            # What is as old goes too, but only its own share: one busy hour must not wipe out a quiet month's counts.
            self._remove_decided(min(history, decided or 0), "size")
            counted = self._age_at(share, schema.counts, schema.counts.c.width == HOUR)
            self._remove_counts((MINUTE, HOUR, DAY), min(history, counted or 0), "size")
            self._remove_unused_series(min(history, counted or 0))
        elif decided is not None:
            self._remove_decided(decided + 1, "size")
        elif (cutoff := self._age_at(share, schema.counts)) is not None:
            for table in _COUNTS:
                self._remove(table, "size", table.c.stored_at <= cutoff)
            self._remove_unused_series(cutoff + 1)
        else:
            return self._remove_unreviewed(share)
        return True

    def _remove_history(self, before: int, cause: str) -> None:
        for table in _HISTORY:
            self._remove_oldest(table, before, cause)

    def _remove_decided(self, before: int, cause: str) -> None:
        self._remove(schema.reviews, cause, ~_IS_PENDING, schema.reviews.c.stored_at < before)

    def _remove_oldest(self, table: Table, before: int, cause: str) -> None:
        """Ids count up with time, so this needs no index, and no look at what stays."""
        oldest = select(table.c.id).order_by(table.c.id).limit(_ROWS_AT_ONCE)
        self._repeat(delete(table).where(table.c.id.in_(oldest), table.c.stored_at < before), table.name, cause)

    def _remove_counts(self, widths: tuple[int, ...], before: int, cause: str) -> None:
        for table in _COUNTS:
            self._remove(table, cause, table.c.width.in_(widths), table.c.start < before, table.c.stored_at < before)

    def _remove_unused_series(self, before: int) -> None:
        """Whatever refers to a series is also counted under it, and counts outlast the rows that they count."""
        table = schema.series
        with self._database.read() as connection:
            if connection.scalar(select(table.c.id).where(table.c.stored_at < before).limit(1)) is None:
                return
        counted = select(schema.counts.c.series_id).where(schema.counts.c.width == HOUR)
        unused = select(table.c.id).where(table.c.stored_at < before).except_(counted)
        with self._database.write() as connection:
            connection.execute(delete(table).where(table.c.stored_at < before, table.c.id.in_(unused)))

    def _remove_unreviewed(self, share: float) -> bool:
        table = schema.reviews
        with self._database.write() as connection:
            amount = min(_ROWS_AT_ONCE, math.ceil(share * _count(connection, table, _IS_PENDING)))
            oldest = select(table.c.id).where(_IS_PENDING).order_by(table.c.at).limit(amount)
            removed = connection.execute(delete(table).where(table.c.id.in_(oldest))).rowcount
        if removed:
            self.removed["unreviewed", "size"] += removed
            log.error("the review queue alone is larger than store_size, so its %d oldest items are removed", removed)
        return removed > 0

    def _remove(self, table: Table, cause: str, *conditions: ColumnElement[bool]) -> None:
        key = list(table.primary_key)
        some = select(*key).where(*conditions).limit(_ROWS_AT_ONCE)
        self._repeat(delete(table).where(tuple_(*key).in_(some)), "counts" if table in _COUNTS else table.name, cause)

    def _repeat(self, removal: Any, what: str, cause: str) -> None:
        removed = 1
        while removed and self._goes_on():  # a round may be short, where a replica's clock is ahead
            with self._database.write() as connection:
                removed = connection.execute(removal).rowcount
            self.removed[what, cause] += removed

    def _age_at(self, share: float, table: Table, *conditions: ColumnElement[bool]) -> int | None:
        with self._database.read() as connection:
            place = int(share * _count(connection, table, *conditions))
            order = table.c.id if table in _HISTORY else table.c.stored_at
            stored_at: int | None = connection.scalar(
                select(table.c.stored_at).where(*conditions).order_by(order).offset(place).limit(1)
            )
        return stored_at


def live_size(database: Database, limit: int = 0) -> int:
    with database.read() as connection:
        return _sqlite_size(connection) if database.is_sqlite else _postgres_size(connection, limit)


def _count(connection: Connection, table: Table, *conditions: ColumnElement[bool]) -> int:
    return connection.scalar(select(func.count()).select_from(table).where(*conditions)) or 0


def _sqlite_size(connection: Connection) -> int:
    pages, free, size = (
        connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _postgres_size(connection: Connection, limit: int) -> int:
    """Its files do not shrink when rows go. Past the limit, what is live in them is estimated from the rows."""
    on_disk = sum(
        connection.scalar(select(func.pg_total_relation_size(func.to_regclass(table.name)))) or 0 for table in _LIMITED
    )
    return on_disk if on_disk <= limit else min(on_disk, sum(_estimate(connection, table) for table in _LIMITED))


def _estimate(connection: Connection, table: Table) -> int:
    sample = select(table).order_by(*(column.desc() for column in table.primary_key)).limit(_SAMPLE).subquery()
    row_size = connection.scalar(select(func.avg(func.pg_column_size(sample.table_valued())))) or 0
    return int(_count(connection, table) * (row_size + _BYTES_PER_INDEX_ENTRY * (len(table.indexes) + 1)))
