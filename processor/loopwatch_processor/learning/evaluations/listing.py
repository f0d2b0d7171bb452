"""The stored evaluations, summed up for each name, version and policy."""

from collections.abc import Iterable
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, func, select

from loopwatch_processor.learning.evaluations.scales import scale_of
from loopwatch_processor.learning.evaluations.spread import spread
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.schema import evaluations

_KEY: Final = ("name", "service", "environment", "version", "policy")
_MOST_ROWS: Final = 200_000

Key = tuple[str, ...]


class Listed(Struct, frozen=True):
    name: str
    service: str
    environment: str
    version: str
    policy: str
    results: int
    cases: int
    runs: int
    mean: float | None  # on the scores' own scale
    latest: int
    spread: float | None = None  # in points


def listed(database: Database, wanted: dict[str, str], limit: int) -> list[Listed]:
    """Newest first. `wanted` has any of name, service, environment, version and policy."""
    column = evaluations.c
    key, conditions = [column[name] for name in _KEY], [column[name] == storable(text) for name, text in wanted.items()]
    distinct = [func.count(func.nullif(each, "").distinct()) for each in (column.case_name, column.run)]
    query = select(*key, func.count(), *distinct, func.avg(column.score), func.max(column.at)).where(*conditions)
    with database.read() as connection:
        rows: Any = connection.execute(
            query.group_by(*key).order_by(func.max(column.at).desc(), *key).limit(limit)
        ).all()
        known = spreads(connection, conditions)
    return [replace(Listed(*row), spread=known.get(tuple(row[: len(_KEY)]))) for row in rows]


def spreads(connection: Connection, conditions: Iterable[Any]) -> dict[Key, float]:
    """In points, by name, service, environment, version and policy; newest first."""
    column = evaluations.c
    query = select(*(column[name] for name in _KEY), column.run, column.case_name, column.score, column.good)
    query = query.where(column.case_name != "", column.run != "", *conditions)
    scores: dict[Key, list[tuple[str, str, float]]] = {}
    for *key, run, case, score, good in connection.execute(query.order_by(column.id.desc()).limit(_MOST_ROWS)):
        if score is not None or good is not None:
            scores.setdefault(tuple(key), []).append((run, case, float(good) if score is None else score))
    return {
        key: 100 * found / scale_of(score for _, _, score in rows)
        for key, rows in scores.items()
        if (found := spread(rows)) is not None
    }
