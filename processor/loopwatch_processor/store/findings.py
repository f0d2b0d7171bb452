"""Lists of findings, newest first. Every filter is served from an index, however many are stored."""

import heapq
from collections.abc import Sequence
from typing import Any, Final

from sqlalchemy import Connection, Row, bindparam, literal_column, select, tuple_

from loopwatch_core.model.findings import rank
from loopwatch_processor.common.codes import finding_type
from loopwatch_processor.store.database import storable
from loopwatch_processor.store.rows import LATEST, Filter, Labels, Page, StoredFinding, clamped, in_batches, read_cursor
from loopwatch_processor.store.schema import findings, series
from loopwatch_processor.store.series import labels_by_id, matching

_FEW_SERIES: Final = 30
_GLANCE: Final = 1_000

Place = tuple[int, int]  # `at` and `id`
_Query = Any  # a Select, whose type differs between versions of SQLAlchemy

_column: Final = findings.c


def find(connection: Connection, wanted: Filter, limit: int, after: str | None) -> Page[StoredFinding]:
    before = _end_of(wanted)
    if after is not None:
        at, row_id = read_cursor(after)
        before = min(before, (at, clamped(int(row_id, 16))))
    places = _places(connection, wanted, before, limit + 1)
    rows = _rows_at(connection, select(findings), places[:limit])
    rows.sort(key=lambda row: (row.at, row.id), reverse=True)
    following = "{:x}-{:x}".format(*places[limit - 1]) if len(places) > limit else None
    return Page(complete(connection, rows), following)


def sample(connection: Connection, wanted: Filter, limit: int) -> list[tuple[bytes, bytes, Labels]]:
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
    if not (conditions := matching(wanted)):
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
    query = select(_column.at, _column.id, _column.series_id).where(*conditions)
    return query.order_by(_column.at.desc(), _column.id.desc())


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
