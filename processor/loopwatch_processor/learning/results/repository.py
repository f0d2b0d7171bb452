"""Evaluation results in the store: their import from files, which changes nothing the second time, and their sums."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, func, select
from xxhash import xxh3_64_hexdigest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_core.model.steps import Origin
from loopwatch_processor.common.evaluations import SOURCES, Source
from loopwatch_processor.learning.results.model import (
    DEFAULT_NAME,
    PRODUCTION,
    CaseResult,
    number_runs,
    read_results,
    scale_of,
    series_of,
    spread,
)
from loopwatch_processor.pipeline.record import Evaluation
from loopwatch_processor.store.database import Database, storable
from loopwatch_processor.store.schema import evaluations
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.writer import RowWriter

_WRITER: Final = "import"
_ROWS_AT_ONCE: Final = 5_000  # so that a running processor never waits long for the lock
_SERIES: Final = ("name", "service", "environment", "version", "policy")


class Imported(NamedTuple):
    new: int
    known: int


def read_evaluations(path: str, given: Mapping[str, str], scale: float | None) -> list[Evaluation]:
    """The results in a file, as evaluations.

    `given` has name, run, source and the origin's fields. Each goes before the column of that name.
    """
    results = read_results(path)
    if scale is None and scale_of(result.score for result in results if not result.is_share) > 1:
        top = max(results, key=lambda result: abs(result.score))
        raise UsageError(f"{top.place}: a score is {top.score:g}. Give the highest possible score with --scale.")
    for result in results:
        result.evaluation = given.get("name") or result.evaluation or DEFAULT_NAME
        result.labels |= given
    prefix = given.get("run", "")
    # Runs that nothing names are known by their results, so that two files are two runs and a copy is none.
    unnamed = prefix or xxh3_64_hexdigest(ascii(sorted((result.case, result.score) for result in results)).encode())
    for result in results:
        result.run = f"{prefix}/{result.run}" if prefix and result.run else result.run
    numbered = [result for result in results if not result.run]
    number_runs(numbered)
    for result in numbered:
        result.run = unnamed + result.run
    return [_evaluation(result, scale) for result in results]


def store_evaluations(database: Database, found: Sequence[Evaluation]) -> Imported:
    new = _new_among(database, found)
    sink, writer = StoreSink(Rules()), RowWriter(database, _WRITER)
    for at in range(0, len(new), _ROWS_AT_ONCE):
        for evaluation in new[at : at + _ROWS_AT_ONCE]:
            sink.on_evaluation(evaluation)
        sink.note_checkpoint(lambda _: False)  # or each import would leave a row of marks for good
        writer.write(sink.take())
    return Imported(len(new), len(found) - len(new))


def _evaluation(result: CaseResult, scale: float | None) -> Evaluation:
    name, *origin = series_of(result)
    service, environment, version, policy = origin
    unknown = Origin()
    return Evaluation(
        trace_id=bytes.fromhex(result.trace_id),
        span_id=b"",
        origin=Origin(
            service or unknown.service,
            environment or unknown.environment,
            version or unknown.version,
            policy=",".join(sorted(stamp.strip() for stamp in policy.split(","))),
        ),
        name=name,
        label="",
        score=result.score if result.is_share else result.score / (scale or 1),
        time=0,  # the store then takes the time of the import
        source=_source(result),
        case=result.case,
        run=result.run,
        golden=result.golden,
        difficulty=result.difficulty,
        tokens=None if result.tokens is None else round(result.tokens),
        turns=None if result.turns is None else round(result.turns),
    )


def _source(result: CaseResult) -> Source:
    word = result.labels.get("source", "test").lower().replace("behavior", "behaviour")
    if word in PRODUCTION:  # where the case came from, not who scored it
        return "test"
    if word not in SOURCES:
        raise UsageError(f"{result.place}: `source` is {word[:40]!r}. Give --source one of {', '.join(SOURCES)}.")
    return SOURCES[word]


def _series(evaluation: Evaluation) -> tuple[str, ...]:
    origin = evaluation.origin
    return tuple(map(storable, (evaluation.name, origin.service, origin.environment, origin.version, origin.policy)))


def _new_among(database: Database, found: Sequence[Evaluation]) -> list[Evaluation]:
    column = evaluations.c
    scores: dict[tuple[str, ...], float | None] = {}
    with database.read() as connection:
        for series in set(map(_series, found)):
            same = [column[name] == value for name, value in zip(_SERIES, series, strict=True)]
            query = select(column.case_name, column.run, column.score).where(column.case_name != "", *same)
            scores |= {(*series, case, run): score for case, run, score in connection.execute(query)}
    new = []
    for evaluation in found:
        key = (*_series(evaluation), storable(evaluation.case), storable(evaluation.run))
        if key not in scores:
            scores[key] = evaluation.score
            new.append(evaluation)
        elif scores[key] != evaluation.score:
            raise UsageError(
                f"Run {evaluation.run[:40]!r} of case {evaluation.case[:60]!r} already has another score on version "
                f"{evaluation.origin.version[:40]}, so nothing was imported. Give a file of new runs its own --run, "
                "or its own --version."
            )
    return new


_KEY: Final = ("name", "service", "environment", "version", "policy")
_MOST_ROWS: Final = 200_000

Key = tuple[str, ...]


class Listed(Struct, frozen=True):
    """A summary of one evaluation's results for one service, environment, version and policy."""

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
    """The summaries of the stored evaluations.

    The newest come first. `wanted` has any of name, service, environment, version and policy.
    """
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
    """The spreads between repeated runs.

    They are in points, by name, service, environment, version and policy; newest first.
    """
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
