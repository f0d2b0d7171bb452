"""How fast the store answers with a million findings, and how that compares with ten thousand.

    python -m benchmarks.store [--findings N]

It measures SQLite, and PostgreSQL too if LOOPWATCH_DATABASE_URL is set. There it works in schemas of its own, which it
drops at the end. It exits with 1 if a query has become slow.
"""

import argparse
import os
import random
import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from itertools import accumulate, product

import msgspec
from sqlalchemy import create_engine, make_url

from loopwatch_core.config import Settings
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.common.terminal import Progress, table
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.rows import Filter, Labels
from loopwatch_processor.store.series import Catalogue
from loopwatch_processor.store.store import Store
from loopwatch_processor.store.writer import RowBatch, RowWriter

CEILING_MS = 200
SMALL = 10_000
HOUR, DAY = 3600, 86400
DAYS, DAYS_BY_THE_MINUTE = 30, 7
END = 1_772_323_200
START = END - DAYS * DAY
# What a failed call is found to be, and how often.
FAULTS = {"FDB-003": 60, "FDB-009": 25, "FDB-007": 10, "FDB-008": 4.9, "FDB-010": 0.1}
PLACES = list(product(("shop", "billing", "search"), ("support", "router"), (f"tool_{n}" for n in range(8))))
BUSY_PLACES = 12  # have calls in every minute; the others in every tenth


class Filler:
    """Thirty days of a fleet in which a few tools fail most. A failed call has two findings, and a run two of those."""

    def __init__(self, findings: int, days_counted: int = DAYS) -> None:
        self._runs, self._days_counted = findings // 4, days_counted
        self._draw = random.Random(1)
        self._catalogue = Catalogue()
        self._ids: dict[Labels, int] = {}
        self._weights = list(accumulate(1 / (place + 1) ** 1.3 for place in range(len(PLACES))))
        self.trace_ids: list[str] = []

    def fill(self, database: Database) -> None:
        progress = Progress()
        for day in range(DAYS):
            progress.show(f"writing day {day + 1} of {DAYS}")
            batch = RowBatch()
            for run in range(day * self._runs // DAYS, (day + 1) * self._runs // DAYS):
                self._add_run(batch, run)
            if day >= DAYS - self._days_counted:
                self._add_counts(batch, day)
            batch.series = self._catalogue.labels
            RowWriter(database, "benchmark").write(batch)
        with database.write() as connection:  # as retention does
            connection.exec_driver_sql(
                f"DELETE FROM counts WHERE width = 60 AND start < {END - DAYS_BY_THE_MINUTE * DAY}"
            )
            if not database.is_sqlite:  # as autovacuum does
                connection.exec_driver_sql("ANALYZE series, counts, chains, signals, findings, reviews")
        progress.clear()

    def _series(self, labels: Labels) -> int:
        return self._ids.get(labels) or self._ids.setdefault(labels, self._catalogue.id_of(labels))

    def _add_run(self, batch: RowBatch, run: int) -> None:
        draw, now = self._draw, START + run * DAYS * DAY // self._runs
        service, agent, tool = draw.choices(PLACES, cum_weights=self._weights)[0]
        version, conversation = _version((now - START) // DAY), f"conversation-{run // 3}"
        failed = Labels("finding", service, "production", version, "", agent, "tool", tool, "failed", "timeout")
        trace_id, at, steps = draw.randbytes(16), now * SECOND, []
        signal = self._series(failed._replace(what="signal", feedback_to=agent, delivery="delivered"))
        for fault in draw.choices(list(FAULTS), list(FAULTS.values()), k=2):
            span_id = draw.randbytes(8)
            batch.signals.append((trace_id, span_id, signal, at, now, span_id, b"", conversation, "", ""))
            for code in ("FDB-001", fault):
                event = trace_id, span_id, self._series(failed._replace(code=code)), at, now, span_id
                batch.findings.append((*event, code, conversation, f"{tool} failed (timeout), and nobody heard"))
            verdict = "failed", "timeout", False, None
            steps.append((span_id, "tool", tool, agent, b"", at, at, *verdict, "", False, b"", "", b""))
            if fault == "FDB-007":
                batch.reviews.append(self._review(failed, trace_id, span_id, now, conversation))
        summary = service, "production", version, "", conversation, "completed", 0, steps
        batch.chains.append((trace_id, 1, now, msgspec.msgpack.encode(summary)))
        if run % 100 == 0:
            self.trace_ids.append(trace_id.hex())

    def _review(
        self, labels: Labels, trace_id: bytes, span_id: bytes, now: int, conversation: str
    ) -> dict[str, object]:
        state = self._draw.choice(("pending", "pending", "released", "confirmed"))
        return {
            **{name: getattr(labels, name) for name in ("service", "environment", "version", "agent", "step")},
            "id": span_id.hex(),
            "kind": "blocked",
            "state": state,
            "rule": f"no_{labels.step}",
            "content": None,
            "trace_id": trace_id,
            "step_id": span_id,
            "span_id": span_id,
            "at": now * SECOND,
            "stored_at": now,
            "feedback_to": labels.agent,
            "conversation": conversation,
            "summary": "a rule blocked a result",
        }

    def _add_counts(self, batch: RowBatch, day: int) -> None:
        trace_id, width = self._draw.randbytes(16), 60 if day >= DAYS - DAYS_BY_THE_MINUTE else HOUR
        for place, (service, agent, tool) in enumerate(PLACES):
            series = self._series(Labels("step", service, "production", _version(day), "", agent, "tool", tool, "ok"))
            every = max(width, 60 if place < BUSY_PLACES else 600)
            for start in range(START + day * DAY, START + (day + 1) * DAY, every):
                batch.totals.add(start, series, 10, start * SECOND, trace_id)


def _version(day: int) -> str:
    return f"1.{day // 10}"


def _ago(seconds: int) -> int:
    return (END - seconds) * SECOND


FILTERS = {
    "no filter": Filter(),
    "common code": Filter(codes=("FDB-001",)),
    "rare code": Filter(codes=("FDB-010",)),
    "agent": Filter(agent="router"),
    "tool": Filter(step="tool_7"),
    "service": Filter(service="search"),
    "old version": Filter(version="1.0"),
    "conversation": Filter(conversation="conversation-77"),
    "one old day": Filter(since=_ago(21 * DAY), until=_ago(20 * DAY)),
    "rare code, tool, agent": Filter(codes=("FDB-010",), step="tool_7", agent="router"),
    "rare codes, service, week": Filter(codes=("FDB-008", "FDB-010"), service="search", since=_ago(7 * DAY)),
    "old version, today (none)": Filter(version="1.0", since=_ago(DAY)),
}


def queries(store: Store, trace_id: str) -> dict[str, Callable[[], object]]:
    deep = _ago(DAYS * DAY * 9 // 10)
    found: dict[str, Callable[[], object]] = {}
    for name, wanted in FILTERS.items():
        cursor = f"{max(deep, (wanted.since or 0) + 6 * HOUR * SECOND):x}-0"
        found[f"findings: {name}"] = partial(store.findings, wanted)
        found[f"findings: {name}, deep page"] = partial(store.findings, wanted, after=cursor)
    page = store.reviews.page
    return found | {
        "chain": partial(store.chain, trace_id),
        "chain, by the start of its id": partial(store.chain, trace_id[:12]),
        "totals of a day": partial(store.totals, Filter(since=_ago(DAY + 1800), until=_ago(1800))),
        "totals of 30 days": partial(store.totals, Filter()),
        "backlog": page,
        "backlog, deep page": partial(page, after=f"{_ago(3 * DAY):x}-{0:016x}"),
        "backlog of a rare rule": partial(page, rule="no_tool_7", service="search"),
        "backlog of a conversation": partial(page, conversation="conversation-77"),
        "released items": partial(page, "released"),
        "rules": store.reviews.rules,
    }


@contextmanager
def sqlite() -> Iterator[Settings]:
    with tempfile.TemporaryDirectory(prefix="loopwatch-bench-") as directory:
        yield Settings(data=directory)


@contextmanager
def postgres(given: str) -> Iterator[Settings]:
    url, schema = make_url(given).set(drivername="postgresql+psycopg"), f"loopwatch_bench_{secrets.token_hex(4)}"
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        try:
            inside = url.update_query_dict({"options": f"-csearch_path={schema}"})
            yield Settings(database_url=inside.render_as_string(hide_password=False))
        finally:
            connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")
    engine.dispose()


def measure(place: Callable[[], AbstractContextManager[Settings]], findings: int) -> dict[str, float]:
    with place() as settings, closing(Database.open(settings)) as database:
        filler = Filler(findings)
        filler.fill(database)
        timed = queries(Store(database), filler.trace_ids[len(filler.trace_ids) // 2])
        return {name: statistics.median(_milliseconds(query) for _ in range(5)) for name, query in timed.items()}


def _milliseconds(query: Callable[[], object]) -> float:
    started = time.perf_counter()
    query()
    return (time.perf_counter() - started) * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--findings", type=int, default=1_000_000, metavar="N")
    size = max(SMALL, parser.parse_args().findings)
    places: dict[str, Callable[[], AbstractContextManager[Settings]]] = {"SQLite": sqlite}
    if (url := os.environ.get("LOOPWATCH_DATABASE_URL", "")).startswith("postgres"):
        places["PostgreSQL"] = partial(postgres, url)
    slowest = 0.0
    for name, place in places.items():
        small, large = measure(place, SMALL), measure(place, size)
        rows = [(f"{name}, median ms", f"{SMALL:,}", f"{size:,}", "ratio", "")]
        for query, took in large.items():
            verdict = f"over {CEILING_MS} ms" if took > CEILING_MS else ""
            rows.append((query, f"{small[query]:.1f}", f"{took:.1f}", f"{took / small[query]:.1f}", verdict))
        print(*table(rows, "<>>><"), "", sep="\n", flush=True)
        slowest = max(slowest, *large.values())
    return int(slowest > CEILING_MS)


if __name__ == "__main__":
    sys.exit(main())
