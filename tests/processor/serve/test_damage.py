"""Damage to the checkpoint or the store is loud, as is a lock, and the backups of docs/processor.md work."""

import gc
import logging
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
from msgspec.structs import replace

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.serve import checkpoint
from loopwatch_processor.serve.child import Scrape
from loopwatch_processor.serve.processor import Processor
from loopwatch_processor.store import write_queue, writer
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.store import Store
from loopwatch_processor.transport.journal import Journal
from tests.processor.limits.extremes import post
from tests.processor.replicas.test_stopping_and_starting import ANY_PORTS, STORE_UP, get
from tests.support.serving import IN_CI, eventually
from tests.support.spans import ERROR, batch, run

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[3] / "docs/processor.md").read_text(encoding="utf-8")
ERRORS = "loopwatch_processor_errors_total"


@pytest.fixture
def settings(tmp_path):
    return Settings(**ANY_PORTS, data=str(tmp_path / "loopwatch-data"), settle=0, warmup=0)


@contextmanager
def serving(settings):
    processor = Processor(settings)
    processor.start()
    try:
        yield processor
    finally:
        processor.stop()
        # A slow job may outlast that. Its connection would keep SQLite's log, from which a damaged file is made whole.
        processor._storage.scheduler.stop(60)
        processor._threads["store"].join(60)
        processor.database.close()
        gc.collect()


def give(processor, spans):
    assert post(processor.http.address, batch(spans).payload).status == 200


def total(processor, name, **labels):
    return Scrape(get(processor, "/metrics").data.decode()).total(name, **labels)


def probes(processor):
    return [get(processor, path).status for path in ("/readyz", "/readyz?exclude=store", "/healthz")]


def stored_signals(settings):
    with Store.open(settings) as store:
        return sum(count.total for count in store.totals(Filter(), ["signal"]))


def follow(title, folder, **environment):
    """Runs the block of the page that starts with that comment."""
    (script,) = re.findall(rf"```sh\n(# {title}.*?)```", PAGE, re.DOTALL)
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | environment, check=True)


def spoil_a_page_of(table, file):
    with closing(sqlite3.connect(file)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
        (size,) = connection.execute("PRAGMA page_size").fetchone()
    with file.open("r+b") as opened:
        opened.seek((page - 1) * size)
        opened.write(b"\xa5" * size)


@pytest.mark.skipif(not (shutil.which("sqlite3") or IN_CI), reason="the sqlite3 command is not installed")
def test_a_bad_page_is_found_without_traffic_and_a_backup_mends_it(settings, tmp_path, caplog):
    with serving(settings) as processor:
        give(processor, run(ERROR))
        eventually(lambda: stored_signals(settings))
        follow("back SQLite up", tmp_path)
    spoil_a_page_of("findings", Path(settings.data) / "loopwatch.db")
    with serving(settings) as processor:
        eventually(lambda: total(processor, ERRORS, stage="store"))
        assert (total(processor, STORE_UP), probes(processor)) == (0, [503, 200, 200])
        assert get(processor, "/readyz").data == b"not ok: store\n"
        give(processor, run(ERROR))
    assert re.search(r"It is damaged.* restore a backup", caplog.text)
    follow("restore SQLite", tmp_path)
    with serving(settings) as processor:
        eventually(lambda: stored_signals(settings) == 2)  # one from the backup, and one from the journal
        assert (total(processor, ERRORS), probes(processor)) == (0, [200] * 3)


def test_a_cut_store_is_refused_with_the_way_out_and_an_emptied_one_is_reported(settings, caplog):
    with serving(settings) as processor:
        give(processor, run(ERROR))
    assert "was empty" not in caplog.text
    file = Path(settings.data) / "loopwatch.db"
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(UsageError, match=r"It is damaged.* restore a backup"):
        Processor(settings)
    os.truncate(file, 0)
    with serving(settings) as processor:
        assert total(processor, ERRORS, stage="store") == 1
    assert "was empty, although this processor has taken spans before" in caplog.text


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_checkpoint_loses_no_open_run(settings, caplog, kept):
    *calls, root = run(ERROR)
    with serving(settings) as processor:
        give(processor, calls)
    file = Path(settings.data) / "chains.checkpoint"
    assert file.with_suffix(".spare").stat().st_mode == file.stat().st_mode
    os.truncate(file, int(file.stat().st_size * kept))
    with serving(settings) as processor:
        give(processor, [root])
        assert eventually(lambda: total(processor, "loopwatch_signals_total", delivery="delivered")) == 1
        assert total(processor, ERRORS) == 1
    assert (stored_signals(settings), "its spare copy takes its place" in caplog.text) == (1, True)


def test_with_no_spare_an_open_run_is_rebuilt_from_the_journal_and_nothing_counts_twice(settings, monkeypatch):
    *calls, root = run(ERROR)
    with monkeypatch.context() as patched:
        patched.setattr(Journal, "seal", lambda _: None)  # as after a crash, the journal keeps what has been judged
        with serving(settings) as processor:
            give(processor, run(ERROR))
            eventually(lambda: stored_signals(settings))
            give(processor, calls)
    file = Path(settings.data) / "chains.checkpoint"
    file.with_suffix(".spare").unlink()
    os.truncate(file, file.stat().st_size - 1)
    with serving(settings) as processor:
        give(processor, [root])
        assert eventually(lambda: total(processor, "loopwatch_signals_total", delivery="delivered")) == 1
    with Store.open(settings) as store:
        assert [sum(each.total for each in store.totals(Filter(), [what])) for what in ("signal", "run")] == [2, 2]


def test_a_journal_that_lacks_what_the_checkpoint_needs_is_reported(settings, caplog):
    with serving(settings):
        file = Path(settings.data) / "chains.checkpoint"
    replace(checkpoint.load(file), replay_from=0, judged_until=1000).save(file)
    with serving(settings) as processor:
        assert (total(processor, ERRORS), "it was cut or deleted" in caplog.text) == (1, True)


def test_locked_tables_are_an_outage_with_or_without_traffic_and_judging_goes_on(
    settings, postgres, monkeypatch, caplog
):
    monkeypatch.setattr(writer, "LOCK_TIMEOUT", "100ms")
    monkeypatch.setattr(write_queue, "_PROBE_EVERY", 0.1)
    settings = replace(settings, database_url=postgres.new_database())
    with serving(settings) as processor:
        with psycopg.connect(settings.database_url) as other:
            other.execute("LOCK TABLE findings, reviews IN ACCESS EXCLUSIVE MODE")
            eventually(lambda: total(processor, STORE_UP) == 0)
            assert (probes(processor), "lock timeout" in caplog.text) == ([503, 200, 200], True)
            give(processor, run(ERROR))
            eventually(lambda: total(processor, "loopwatch_signals_total"))
        eventually(lambda: stored_signals(settings) == 1 and probes(processor) == [200] * 3)


def test_behind_pgbouncer_and_restored_from_a_dump(settings, postgres, tmp_path, caplog):
    url, restored = postgres.new_database(), replace(settings, database_url=postgres.new_database())
    with postgres.pooled(url) as pooled, serving(replace(settings, database_url=pooled)) as processor:
        for _ in range(40):
            give(processor, run(ERROR))
        eventually(lambda: stored_signals(replace(settings, database_url=pooled)) == 40)
        follow("back PostgreSQL up", tmp_path, LOOPWATCH_DATABASE_URL=url)
        assert total(processor, ERRORS) == 0
    follow("restore PostgreSQL", tmp_path, LOOPWATCH_DATABASE_URL=restored.database_url)
    with serving(restored) as processor:
        give(processor, run(ERROR))
        eventually(lambda: stored_signals(restored) == 41)
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
