"""The stored observations: for each place, its counts by the minute, the hour and the day.

A place has dozens of facts, so its counts are one compressed value and not a row each. The writer only appends: each
batch leaves one loose row for each minute, with all its places. `roll_up` folds those into the rows of the places, off
the writer's thread. Readers take both kinds in one statement, so nothing is missed or seen twice.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Final

import msgspec
from sqlalchemy import ColumnElement, Connection, and_, delete, func, or_, select

from loopwatch_processor.pipeline.counts import Amount, Counts
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.rows import Filter, Labels, in_batches
from loopwatch_processor.store.schema import DAY, HOUR, MINUTE, observations
from loopwatch_processor.store.series import labels_where

LOOSE: Final = 0  # as a width
Period = tuple[int, int, int]  # a width, a start and an end, in seconds

_LOCK: Final = int.from_bytes(b"lwrollup", "big")
_LOOSE_AT_ONCE: Final = 40  # rows, so that the writer never waits long for the lock
_column: Final = observations.c
_decode_counts: Final = msgspec.msgpack.Decoder(dict[str, Amount]).decode
_decode_loose: Final = msgspec.msgpack.Decoder(dict[int, dict[str, Amount]]).decode


class Observed(defaultdict[tuple[int, int], Counts]):
    """Counts by a period's start and a place's series."""

    def __init__(self) -> None:
        super().__init__(Counts)


def append(connection: Connection, observed: Observed, batch_id: str, now: int) -> None:
    by_minute: dict[int, dict[int, Counts]] = defaultdict(dict)
    for (start, series_id), counts in observed.items():
        by_minute[start][series_id] = counts
    number = int(batch_id, 16) >> 1  # it stands where the other rows have their series
    if rows := [_row(LOOSE, start, number, places, now) for start, places in by_minute.items()]:
        connection.execute(observations.insert(), rows)


def roll_up(database: Database, now: int) -> None:
    """Folds the loose rows that there are now. Any number of replicas may call it at once."""
    with database.read() as connection:
        waiting = connection.scalar(select(func.count()).where(_column.width == LOOSE)) or 0
    for _ in range(0, waiting, _LOOSE_AT_ONCE):
        with database.write() as connection:
            if not database.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
            _fold(database, connection, now)


def _fold(database: Database, connection: Connection, now: int) -> None:
    oldest = select(observations).where(_column.width == LOOSE).order_by(_column.start).limit(_LOOSE_AT_ONCE)
    minutes = Observed()
    for row in connection.execute(oldest).all():
        for series_id, counts in _decode_loose(zlib.decompress(row.counts)).items():
            minutes[row.start, series_id].merge(counts)
        connection.execute(delete(observations).where(*_at(LOOSE, row.start), _column.series_id == row.series_id))
    periods: dict[tuple[int, int], dict[int, Counts]] = defaultdict(lambda: defaultdict(Counts))
    for (start, series_id), counts in minutes.items():
        for width in (MINUTE, HOUR, DAY):
            periods[width, start // width * width][series_id].merge(counts)
    insert = database.insert(observations)
    changes = {"counts": insert.excluded.counts, "stored_at": insert.excluded.stored_at}
    upsert = insert.on_conflict_do_update(index_elements=["width", "start", "series_id"], set_=changes)
    for (width, start), places in periods.items():
        for ids in in_batches(places):
            stored = select(_column.series_id, _column.counts).where(*_at(width, start), _column.series_id.in_(ids))
            for series_id, packed in connection.execute(stored):
                places[series_id].merge(_decode_counts(zlib.decompress(packed)))
        connection.execute(upsert, [_row(width, start, key, counts, now) for key, counts in places.items()])


def places(connection: Connection, wanted: Filter) -> dict[int, Labels]:
    """The series that observations are kept under."""
    return labels_where(connection, wanted, "place")


def read(
    connection: Connection, periods: Iterable[Period], ids: Collection[int]
) -> Iterator[tuple[int, int, dict[str, Amount]]]:
    """The start, the series and the counts of what these series have in these periods, which must adjoin."""
    if not (ids and (periods := [period for period in periods if period[1] < period[2]])):
        return
    loose = _during(LOOSE, min(period[1] for period in periods), max(period[2] for period in periods))
    few, *more = in_batches(ids)
    of_them = () if more else (_column.series_id.in_(few),)
    rolled = (and_(_during(*period), *of_them) for period in periods)
    query = select(_column.width, _column.start, _column.series_id, _column.counts).where(or_(loose, *rolled))
    for width, start, series_id, packed in connection.execute(query):
        if width == LOOSE:
            step = next(period[0] for period in periods if period[1] <= start < period[2])
            by_series = _decode_loose(zlib.decompress(packed))
            yield from ((start // step * step, key, counts) for key, counts in by_series.items() if key in ids)
        elif series_id in ids:
            yield start, series_id, _decode_counts(zlib.decompress(packed))


def _at(width: int, start: int) -> tuple[ColumnElement[bool], ...]:
    return _column.width == width, _column.start == start


def _during(width: int, start: int, end: int) -> ColumnElement[bool]:
    return and_(_column.width == width, _column.start >= start, _column.start < end)


def _row(width: int, start: int, series_id: int, counts: object, now: int) -> dict[str, Any]:
    packed = zlib.compress(msgspec.msgpack.encode(counts), 1)
    return {"width": width, "start": start, "series_id": series_id, "counts": packed, "stored_at": now}
