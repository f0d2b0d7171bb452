"""The counts, which are kept by the minute, the hour and the day."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from sqlalchemy import ColumnElement, Connection, exists, func, select

from loopwatch_processor.store.rows import LATEST, SECOND, Count, Filter, What, clamped
from loopwatch_processor.store.schema import DAY, HOUR, MINUTE, counts, series
from loopwatch_processor.store.series import labels_by_id, matching

_TIME_DIGITS: Final = 16


def totals(connection: Connection, wanted: Filter, what: Sequence[What]) -> list[Count]:
    query = select(counts.c.series_id, func.sum(counts.c.total), func.min(counts.c.earliest))
    query = query.group_by(counts.c.series_id).having(*_of_series(wanted, what))
    sums: dict[int, tuple[int, str]] = {}
    for period in _cover(connection, *_seconds(wanted, MINUTE)):
        for series_id, total, earliest in connection.execute(query.where(*_within(*period))).all():
            before, first = sums.get(series_id, (0, earliest))
            sums[series_id] = before + int(total), min(first, earliest)
    return _labelled(connection, [(series_id, total, earliest, 0) for series_id, (total, earliest) in sums.items()])


def timeline(connection: Connection, wanted: Filter, what: Sequence[What], width: int) -> list[Count]:
    query = select(counts.c.series_id, counts.c.total, counts.c.earliest, counts.c.start).order_by(counts.c.start)
    query = query.where(*_within(width, *_seconds(wanted, width)), *_of_series(wanted, what))
    return _labelled(connection, connection.execute(query).all())


def extent(connection: Connection) -> tuple[int, int] | None:
    def edge(aggregate: Any, width: int, start: int = 0, end: int = LATEST) -> int | None:
        found: int | None = connection.scalar(select(aggregate(counts.c.start)).where(*_within(width, start, end)))
        return found

    first, last = edge(func.min, HOUR), edge(func.max, HOUR)
    if first is None or last is None:
        return None
    first_minute, last_minute = edge(func.min, MINUTE, first, first + HOUR), edge(func.max, MINUTE, last, last + HOUR)
    end = last + HOUR if last_minute is None else last_minute + MINUTE
    return (first if first_minute is None else first_minute) * SECOND, end * SECOND


def _of_series(wanted: Filter, what: Sequence[What]) -> list[ColumnElement[bool]]:
    """Only the series that have counts in the range are looked at. With ids in names, all of them may be millions."""
    conditions = [*matching(wanted), series.c.what.in_(what)] if what else matching(wanted)
    return [exists().where(series.c.id == counts.c.series_id, *conditions)] if conditions else []


def _labelled(connection: Connection, rows: Sequence[Sequence[Any]]) -> list[Count]:
    labels = labels_by_id(connection, (row[0] for row in rows))
    return [
        Count(labels[series_id], total, int(earliest[:_TIME_DIGITS], 16), earliest[_TIME_DIGITS:], start * SECOND)
        for series_id, total, earliest, start in rows
        if series_id in labels  # retention may be at work
    ]


def _seconds(wanted: Filter, width: int) -> tuple[int, int]:
    """A period belongs to the range that holds its last moment, so that two ranges that meet share none."""
    until = LATEST if wanted.until is None else wanted.until
    return clamped(wanted.since or 0) // SECOND // width * width, clamped(until) // SECOND // width * width


def _within(width: int, start: int, end: int) -> tuple[ColumnElement[bool], ...]:
    return counts.c.width == width, counts.c.start >= start, counts.c.start < end


def _cover(connection: Connection, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The fewest periods that make up the range. Its ends are minutes where those are still kept, and else hours."""
    start, end = (
        time if _has_minutes(connection, time // HOUR * HOUR) else time // HOUR * HOUR for time in (start, end)
    )
    for width, wider in ((MINUTE, HOUR), (HOUR, DAY)):
        first, last = -(-start // wider) * wider, end // wider * wider
        if first >= last:
            yield width, start, end
            return
        yield from ((width, start, first), (width, last, end))
        start, end = first, last
    yield DAY, start, end


def _has_minutes(connection: Connection, hour: int) -> bool:
    return connection.scalar(select(counts.c.start).where(*_within(MINUTE, hour, hour + HOUR)).limit(1)) is not None
