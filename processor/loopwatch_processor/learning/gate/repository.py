"""The gate's side of the store: the evaluations that it reads, its verdicts, and each golden case's best mean.

In its tables, `at` is in nanoseconds, and scores are shares of their scale.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    Index,
    LargeBinary,
    Select,
    Table,
    Text,
    case,
    delete,
    func,
    or_,
    select,
)
from xxhash import xxh3_128_digest

from loopwatch_core.errors import UsageError
from loopwatch_core.model.steps import Origin
from loopwatch_processor.common.wording import named
from loopwatch_processor.learning.results.model import PRODUCTION, CaseResult
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.schema import ROW_ID, chains, evaluations, metadata, required, runs, series, signals

verdicts = Table(
    "gate_verdicts",
    metadata,
    Column("id", ROW_ID, primary_key=True),
    *required(BigInteger, "at", "cases"),
    *required(Text, "baseline", "candidate", "service", "evaluation", "set_hash", "reasons"),
    *required(Boolean, "accepted", "gain_shown"),
    *required(Double, "baseline_mean", "candidate_mean", "p_value"),
)

# Each golden case's best accepted mean. The keys are digests, since an id may be longer than an index admits.
golden = Table(
    "gate_golden",
    metadata,
    Column("set_key", LargeBinary, primary_key=True),
    Column("case_key", LargeBinary, primary_key=True),
    *required(Double, "best"),
    *required(BigInteger, "at"),
    Index("gate_golden_by_time", "at"),
)


MAX_VERDICTS: Final = 10_000
_GOLDEN_KEPT_FOR: Final = 2 * 365 * 86400 * 10**9  # since it was last in an accepted change


class GateRecord(Struct, frozen=True, kw_only=True):
    """A stored verdict of the gate.

    A side is named by its policies (`NAME@VERSION`, joined by commas), else by its version, else by its file.
    """

    at: int  # nanoseconds
    baseline: str
    candidate: str
    accepted: bool
    gain_shown: bool  # the gain was significant, whether or not another check rejected the change
    service: str = ""  # empty if nothing said which
    evaluation: str = ""
    set_hash: str = ""
    cases: int = 0
    baseline_mean: float = 0.0
    candidate_mean: float = 0.0
    p_value: float = 1.0
    reasons: str = ""  # for a rejection, one to a line


class GateRecords:
    """The stored verdicts, and the golden cases' best means."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, record: GateRecord) -> None:
        table = verdicts
        row = {name: storable(value) if isinstance(value, str) else value for name, value in asdict(record).items()}
        first_to_go = select(table.c.id).order_by(table.c.id.desc()).offset(MAX_VERDICTS).limit(1).scalar_subquery()
        with self._database.write() as connection:
            connection.execute(table.insert().values(row))
            connection.execute(delete(table).where(table.c.id <= first_to_go))

    def all(self, limit: int = MAX_VERDICTS) -> list[GateRecord]:
        """Newest first."""
        return self._newest(limit)

    def of(self, candidate: str) -> list[GateRecord]:
        """Newest first. A policy is also found among several, unless the baseline had it too."""
        mentioned = self._newest(MAX_VERDICTS, verdicts.c.candidate.contains(storable(candidate), autoescape=True))
        return [
            record
            for record in mentioned
            if candidate == record.candidate
            or candidate in set(record.candidate.split(",")) - set(record.baseline.split(","))
        ]

    def latest(self, candidate: str) -> GateRecord | None:
        return next(iter(self.of(candidate)), None)

    def last_set_hash(self, service: str, evaluation: str) -> str | None:
        column = verdicts.c
        found = self._newest(1, column.service == storable(service), column.evaluation == storable(evaluation))
        return found[0].set_hash if found else None

    def best_means(self, service: str, evaluation: str, cases: Iterable[str]) -> dict[str, float]:
        column = golden.c
        query = select(column.case_key, column.best).where(column.set_key == _key(service, evaluation))
        with self._database.read() as connection:
            stored = {key: best for key, best in connection.execute(query)}  # noqa: C416
        return {name: stored[key] for name in cases if (key := _key(name)) in stored}

    def keep_best_means(self, service: str, evaluation: str, means: Mapping[str, float], at: int, reset: bool) -> None:
        """A stored mean only rises, unless `reset`."""
        table, set_key = golden, _key(service, evaluation)
        rows = [{"set_key": set_key, "case_key": _key(name), "best": means[name], "at": at} for name in sorted(means)]
        insert = self._database.insert(table)
        higher = case((insert.excluded.best > table.c.best, insert.excluded.best), else_=table.c.best)
        upsert = insert.on_conflict_do_update(index_elements=["set_key", "case_key"], set_={"best": higher, "at": at})
        with self._database.write() as connection:
            connection.execute(delete(table).where(table.c.at < at - _GOLDEN_KEPT_FOR))
            if reset:
                connection.execute(delete(table).where(table.c.set_key == set_key))
            if rows:
                connection.execute(upsert, rows)

    def _newest(self, limit: int, *conditions: ColumnElement[bool]) -> list[GateRecord]:
        table = verdicts
        columns = [table.c[name] for name in GateRecord.__struct_fields__]
        query = select(*columns).where(*conditions).order_by(table.c.id.desc()).limit(limit)
        with self._database.read() as connection:
            return [GateRecord(**row) for row in connection.execute(query).mappings()]


def _key(*names: str) -> bytes:
    return xxh3_128_digest("\0".join(names).encode(errors="replace"))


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
