"""What a replica needs of memory, disk and PostgreSQL. Set LOOPWATCH_DATABASE_URL to an empty scratch database."""

import os
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import grpc
import psycopg

from benchmarks.workload import BATCH, Workload
from loopwatch_processor.serve.child import ChildProcessor, Scrape

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
RUNS = 10_000
SPANS = 10 * RUNS
SPANS_PER_SECOND = 2_500
IDLE_SECONDS = 20
TABLES = ("chains", "signals", "findings")
BACKLOGS = [f"loopwatch_processor_{name}" for name in ("journal_lag_bytes", "store_waiting_rows")]


class Usage(NamedTuple):
    seconds: float
    transactions: float
    log_bytes: float
    stored_bytes: float
    rows: float
    cpu_seconds: float

    @classmethod
    def of(cls, database: psycopg.Connection) -> "Usage":
        query = f"""
            SELECT xact_commit + xact_rollback, pg_current_wal_lsn() - '0/0', pg_database_size(datname),
                {" + ".join(f"(SELECT count(*) FROM {table})" for table in TABLES)}
            FROM pg_stat_database WHERE datname = current_database()
        """
        return cls(time.monotonic(), *map(float, database.execute(query).fetchone()), _cpu_of(backends(database)))

    def since(self, earlier: "Usage") -> "Usage":
        return Usage(*(now - then for now, then in zip(self, earlier, strict=True)))


def backends(database: psycopg.Connection) -> list[int]:
    query = """
        SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
    """
    return [pid for (pid,) in database.execute(query)]


def _cpu_of(pids: Iterable[int]) -> float:
    """0 for a server on another machine."""
    stats = [path.read_text() for pid in pids if (path := Path(f"/proc/{pid}/stat")).exists()]
    ticks = sum(int(field) for stat in stats if "(postgres)" in stat for field in stat.split()[13:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def send(processor: ChildProcessor, batches: list[bytes], pause: float) -> Scrape:
    with grpc.insecure_channel(processor.grpc) as channel:
        for payload in batches:
            channel.unary_unary(EXPORT)(payload, timeout=60)
            time.sleep(pause)
    return processor.wait_for(lambda scrape: not any(map(scrape.total, BACKLOGS)), every=0.5)


def measure_memory_and_journal(folder: str) -> None:
    for prompts in ("absent", "new", "whole"):
        batches = Workload(1, prompts=prompts).batches(RUNS // 2)
        with ChildProcessor(Path(folder), "--settle", "1h", "--data", prompts) as processor:
            idle, full = processor.scrape(), send(processor, batches, 0)
            processor.kill()
        before, after = (scrape.total("process_resident_memory_bytes") for scrape in (idle, full))
        spans = full.total("loopwatch_processor_open_spans")
        print(
            f"messages {prompts}: {before / 1e6:.0f} MB idle, {(after - before) / spans:.0f} bytes for each open span, "
            f"{sum(map(len, batches)) / (SPANS // 2):.0f} bytes of journal for each span"
        )


def measure_the_database(folder: str, url: str, database: psycopg.Connection) -> None:
    batches = Workload(1).batches(RUNS)
    with ChildProcessor(Path(folder), environment={"LOOPWATCH_DATABASE_URL": url}) as processor:
        time.sleep(IDLE_SECONDS / 2)  # for the server's statistics of the migration
        began = Usage.of(database)
        time.sleep(IDLE_SECONDS)
        quiet = Usage.of(database)
        send(processor, batches, BATCH / SPANS_PER_SECOND)
        processor.wait_for(lambda scrape: scrape.total("loopwatch_runs_total") == RUNS)
        time.sleep(2)
        idle, busy = quiet.since(began), Usage.of(database).since(quiet)
        connections, series = len(backends(database)), len(processor.scrape().samples)
    print(f"{connections} connections, {series} series")
    for name, usage in (("idle", idle), ("busy", busy)):
        print(f"{name}: {usage.transactions / usage.seconds:.0f} transactions a second")
    print(f"idle: {idle.cpu_seconds / idle.seconds:.4f} of the server's cores")
    cpu = busy.cpu_seconds - idle.cpu_seconds * busy.seconds / idle.seconds
    print(
        f"for each span: {busy.rows / SPANS:.3f} rows, {busy.stored_bytes / SPANS:.0f} bytes stored, "
        f"{busy.log_bytes / SPANS:.0f} bytes of WAL, {cpu / SPANS * 1e6:.1f} µs of the server's CPU"
    )


def main() -> None:
    url = os.environ.get("LOOPWATCH_DATABASE_URL") or sys.exit(__doc__)
    with psycopg.connect(url, autocommit=True) as database, tempfile.TemporaryDirectory() as folder:
        if database.execute("SELECT to_regclass('findings')").fetchone() != (None,):
            sys.exit("That database holds a store already. Name an empty one.")
        measure_memory_and_journal(folder)
        measure_the_database(folder, url, database)


if __name__ == "__main__":
    main()
