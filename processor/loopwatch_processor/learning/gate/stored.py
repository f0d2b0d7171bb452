"""What the gate reads from the store's evaluations and traces."""

from collections.abc import Iterable, Iterator
from typing import Any, Final

from sqlalchemy import ColumnElement, Select, func, or_, select

from loopwatch_core.errors import UsageError
from loopwatch_core.steps import Origin
from loopwatch_processor.learning.evaluations.results import PRODUCTION, CaseResult
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.schema import chains, evaluations, runs, series, signals
from loopwatch_processor.wording import named

_AT_ONCE: Final = 500
_LABELS: Final = ("service", "environment", "version", "policy")
_UNKNOWN: Final = Origin().service
_OF_A_CASE: Final = evaluations.c.case_name != ""


def results(database: Database, wanted: str, service: str | None, other: str = "") -> list[CaseResult]:
    """Of `version:V` or `policy:NAME@VERSION`, newest first. A version leaves out the policy on the `other` side."""
    column = evaluations.c
    conditions = [_OF_A_CASE, or_(column.score.is_not(None), column.good.is_not(None))]
    if service is not None:
        conditions.append(column.service == storable(service))
    chosen = [_matches(wanted)]
    if wanted.startswith("version:") and other.startswith("policy:"):
        chosen.append(~_matches(other))
    query = select(evaluations).where(*conditions, *chosen).order_by(column.at.desc(), column.id.desc())
    with database.read() as connection:
        if found := [_result(row, wanted) for row in connection.execute(query)]:
            return found
        kind = wanted.partition(":")[0]
        known = sorted(connection.scalars(select(column[kind]).where(*conditions, column[kind] != "").distinct()))
    advice = f"It has them for: {named(known)}" if known else "Add some with `loopwatch evaluations import`"
    raise UsageError(f"The store has no evaluated cases for {wanted}. {advice}.")


def ignored_failures(database: Database, trace_ids: Iterable[str]) -> dict[str, int]:
    """For the traces that the store knows. An uneventful run leaves none."""
    ignored = select(signals.c.trace_id).join(series, series.c.id == signals.c.series_id)
    ids = set(trace_ids)
    known = {trace_id: 0 for table in (chains, runs) for trace_id in _among(database, select(table.c.trace_id), ids)}
    return known | dict.fromkeys(_among(database, ignored.where(series.c.response == "ignored"), ids), 1)


def production_traces(database: Database, trace_ids: Iterable[str]) -> frozenset[str]:
    """Those that ran in production, or that a user gave feedback on."""
    with_signals = select(signals.c.trace_id).join(series, series.c.id == signals.c.series_id)
    queries = (
        select(evaluations.c.trace_id).where(evaluations.c.source.in_(("user", "behaviour")), ~_OF_A_CASE),
        select(runs.c.trace_id).where(func.lower(runs.c.environment).in_(PRODUCTION)),
        with_signals.where(func.lower(series.c.environment).in_(PRODUCTION)),
    )
    ids = set(trace_ids)
    return frozenset(trace_id for query in queries for trace_id in _among(database, query, ids))


def _among(database: Database, query: Select[Any], trace_ids: set[str]) -> Iterator[str]:
    ids = [bytes.fromhex(trace_id) for trace_id in trace_ids if trace_id]
    for at in range(0, len(ids), _AT_ONCE):
        with database.read() as connection:
            found = connection.scalars(query.where(query.selected_columns[0].in_(ids[at : at + _AT_ONCE]))).all()
        yield from (trace_id.hex() for trace_id in found)


def _matches(wanted: str) -> ColumnElement[bool]:
    kind, _, name = storable(wanted).partition(":")
    if kind == "version":
        return evaluations.c.version == name
    stamp = "," + evaluations.c.policy + ","
    return func.replace(stamp, f",{name},", "") != stamp  # LIKE ignores case on SQLite alone


def _result(row: Any, wanted: str) -> CaseResult:
    return CaseResult(
        case=row.case_name,
        score=float(row.good) if row.score is None else row.score,
        is_share=row.score is None,
        run=row.run,
        evaluation=row.name,
        golden=row.golden,
        difficulty=row.difficulty.lower(),
        tokens=row.tokens,
        turns=row.turns,
        trace_id=row.trace_id.hex(),
        labels={name: value for name in _LABELS if (value := getattr(row, name)) not in ("", _UNKNOWN)},
        place=wanted,
    )
