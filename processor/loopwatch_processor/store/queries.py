"""The queries behind `Store`: lists of findings, one chain, and the counts.

Findings come newest first, and every filter is served from an index, however many are stored. A chain is put together
from its stored parts. Counts are kept by the minute, the hour and the day.
"""

import heapq
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from sqlalchemy import ColumnElement, Connection, Row, bindparam, exists, func, literal_column, select, tuple_

from loopwatch_core.errors import UsageError
from loopwatch_core.model.findings import rank
from loopwatch_processor.common.codes import finding_type
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.store import chain_summary, reviews, schema
from loopwatch_processor.store.database import storable
from loopwatch_processor.store.rows import (
    LATEST,
    Count,
    Filter,
    Labels,
    Page,
    StoredChain,
    StoredFinding,
    StoredSignal,
    What,
    clamped,
    in_batches,
    read_cursor,
)
from loopwatch_processor.store.schema import DAY, HOUR, MINUTE, counts, findings, series
from loopwatch_processor.store.series import labels_by_id, labels_where, matching, without_false_alarms

_FEW_SERIES: Final = 30
_GLANCE: Final = 1_000
_MOST_OF_ONE_MOMENT: Final = 200

Place = tuple[int, int]  # `at` and `id`
_Query = Any  # a Select, whose type differs between versions of SQLAlchemy

_column: Final = findings.c
_of_signals: Final = series.alias("of_signals")


def findings_page(
    connection: Connection, wanted: Filter, limit: int, after: str | None, whole_steps: bool = False
) -> Page[StoredFinding]:
    before = _end_of(wanted)
    if after is not None:
        at, row_id = read_cursor(after)
        before = min(before, (at, clamped(int(row_id, 16))))
    places = _places(connection, wanted, before, limit + 1)
    if whole_steps and len(places) > limit and places[limit][0] == (at := places[limit - 1][0]):
        # A step's findings all have its time, so the page goes on until the time changes.
        places += _places(connection, wanted, places[limit], _MOST_OF_ONE_MOMENT)
        limit = min(sum(place[0] >= at for place in places), limit + _MOST_OF_ONE_MOMENT)
    rows = _rows_at(connection, select(findings), places[:limit])
    rows.sort(key=lambda row: (row.at, row.id), reverse=True)
    following = "{:x}-{:x}".format(*places[limit - 1]) if len(places) > limit else None
    return Page(complete(connection, rows), following)


def first_finding(connection: Connection, wanted: Filter) -> StoredFinding | None:
    within = _column.series_id == series.c.id, _column.at >= clamped(wanted.since or 0)
    oldest = select(_column.id).where(*within).order_by(_column.at, _column.id).limit(1)
    of_each = select(oldest.scalar_subquery()).where(series.c.what == "finding", *matching(wanted))
    query = select(findings).where(_column.id.in_(of_each)).order_by(_column.at, _column.id).limit(1)
    return next(iter(complete(connection, connection.execute(query).all())), None)


def finding_sample(connection: Connection, wanted: Filter, limit: int) -> list[tuple[bytes, bytes, Labels]]:
    query = select(_column.trace_id, _column.step_id, _column.series_id)
    rows = list(map(tuple, _rows_at(connection, query, _places(connection, wanted, _end_of(wanted), limit))))
    labels = labels_by_id(connection, (series_id for _, _, series_id in rows))
    return [(trace_id, step_id, labels[series_id]) for trace_id, step_id, series_id in rows if series_id in labels]


def complete(connection: Connection, rows: Sequence[Row[Any]]) -> list[StoredFinding]:
    labels, roots = labels_by_id(connection, (row.series_id for row in rows)), _roots(connection, rows)
    return [
        StoredFinding(
            row.trace_id.hex(),
            row.span_id.hex(),
            row.step_id.hex(),
            row.at,
            labels[row.series_id],
            row.conversation,
            row.message,
            roots.get((row.trace_id, row.step_id)) == row.code,
        )
        for row in rows
        if row.series_id in labels  # retention may be at work
    ]


def _end_of(wanted: Filter) -> Place:
    return clamped(LATEST if wanted.until is None else wanted.until), 0


def _rows_at(connection: Connection, query: _Query, places: list[Place]) -> list[Row[Any]]:
    batches = in_batches(row_id for _, row_id in places)
    return [row for ids in batches for row in connection.execute(query.where(_column.id.in_(ids))).all()]


def _places(connection: Connection, wanted: Filter, before: Place, limit: int) -> list[Place]:
    newest = _newest(wanted, before)
    if not (conditions := matching(wanted) + without_false_alarms(connection) + _of_steps_with_the_fate(wanted)):
        return [(at, row_id) for at, row_id, _ in connection.execute(newest.limit(limit))]
    ids = set(connection.scalars(select(series.c.id).where(series.c.what == "finding", *conditions)))
    if ids and wanted.conversation is not None:
        return _sifted(connection, wanted, before, ids, limit)
    if len(ids) > _FEW_SERIES:  # then many findings are likely to match, and the latest few may fill the page
        places, last = _glance(connection, newest, ids)
        if len(places) >= limit or last is None:
            return places[:limit]
    return _merged(connection, newest, ids, limit)


def _newest(wanted: Filter, before: Place) -> _Query:
    conditions = [tuple_(_column.at, _column.id) < before, _column.at >= clamped(wanted.since or 0)]
    if wanted.conversation is not None:
        is_indexed = _column.conversation != literal_column("''")
        conditions += _column.conversation == storable(wanted.conversation), is_indexed
    if fate := _fate(wanted):
        signal = schema.signals.c
        of_its_step = signal.trace_id == _column.trace_id, signal.step_id == _column.step_id
        conditions.append(exists().where(*of_its_step, _of_signals.c.id == signal.series_id, *fate).correlate(findings))
    query = select(_column.at, _column.id, _column.series_id).where(*conditions)
    return query.order_by(_column.at.desc(), _column.id.desc())


def _fate(wanted: Filter) -> list[ColumnElement[bool]]:
    given = {"delivery": wanted.delivery, "response": wanted.response}
    return [_of_signals.c[name] == value for name, value in given.items() if value is not None]


def _of_steps_with_the_fate(wanted: Filter) -> list[ColumnElement[bool]]:
    """So that a rare fate is not looked for among the findings of every step."""
    if not (fate := _fate(wanted)):
        return []
    return [series.c.step.in_(select(_of_signals.c.step).where(_of_signals.c.what == "signal", *fate))]


def _glance(connection: Connection, newest: _Query, ids: set[int]) -> tuple[list[Place], Place | None]:
    """Those among the latest few that are of these series, and where to go on if there may be more."""
    latest = connection.execute(newest.limit(_GLANCE)).all()
    places = [(at, row_id) for at, row_id, series_id in latest if series_id in ids]
    return places, (latest[-1].at, latest[-1].id) if len(latest) == _GLANCE else None


def _sifted(connection: Connection, wanted: Filter, before: Place | None, ids: set[int], limit: int) -> list[Place]:
    """A conversation's findings are read in order until the page is full. Some apps give all their runs one id."""
    places: list[Place] = []
    while before is not None and len(places) < limit:
        found, before = _glance(connection, _newest(wanted, before), ids)
        places += found
    return places[:limit]


def _merged(connection: Connection, newest: _Query, ids: set[int], limit: int) -> list[Place]:
    """Each series is read from its own part of the index, and only those whose latest finding can make the page."""
    latest = newest.with_only_columns(_column.at).where(_column.series_id == series.c.id).limit(1).scalar_subquery()
    heads = [
        (head, series_id)
        for some in in_batches(ids)
        for head, series_id in connection.execute(select(latest, series.c.id).where(series.c.id.in_(some)))
        if head is not None
    ]
    of_one = newest.where(_column.series_id == bindparam("series")).limit(limit)
    places: list[Place] = []
    for head, series_id in sorted(heads, reverse=True):
        if len(places) == limit and head < places[-1][0]:
            break
        found = [(at, row_id) for at, row_id, _ in connection.execute(of_one, {"series": series_id}).all()]
        places = heapq.nlargest(limit, places + found)
    return places


def _roots(connection: Connection, rows: Sequence[Row[Any]]) -> dict[tuple[bytes, bytes], str]:
    """A step's findings may be stored minutes apart, so which is the root is decided when they are read."""
    roots: dict[tuple[bytes, bytes], str] = {}
    for trace_ids in in_batches({row.trace_id for row in rows}):
        query = select(_column.trace_id, _column.step_id, _column.code).where(_column.trace_id.in_(trace_ids))
        for trace_id, step_id, code in sorted(connection.execute(query), key=lambda row: rank(row.code)):
            if finding_type(code).severity != "info":
                roots.setdefault((trace_id, step_id), code)
    return roots


_TRACE_ID = re.compile(r"[0-9a-f]{6,32}")


def chain(connection: Connection, given_id: str) -> StoredChain | None:
    trace_id = _whole_id(connection, given_id)
    if trace_id is None:
        return None
    table = schema.chains
    stored = connection.scalars(select(table.c.outline).where(table.c.trace_id == trace_id).order_by(table.c.id))
    parts = [chain_summary.decode(part) for part in stored]
    if not parts:
        return None
    table = schema.findings
    rows = connection.execute(select(table).where(table.c.trace_id == trace_id).order_by(table.c.at, table.c.id)).all()
    last = parts[-1]
    return StoredChain(
        trace_id.hex(),
        last.service,
        last.environment,
        last.version,
        last.policy,
        next((part.conversation for part in parts if part.conversation), ""),
        next((part.state for part in reversed(parts) if part.state), ""),
        chain_summary.merged_steps(parts),
        max(part.left_out for part in parts),
        _signals(connection, trace_id),
        complete(connection, rows),
        reviews.of_trace(connection, trace_id),
    )


def _whole_id(connection: Connection, given_id: str) -> bytes | None:
    digits = given_id.strip().lower().removeprefix("0x").replace("-", "")
    if not _TRACE_ID.fullmatch(digits):
        raise UsageError(f"{given_id[:40]!r} is not a trace id: that is 32 hex digits, or at least the first 6.")
    column = schema.chains.c.trace_id
    starts_so = column.between(bytes.fromhex(digits.ljust(32, "0")), bytes.fromhex(digits.ljust(32, "f")))
    found: list[bytes] = list(connection.scalars(select(column).where(starts_so).distinct().order_by(column).limit(2)))
    if len(found) > 1:
        raise UsageError(f"Several stored traces start with {digits}. Give more of the id.")
    # Jaeger shows an id without its leading zeros.
    return found[0] if found else bytes.fromhex(digits.rjust(32, "0")) if len(digits) >= 16 else None


def _signals(connection: Connection, trace_id: bytes) -> list[StoredSignal]:
    table = schema.signals
    rows = connection.execute(select(table).where(table.c.trace_id == trace_id).order_by(table.c.at, table.c.id)).all()
    labels = labels_by_id(connection, (row.series_id for row in rows))
    return [
        StoredSignal(
            row.span_id.hex(),
            row.step_id.hex(),
            row.at,
            labels[row.series_id],
            row.conversation,
            row.consumer.hex(),
            row.heard_by,
            row.evidence,
        )
        for row in rows
        if row.series_id in labels
    ]


_TIME_DIGITS: Final = 16


def totals(connection: Connection, wanted: Filter, what: Sequence[What]) -> list[Count]:
    query = select(counts.c.series_id, func.sum(counts.c.total), func.min(counts.c.earliest))
    query = query.group_by(counts.c.series_id).having(*_of_series(connection, wanted, what))
    sums: dict[int, tuple[int, str]] = {}
    for period in periods_of(connection, wanted):
        for series_id, total, earliest in connection.execute(query.where(*_within(*period))).all():
            before, first = sums.get(series_id, (0, earliest))
            sums[series_id] = before + int(total), min(first, earliest)
    return _labelled(connection, [(series_id, total, earliest, 0) for series_id, (total, earliest) in sums.items()])


def timeline(connection: Connection, wanted: Filter, what: Sequence[What], width: int) -> list[Count]:
    query = select(counts.c.series_id, counts.c.total, counts.c.earliest, counts.c.start).order_by(counts.c.start)
    query = query.where(*_within(width, *_seconds(wanted, width)), *_of_series(connection, wanted, what))
    return _labelled(connection, connection.execute(query).all())


def timeline_at(
    connection: Connection, wanted: Filter, periods: Sequence[tuple[int, int, int]], is_kept: Callable[[Labels], bool]
) -> list[Count]:
    """That of a few series, over periods of several widths."""
    known = labels_where(connection, wanted, "step", "signal", "finding", "run", "missing")
    query = select(counts.c.series_id, counts.c.total, counts.c.earliest, counts.c.start)
    batches = list(in_batches(series_id for series_id, labels in known.items() if is_kept(labels)))
    narrowed = (query.where(*_within(*period), counts.c.series_id.in_(ids)) for period in periods for ids in batches)
    return _labelled(connection, [row for each in narrowed for row in connection.execute(each).all()])


def history(connection: Connection, wanted: Filter, what: Sequence[What], width: int, starts: range) -> list[Count]:
    """That of one step. Each row is asked for by its key, since a range of time holds the rows of all other steps."""
    query = select(counts.c.series_id, counts.c.total, counts.c.earliest, counts.c.start).where(counts.c.width == width)
    ids = labels_where(connection, wanted, *what)
    keyed = (
        query.where(counts.c.start.in_(times), counts.c.series_id.in_(some))
        for some in in_batches(ids)
        for times in in_batches(starts)
    )
    return _labelled(connection, [row for each in keyed for row in connection.execute(each).all()])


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


def _of_series(connection: Connection, wanted: Filter, what: Sequence[What]) -> list[ColumnElement[bool]]:
    """Only the series that have counts in the range are looked at. With ids in names, all of them may be millions."""
    conditions = matching(wanted) + without_false_alarms(connection) + ([series.c.what.in_(what)] if what else [])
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


def periods_of(connection: Connection, wanted: Filter) -> Iterator[tuple[int, int, int]]:
    """The fewest periods that make up the range. Its ends are minutes where those are still kept, and else hours."""
    start, end = (
        time if has_minutes(connection, time // HOUR * HOUR) else time // HOUR * HOUR
        for time in _seconds(wanted, MINUTE)
    )
    for width, wider in ((MINUTE, HOUR), (HOUR, DAY)):
        first, last = -(-start // wider) * wider, end // wider * wider
        if first >= last:
            yield width, start, end
            return
        yield from ((width, start, first), (width, last, end))
        start, end = first, last
    yield DAY, start, end


def has_minutes(connection: Connection, hour: int) -> bool:
    return connection.scalar(select(counts.c.start).where(*_within(MINUTE, hour, hour + HOUR)).limit(1)) is not None
