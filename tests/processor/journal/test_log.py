import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopwatch_core.errors import UsageError
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.journal import Journal, JournalFull
from tests.processor.journal.batches import entries, fill, numbered, numbers, segment_files


def test_batches_come_back_in_order_across_segments_and_restarts(open_journal, tmp_path):
    batches = [numbered(n, kind=kind) for n in range(5) for kind in BatchKind] + [Batch(BatchKind.LOGS, b"")]
    journal = open_journal(segment_bytes=300)
    before = time.time()
    for batch in batches:
        journal.append(batch)

    journal = open_journal()
    read = entries(journal)

    assert [entry.batch for entry in read] == batches
    assert [entry.next_position for entry in read] == [entry.position for entry in read[1:]] + [journal.end]
    assert all(before <= entry.received_at <= time.time() for entry in read)
    assert len(segment_files(tmp_path)) > 1
    assert journal.size_bytes == sum(path.stat().st_size for path in segment_files(tmp_path))


def test_a_reader_beyond_the_end_starts_at_the_end(open_journal):
    journal = open_journal()
    fill(journal, [1])
    reader = journal.reader(journal.end + 10_000)
    assert reader.next(0) is None
    fill(journal, [2])
    assert reader.next(0).batch == numbered(2)


def test_a_waiting_reader_wakes_for_a_record_and_for_closing(open_journal):
    journal = open_journal()
    reader = journal.reader(0)
    with ThreadPoolExecutor(1) as pool:
        first, second = pool.submit(reader.next, 60), pool.submit(reader.next, 60)
        fill(journal, [1])
        assert first.result(30).batch == numbered(1)
        journal.close()
        assert second.result(30) is None


def test_a_busy_reader_lets_small_records_gather_but_not_large_ones(open_journal, monkeypatch):
    journal = open_journal()
    reader, pauses = journal.reader(0, poll_interval=600), []
    monkeypatch.setattr(time, "sleep", lambda _: pauses.append(fill(journal, [2, 3])))
    fill(journal, [0])
    assert (reader.next(60).batch, pauses) == (numbered(0), [])

    fill(journal, [1])
    assert (reader.next(60).batch, reader.peek().batch) == (numbered(1), numbered(2))
    assert reader.position == reader.peek().position
    assert [reader.next(60).batch, reader.next(60).batch] == [numbered(2), numbered(3)]

    fill(journal, [4], size=500_000)
    assert (reader.next(60).batch, len(pauses)) == (numbered(4, 500_000), 1)


def test_nothing_is_readable_before_its_fsync_and_waiting_appends_share_one(open_journal, monkeypatch):
    journal = open_journal()
    fill(journal, [0])
    syncs, syncing, may_finish = [], threading.Event(), threading.Event()

    def slow_fsync(descriptor):
        syncs.append(descriptor)
        syncing.set()
        may_finish.wait(30)

    monkeypatch.setattr(os, "fsync", slow_fsync)
    with ThreadPoolExecutor(6) as pool:
        appends = [pool.submit(journal.append, numbered(1))]
        syncing.wait(30)
        appends += [pool.submit(journal.append, numbered(n)) for n in range(2, 7)]
        while len(journal._writer._queue) < 5:
            time.sleep(0.001)
        assert numbers(journal) == [0]
        assert not any(append.done() for append in appends)
        may_finish.set()

    assert sorted(numbers(journal)) == list(range(7))
    assert len(syncs) == 2


def test_concurrent_writers_and_consumers_lose_nothing_in_a_small_journal(open_journal):
    journal = open_journal(max_bytes=3000)
    starts = {name: journal.cursor(name) for name in ("judge", "forward")}

    def write(first):
        for number in range(first, 300, 3):
            while not try_append(number):
                time.sleep(0.001)

    def try_append(number):
        try:
            journal.append(numbered(number))
        except JournalFull:
            return False
        return True

    def consume(name):
        reader, seen = journal.reader(starts[name]), []
        while len(seen) < 300:
            entry = reader.next(30)
            seen.append(int(entry.batch.payload))
            journal.commit(name, entry.next_position)
        return seen

    with ThreadPoolExecutor(5) as pool:
        consumers = pool.map(consume, starts)
        list(pool.map(write, range(3)))
        judged, forwarded = consumers
    assert judged == forwarded
    assert sorted(judged) == list(range(300))
    assert journal.corrupt_records == 0


def test_a_closed_journal_refuses_appends(open_journal):
    journal = open_journal()
    journal.close()
    with pytest.raises(JournalFull, match="closed"):
        fill(journal, [1])


def test_a_second_processor_is_told_what_to_do(open_journal, tmp_path):
    open_journal()
    with pytest.raises(UsageError, match=r"Another loopwatch processor .* --data"):
        Journal(tmp_path)


def test_a_directory_that_cannot_be_made_is_a_usage_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="writable directory"):
        Journal(tmp_path / "file" / "journal")


def test_a_read_only_directory_is_a_usage_error(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions would not stop root
    with pytest.raises(UsageError, match="Permission denied"):
        Journal(tmp_path)


def test_a_version_that_can_only_be_damage_does_not_ask_for_an_upgrade(open_journal, tmp_path, caplog):
    journal = open_journal()
    journal.append(sent := Batch(BatchKind.TRACES, b"spans"))
    journal.close()
    with next(tmp_path.glob("*.segment")).open("r+b") as file:
        file.write(b"LWJOURNL\xa5\xa5\xa5\xa5")
    assert open_journal().reader(0).next(0).batch == sent
    assert "is damaged" in caplog.text


def test_a_newer_format_is_refused_and_left_untouched(open_journal, tmp_path):
    newer = tmp_path / f"{0:020d}.segment"
    content = b"LWJOURNL\x02\0\0\0 records of another shape"
    newer.write_bytes(content)
    with pytest.raises(UsageError, match="Upgrade loopwatch"):
        open_journal()
    assert newer.read_bytes() == content
