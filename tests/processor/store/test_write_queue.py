"""Nothing may stop the store's writer for good, or make it write to nowhere."""

import itertools
import random
import threading
from contextlib import closing, contextmanager

import psycopg
import pytest

from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.store import database as database_module
from loopwatch_processor.store import write_queue
from loopwatch_processor.store.database import Database, StoreError
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.schema import jobs
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.store import Store
from loopwatch_processor.store.write_queue import WriteQueue
from loopwatch_processor.store.writer import RowWriter
from tests.support.serving import eventually
from tests.support.spans import ERROR, batch, run
from tests.support.stores import store_of


def rows_of(runs):
    sink = StoreSink(Rules())
    pipeline = Pipeline(Rules(), NO_HURRY, [sink])
    for _ in range(runs):
        pipeline.add(batch(run(ERROR)), 0)
    pipeline.assembler.finish()
    return sink.take()


@contextmanager
def running(database):
    queue = WriteQueue(RowWriter(database, "one"))
    thread = threading.Thread(target=queue.run, daemon=True)
    thread.start()
    try:
        yield queue
    finally:
        queue.stop()
        thread.join()


@pytest.mark.parametrize(
    ("place", "value"),
    [(4, 2**70), (7, "\ud800"), (7, "\0"), (7, random.Random(1).randbytes(9000).hex())],
    ids=["number", "surrogate", "nul", "too long for an index"],
)
def test_a_row_that_is_refused_is_left_out_alone(database, caplog, place, value):
    is_refused = not database.is_sqlite or value in (2**70, "\ud800")
    rows = rows_of(5)
    row = rows.findings[7]
    rows.findings[7] = (*row[:place], value, *row[place + 1 :])
    with running(database) as queue:
        queue.add(rows)
        assert queue.sync(60)
    totals = {what: Store(database).totals(Filter(), [what]) for what in ("run", "signal", "finding")}
    assert [sum(count.total for count in counts) for counts in totals.values()] == [5, 5, 15 - is_refused]
    assert queue.errors == caplog.text.count("can never be stored") == is_refused


def test_a_few_large_rows_pause_judging_as_many_small_ones_do(monkeypatch):
    queue, rows = WriteQueue(RowWriter(Database.in_memory(), "one")), rows_of(1)
    assert rows.bulk >= len(rows.chains[0][-1])
    monkeypatch.setattr(write_queue, "MAX_WAITING_BYTES", rows.bulk + 1)
    queue.add(rows)
    assert not queue.is_congested
    queue.add(rows_of(1))
    assert queue.is_congested


@pytest.mark.parametrize("is_replaced", [False, True])
def test_nothing_counts_as_stored_in_a_file_that_is_gone(tmp_path, is_replaced):
    file = tmp_path / "loopwatch.db"
    with closing(Database.open(Settings(data=str(tmp_path)))) as database, running(database) as queue:
        file.rename(tmp_path / "aside")
        if is_replaced:
            file.touch()
        queue.add(rows_of(1))
        assert not queue.sync(60)
        assert (queue.is_up, file.exists()) == (False, is_replaced)


def test_a_replica_that_hangs_in_a_transaction_does_not_stop_the_others(postgres, monkeypatch):
    with closing(Database.open(Settings(database_url=postgres.new_database()))) as database:
        same_row = database.insert(jobs).values(name="x", holder="", began=0).on_conflict_do_nothing()

        def hang():
            monkeypatch.setattr(database_module, "IDLE_IN_TRANSACTION", "1s")
            with database.write() as hanging:
                hanging.execute(same_row)
                monkeypatch.undo()
                with database.write() as other:
                    other.exec_driver_sql("SET LOCAL lock_timeout = '60s'")
                    other.execute(same_row)

        with pytest.raises(StoreError, match=r"idle-in-transaction|closed"):
            hang()


def test_a_store_that_came_back_during_a_pause_is_tried_again_at_a_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(write_queue, "backoff", lambda *_: itertools.repeat(600))
    file = tmp_path / "loopwatch.db"
    with closing(Database.open(Settings(data=str(tmp_path)))) as database, running(database) as queue:
        file.rename(tmp_path / "aside")
        queue.add(rows_of(1))
        assert not queue.sync(60)
        queue.retry(600)  # it returns as soon as that has failed
        (tmp_path / "aside").rename(file)
        assert not queue.sync(60)
        queue.retry(60)
        assert queue.sync(60)


def test_a_write_that_hangs_counts_as_an_outage_until_it_ends(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(write_queue, "STALLED_AFTER", 0.05)
    with closing(Database.open(Settings(data=str(tmp_path)))) as database, running(database) as queue:
        with database.write():
            queue.add(rows_of(1))
            eventually(lambda: queue.check_for_stall() or not queue.is_up)
            assert "has not answered a write" in caplog.text
        eventually(lambda: queue.is_up and queue.sync(60))


def in_encoding(postgres, encoding):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {url.rpartition('/')[2]}_2 ENCODING '{encoding}' TEMPLATE template0")
    return Settings(database_url=f"{url}_2")


def test_a_database_made_with_no_locale_holds_any_name(postgres):
    with closing(Database.open(in_encoding(postgres, "SQL_ASCII"))) as database:
        assert store_of([batch(run({"result": ERROR, "name": "工具"}))], database).findings(Filter(step="工具")).items


def test_a_database_that_cannot_hold_every_name_is_refused_at_the_start(postgres):
    with pytest.raises(UsageError, match=r"LATIN1.*UTF8"):
        Database.open(in_encoding(postgres, "LATIN1"))
