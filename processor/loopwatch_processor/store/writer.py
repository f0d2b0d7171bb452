"""Batches of rows, and the writer that stores each in one transaction.

Rows are plain tuples, since there are several for each failed call. A row that is there already changes nothing, not
even a count.
"""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any, Final

import msgspec
from sqlalchemy import Connection, Table, case, delete, select
from sqlalchemy.dialects.sqlite import Insert

from loopwatch_core.model.steps import Step
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.pipeline.slices import Slice
from loopwatch_processor.store import observations, schema
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.observations import Observed
from loopwatch_processor.store.rows import Labels, in_batches
from loopwatch_processor.store.schema import DAY, HOUR, MINUTE

log = logging.getLogger(__name__)

Row = tuple[Any, ...]
Mark = tuple[bytes, bytes]  # a trace's id, and the ids of its spans that were counted

CHAIN_COLUMNS: Final = ("trace_id", "part", "stored_at", "outline")
_EVENT_COLUMNS: Final = ("trace_id", "step_id", "series_id", "at", "stored_at", "span_id")
SIGNAL_COLUMNS: Final = (*_EVENT_COLUMNS, "consumer", "conversation", "heard_by", "evidence")
FINDING_COLUMNS: Final = (*_EVENT_COLUMNS, "code", "conversation", "message")
_ROWS: Final = ("chains", "signals", "findings", "reviews", "evaluations", "runs", "slices")


def step_id_of(step: Step) -> bytes:
    """One span's messages may tell of several steps."""
    return step.signal_id if step.inferred else step.span_id


class CountTotals(dict[tuple[int, int], tuple[int, int, bytes]]):
    """By a period's start and a series: how many, and the time and the trace of the earliest."""

    def add(self, start: int, series_id: int, amount: int, at: int, trace_id: bytes) -> None:
        total, first_at, first_trace_id = self.get((start, series_id)) or (0, at, trace_id)
        self[start, series_id] = (
            (total + amount, at, trace_id) if at < first_at else (total + amount, first_at, first_trace_id)
        )


@dataclass
class RowBatch:
    """It is written whole or not at all."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    series: dict[int, Labels] = field(default_factory=dict)
    totals: CountTotals = field(
        default_factory=CountTotals
    )  # of steps and runs. The writer counts the rows that prove new
    observed: Observed = field(default_factory=Observed)
    chains: list[Row] = field(default_factory=list)
    signals: list[Row] = field(default_factory=list)
    findings: list[Row] = field(default_factory=list)
    reviews: list[dict[str, Any]] = field(default_factory=list)
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)
    slices: list[list[Slice]] = field(default_factory=list)  # for the detector of incidents
    marks: list[Mark] = field(default_factory=list)
    replaces_marks: bool = False
    bulk: int = 0  # bytes of chain summaries, slices and blocked content, the only values that can be large

    def __len__(self) -> int:
        return sum(len(getattr(self, name)) for name in (*_ROWS, "totals", "observed", "marks")) + self.replaces_marks

    def absorb(self, later: "RowBatch") -> None:
        self.series |= later.series
        self.bulk += later.bulk
        for (start, series_id), total in later.totals.items():
            self.totals.add(start, series_id, *total)
        for key, counts in later.observed.items():
            self.observed[key].merge(counts)
        for name in _ROWS:
            getattr(self, name).extend(getattr(later, name))
        if later.replaces_marks:
            self.marks, self.replaces_marks = [], True
        self.marks += later.marks

    def pieces(self) -> Iterator["RowBatch"]:
        """Smaller batches that hold the same, or none if it is down to one row.

        The counts come first, in one piece with the marks that keep them from being counted again.
        """
        rows = [(name, row) for name in _ROWS for row in getattr(self, name)]
        if self.totals or self.observed or self.marks or self.replaces_marks:
            if not rows:
                return
            yield self._piece(
                [], totals=self.totals, observed=self.observed, marks=self.marks, replaces_marks=self.replaces_marks
            )
            yield self._piece(rows)
        elif len(rows) > 1:
            yield from map(self._piece, (rows[: len(rows) // 2], rows[len(rows) // 2 :]))

    def used_series(self) -> set[int]:
        return {series_id for _, series_id in chain(self.totals, self.observed)} | {
            row[2] for row in self.signals + self.findings
        }

    def _piece(self, rows: list[tuple[str, Any]], **more: Any) -> "RowBatch":
        piece = RowBatch(**more)
        for name, row in rows:
            getattr(piece, name).append(row)
        piece.series = {series_id: self.series[series_id] for series_id in piece.used_series()}
        return piece


LOCK_TIMEOUT: Final = "3s"  # replicas hold their shared rows for far less, and the write is tried again
_PROBED: Final = ", ".join(
    table.name for table in (schema.chains, schema.signals, schema.findings, schema.reviews, schema.counts)
)
_GROUP: Final = 32  # rows. An old SQLite binds at most 999 values
_SERIES_COLUMNS: Final = ("id", *Labels._fields, "stored_at")
_COUNT_COLUMNS: Final = ("width", "start", "series_id", "total", "earliest", "stored_at")
_MARK_COLUMNS: Final = ("writer", "parcel", "marks")


class _Bulk:
    """A statement compiled once and given tuples, which is several times as fast as binding each row by name.

    SQLite's driver gives up the GIL twice for each statement, so there one statement takes many rows.
    """

    def __init__(self, database: Database, statement: Insert, columns: tuple[str, ...]) -> None:
        # An error ends the transaction, so SQLite need not keep a copy of the pages that each statement changes.
        statement = statement.prefix_with("OR FAIL", dialect="sqlite")
        compiled = statement.inline().compile(database.engine, column_keys=list(columns))
        assert tuple(compiled.positiontup or ()) == columns, "the columns must be in the table's order"
        self._sql = str(compiled)
        one_row = f"({', '.join('?' * len(columns))})"
        self._sql_of_group = self._sql.replace(one_row, ", ".join([one_row] * _GROUP)) if database.is_sqlite else ""

    def run(self, connection: Connection, rows: list[Row]) -> int:
        grouped = len(rows) // _GROUP * _GROUP if self._sql_of_group else 0
        groups = [tuple(chain.from_iterable(rows[at : at + _GROUP])) for at in range(0, grouped, _GROUP)]
        parts = (self._sql_of_group, groups), (self._sql, rows[grouped:])
        return sum(connection.exec_driver_sql(sql, values).rowcount for sql, values in parts if values)


class _SomeAreOld(Exception):
    pass


class _Events:
    """Signals or findings, which are counted only if they are new."""

    def __init__(self, database: Database, table: Table, columns: tuple[str, ...], key: tuple[str, ...]) -> None:
        self._insert = _Bulk(database, database.insert(table).on_conflict_do_nothing(), columns)
        self._table = table
        self._key_columns = [table.c[name] for name in key]
        self._key_of: Callable[[Row], Any] = itemgetter(*map(columns.index, key))

    def add(self, connection: Connection, rows: list[Row], look_first: bool) -> list[Row]:
        """The new ones. Without `look_first` it raises _SomeAreOld unless that is all of them."""
        if not look_first:
            if self._insert.run(connection, rows) != len(rows):
                raise _SomeAreOld
            return rows
        new = {self._key_of(row): row for row in reversed(rows)}
        for trace_ids in in_batches({row[0] for row in rows}):
            stored = select(*self._key_columns).where(self._table.c.trace_id.in_(trace_ids))
            for key in connection.execute(stored):
                new.pop(tuple(key), None)
        rows = list(reversed(new.values()))
        self._insert.run(connection, rows)
        return rows


class RowWriter:
    """Writes batches of rows. `name` tells this processor's marks from those of others that share the database."""

    def __init__(self, database: Database, name: str, clock: Callable[[], float] = time.time) -> None:
        self._database, self._name, self._clock = database, name, clock
        self._chains = _Bulk(database, database.insert(schema.chains).on_conflict_do_nothing(), CHAIN_COLUMNS)
        self._signals = _Events(database, schema.signals, SIGNAL_COLUMNS, ("trace_id", "step_id"))
        self._findings = _Events(database, schema.findings, FINDING_COLUMNS, ("trace_id", "step_id", "code"))
        self._marks = _Bulk(database, database.insert(schema.marks).on_conflict_do_nothing(), _MARK_COLUMNS)
        self._series = _Bulk(database, _touch_series(database), _SERIES_COLUMNS)
        self._counts = _Bulk(database, _add_counts(database), _COUNT_COLUMNS)

    def marks(self) -> list[Mark]:
        with self._database.read() as connection:
            stored = connection.scalars(select(schema.marks.c.marks).where(schema.marks.c.writer == self._name))
            return [mark for marks in stored for mark in msgspec.msgpack.decode(marks, type=list[Mark])]

    def write(self, batch: RowBatch) -> None:
        """Nearly always every row is new, so it looks only once some have proved old."""
        try:
            self._write(batch, look_first=False)
        except _SomeAreOld:
            log.debug("some rows are stored already, and are not counted again")
            self._write(batch, look_first=True)

    def probe(self) -> None:
        """Raises StoreError if a write would fail or wait for a lock. It changes nothing."""
        with self._transaction() as connection:
            if not self._database.is_sqlite:
                connection.exec_driver_sql(f"LOCK TABLE {_PROBED} IN ROW EXCLUSIVE MODE")  # as an INSERT does

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._database.write() as connection:
            if not self._database.is_sqlite:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
            yield connection

    def _write(self, batch: RowBatch, look_first: bool) -> None:
        now, database = int(self._clock()), self._database
        with self._transaction() as connection:
            if not self._write_marks(connection, batch):
                return
            observations.append(connection, batch.observed, batch.id, now)
            if slices := [{"stored_at": now, "slices": msgspec.msgpack.encode(each)} for each in batch.slices]:
                connection.execute(schema.incident_slices.insert(), slices)
            self._chains.run(connection, batch.chains)
            signals = self._signals.add(connection, batch.signals, look_first)
            events = signals + self._findings.add(connection, batch.findings, look_first)
            reviews = sorted(batch.reviews, key=itemgetter("id"))
            for table, rows in (
                (schema.evaluations, batch.evaluations),
                (schema.runs, batch.runs),
                (schema.reviews, reviews),
            ):
                if rows:
                    connection.execute(database.insert(table).on_conflict_do_nothing(), rows)
            # Rows that replicas share go last, and in order, so that their locks are short and never cross.
            self._series.run(connection, [(key, *labels, now) for key, labels in sorted(batch.series.items())])
            self._counts.run(connection, _count_rows(batch.totals, events, now))

    def _write_marks(self, connection: Connection, batch: RowBatch) -> bool:
        """Writes its marks. False if they are there: its commit went through, and only the answer was lost."""
        table = schema.marks
        entry = self._name, batch.id, msgspec.msgpack.encode(batch.marks)
        if not self._marks.run(connection, [entry]):
            return False
        if batch.replaces_marks:
            connection.execute(delete(table).where(table.c.writer == self._name, table.c.parcel != batch.id))
        return True


def _touch_series(database: Database) -> Insert:
    insert = database.insert(schema.series)
    return insert.on_conflict_do_update(index_elements=["id"], set_={"stored_at": insert.excluded.stored_at})


def _add_counts(database: Database) -> Insert:
    insert = database.insert(schema.counts)
    old, new = schema.counts.c, insert.excluded
    earliest = case((new.earliest < old.earliest, new.earliest), else_=old.earliest)
    changes = {"total": old.total + new.total, "earliest": earliest, "stored_at": new.stored_at}
    return insert.on_conflict_do_update(index_elements=["width", "start", "series_id"], set_=changes)


def _count_rows(totals: CountTotals, events: list[Row], now: int) -> list[Row]:
    minutes, hours, days = CountTotals(totals), CountTotals(), CountTotals()
    for trace_id, _, series_id, at, *_ in events:
        minutes.add(at // (MINUTE * SECOND) * MINUTE, series_id, 1, at, trace_id)
    for (start, series_id), total in minutes.items():
        hours.add(start // HOUR * HOUR, series_id, *total)
        days.add(start // DAY * DAY, series_id, *total)
    return [
        (width, start, series_id, total, f"{at:016x}{trace_id.hex()}", now)
        for width, period in ((MINUTE, minutes), (HOUR, hours), (DAY, days))
        for (start, series_id), (total, at, trace_id) in sorted(period.items())
    ]
