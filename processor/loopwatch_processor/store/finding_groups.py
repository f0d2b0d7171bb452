"""Repeated findings as groups: one for each code at each step."""

from typing import Final, NamedTuple

from sqlalchemy import func, select

from loopwatch_processor.store import queries
from loopwatch_processor.store.database import storable
from loopwatch_processor.store.rows import LATEST, Filter, StoredFinding, clamped, in_batches
from loopwatch_processor.store.schema import findings, series
from loopwatch_processor.store.series import matching, without_false_alarms
from loopwatch_processor.store.store import Store

_ALIKE: Final = [series.c[name] for name in ("service", "agent", "step", "code")]


class FindingGroup(NamedTuple):
    latest: StoredFinding
    total: int


def finding_groups(store: Store, wanted: Filter) -> list[FindingGroup]:
    """The group with the latest finding comes first. Findings are counted in their index, and only the latest read."""
    column = findings.c
    until = LATEST if wanted.until is None else wanted.until
    within = [column.series_id == series.c.id, column.at >= clamped(wanted.since or 0), column.at < clamped(until)]
    if wanted.conversation is not None:
        within.append(column.conversation == storable(wanted.conversation))
    total = select(func.count()).where(*within).scalar_subquery()
    latest = select(column.id).where(*within).order_by(column.at.desc(), column.id.desc()).limit(1).scalar_subquery()
    with store.database.read() as connection:
        conditions = series.c.what == "finding", *matching(wanted), *without_false_alarms(connection)
        counted = connection.execute(select(latest, total, *_ALIKE).where(*conditions)).all()
        of_row = {row_id: (amount, tuple(alike)) for row_id, amount, *alike in counted if amount}
        rows = [
            row for ids in in_batches(of_row) for row in connection.execute(select(findings).where(column.id.in_(ids)))
        ]
        totals: dict[tuple[str, ...], int] = {}
        newest = []
        for row in sorted(rows, key=lambda row: (row.at, row.id), reverse=True):
            amount, alike = of_row[row.id]
            if alike not in totals:
                newest.append(row)
            totals[alike] = totals.get(alike, 0) + amount
        found = queries.complete(connection, newest)
    return [FindingGroup(each, totals[tuple(getattr(each.labels, name.key) for name in _ALIKE)]) for each in found]
