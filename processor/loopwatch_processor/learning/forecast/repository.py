"""The forecast's side of the store: it reads the services' histories, and keeps the latest report.

The database adds the histories up, since weeks of evaluations are too many to fetch.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, Final

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Integer,
    LargeBinary,
    Table,
    case,
    func,
    literal,
    or_,
    select,
    true,
)

from loopwatch_core.vocabulary import ACTIONS, DRILL
from loopwatch_processor.common.codes import is_tag
from loopwatch_processor.common.nanoseconds import HOUR, MINUTE, SECOND
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.compare.sources import Scope
from loopwatch_processor.learning.forecast.model import (
    DAY,
    FEWEST_EVALUATIONS,
    WEEK,
    ForecastReport,
    Histories,
    History,
    Tally,
)
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.schema import counts, evaluations, metadata, required, series

log = logging.getLogger(__name__)

_PAST_HOURS: Final = 60 * DAY
_MOST_SERVICES: Final = 100
_PERIODS: Final = 2  # this forecast and the one an hour ago
_LABELS: Final = ("what", "kind", "outcome", "silent", "delivery", "response", "expected", "code")

# By service, and then by how many hours before the end.
_Passes = dict[Scope, dict[int, Share]]
_Tallies = dict[Scope, dict[int, dict[str, Counter[str]]]]


def histories(
    connection: Connection, wanted: Filter, evaluation: str | None, now: int
) -> tuple[dict[Scope, Histories], int]:
    """Of the busiest services, and how many are left out. Each `past` ends with the hour that is under way."""
    hour, minute = (now // HOUR + 1) * HOUR, (now // MINUTE + 1) * MINUTE
    passes, set_aside = _passes(connection, wanted, evaluation, hour, _PAST_HOURS)
    tallies = _tallies(connection, wanted, hour, _PAST_HOURS, HOUR)
    recent_passes, recent_set_aside = _passes(connection, wanted, evaluation, minute, WEEK + _PERIODS)
    recent_tallies = _tallies(connection, wanted, minute, _PERIODS, MINUTE)
    only_tested = {
        scope for scope, others in set_aside.items() if _total(passes[scope]) < min(FEWEST_EVALUATIONS, _total(others))
    }
    for scope in only_tested:
        passes[scope], recent_passes[scope] = set_aside[scope], recent_set_aside[scope]

    def size(scope: Scope) -> tuple[float, int, Scope]:
        return -_total(passes[scope]), -len(tallies[scope]), scope

    active = [scope for scope in {*passes, *tallies} if min([*passes[scope], *tallies[scope]]) < 2 * WEEK]
    found = {
        scope: Histories(
            _history(hour, _PAST_HOURS, passes[scope], tallies[scope]),
            _history(minute, WEEK + _PERIODS, recent_passes[scope], recent_tallies[scope]),
            scope in only_tested,
        )
        for scope in sorted(active, key=size)[:_MOST_SERVICES]
    }
    return found, len(active) - len(found)


def has_data(connection: Connection) -> bool:
    return any(connection.scalar(select(table.c.id).limit(1)) is not None for table in (series, evaluations))


def newly_evaluated(connection: Connection, name: str | None, now: int, stored_since: int) -> bool:
    """Whether the last day has enough evaluations for a forecast, and some came since then."""
    column = evaluations.c
    query = select(func.count(), func.max(column.stored_at)).where(*_rated(name), column.at >= now - DAY * HOUR)
    count, newest = connection.execute(query.where(column.environment != DRILL)).one()
    return bool(count >= FEWEST_EVALUATIONS and newest >= stored_since // SECOND)


def _rated(name: str | None) -> tuple[ColumnElement[bool], ...]:
    """What users show by their behaviour is only ever bad, so it has no rate."""
    column = evaluations.c
    return column.source != "behaviour" if name is None else column.name == storable(name), column.good.is_not(None)


def _total(passes: dict[int, Share]) -> float:
    return sum(share.total for share in passes.values())


def _history(until: int, hours: int, passes: dict[int, Share], tallies: dict[int, dict[str, Counter[str]]]) -> History:
    ages, no_evaluations = range(hours - 1, -1, -1), Share(0, 0)
    no_counts: Tally = {}
    return History(
        until, [passes.get(age, no_evaluations) for age in ages], [tallies.get(age, no_counts) for age in ages]
    )


def _passes(
    connection: Connection, wanted: Filter, name: str | None, until: int, hours: int
) -> tuple[_Passes, _Passes]:
    """Those that count, and, unless one is named, those set aside: test cases and a model's labels."""
    column = evaluations.c
    keys = column.service, column.environment, _age(column.at, until, HOUR)
    is_no_outcome = or_(column.case_name != "", column.source == "model")
    query = select(*keys, func.sum(case((column.good, 1), else_=0)), func.count()).group_by(*keys)
    query = query.where(*_rated(name), *_narrowed(column, wanted), column.at >= until - hours * HOUR, column.at < until)

    def read(condition: ColumnElement[bool]) -> _Passes:
        found: _Passes = defaultdict(dict)
        for service, environment, age, passed, total in connection.execute(query.where(condition)):
            found[service, environment][age] = Share(int(passed), total)
        return found

    return (read(~is_no_outcome), read(is_no_outcome)) if name is None else (read(true()), {})


def _tallies(connection: Connection, wanted: Filter, until: int, hours: int, width: int) -> _Tallies:
    end, hour = until // SECOND, HOUR // SECOND
    keys = series.c.service, series.c.environment, _age(counts.c.start, end, hour), *(series.c[n] for n in _LABELS)
    query = select(*keys, func.sum(counts.c.total).label("total")).join(counts, counts.c.series_id == series.c.id)
    query = query.where(counts.c.width == width // SECOND, counts.c.start >= end - hours * hour, counts.c.start < end)
    found: _Tallies = defaultdict(lambda: defaultdict(lambda: defaultdict(Counter)))
    for row in connection.execute(query.where(*_narrowed(series.c, wanted)).group_by(*keys)):
        tally = found[row.service, row.environment][row.age]
        for name, word in _counted_under(row):
            tally[name][word] += int(row.total)
    return found


def _counted_under(labels: Any) -> Iterator[tuple[str, str]]:
    if labels.what == "step" and labels.kind in ACTIONS:
        yield labels.kind, labels.outcome
        yield "call", "silent" if labels.silent else labels.outcome
    elif labels.what == "signal":
        yield "delivery", labels.delivery
        if labels.delivery == "delivered":
            yield "response", labels.response
        if labels.expected:
            yield "expected", ""
    elif labels.what == "finding" and not is_tag(labels.code):
        yield "finding", labels.code
    elif labels.what in ("run", "missing"):
        yield labels.what, labels.outcome


def _age(time: ColumnElement[int], until: int, hour: int) -> ColumnElement[int]:
    """The numbers go into the text: PostgreSQL would not group by an expression with parameters."""
    last, length = (literal(number, BigInteger, literal_execute=True) for number in (until - 1, hour))
    return ((last - time) // length).cast(Integer).label("age")


def _narrowed(column: Any, wanted: Filter) -> list[ColumnElement[bool]]:
    """A drill's faults are planted, so they count only where they are asked for."""
    given = (("service", wanted.service), ("environment", wanted.environment))
    conditions = [column[name] == storable(value) for name, value in given if value is not None]
    return conditions if wanted.environment else [*conditions, column.environment != DRILL]


reports = Table(
    "forecast_reports",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    *required(BigInteger, "at"),
    *required(LargeBinary, "document"),
)


def save(database: Database, report: ForecastReport) -> None:
    row = {"at": report.at, "document": msgspec.json.encode(report)}
    insert = database.insert(reports).values(id=1, **row)
    with database.write() as connection:
        connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=row))


def latest(database: Database) -> ForecastReport | None:
    with database.read() as connection:
        document = connection.scalar(select(reports.c.document))
    try:
        return None if document is None else msgspec.json.decode(document, type=ForecastReport)
    except msgspec.DecodeError as error:
        log.debug("the stored forecast is another release's, and will be made anew: %s", error)
        return None
