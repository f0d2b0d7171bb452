import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.journal import JournalFull
from tests.processor.journal.batches import entries, fill, flip_byte, numbers, segment_files

SEGMENT_HEADER = 12
RECORD = 133

ENDLESS_WRITERS = """
import itertools, os, pathlib, sys, threading
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.journal import Journal

journal = Journal(pathlib.Path(sys.argv[1]), segment_bytes=1 << 20)
counter = itertools.count(int(sys.argv[2]))

def write():
    for number in counter:
        journal.append(Batch(BatchKind.TRACES, str(number).encode().ljust(100_000)))
        os.write(1, b"%d\\n" % number)

for _ in range(3):
    threading.Thread(target=write).start()
"""

WRITER_ON_A_SMALL_DISK = """
import pathlib, resource, sys
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.journal import Journal, JournalFull

journal = Journal(pathlib.Path(sys.argv[1]))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
for number, size in enumerate([100, 90_000, 90_000, 100]):
    try:
        journal.append(Batch(BatchKind.TRACES, str(number).encode().ljust(size)))
    except JournalFull:
        print(number)
"""


def raising(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


def test_kill_9_loses_nothing_acknowledged(open_journal, tmp_path):
    acknowledged = []
    for life, appends_before_kill in enumerate([1, 12, 25, 7]):
        command = [sys.executable, "-c", ENDLESS_WRITERS, tmp_path, str(life * 1_000_000)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            lines = [child.stdout.readline() for _ in range(appends_before_kill)]
            child.kill()
            acknowledged += map(int, lines + child.stdout.readlines())

    journal = open_journal()
    stored = numbers(journal)

    assert set(acknowledged) <= set(stored)
    assert len(set(stored)) == len(stored)
    assert journal.corrupt_records == 0


@pytest.mark.parametrize("missing", [1, 100, RECORD - 1])
def test_a_torn_tail_is_cut_off(open_journal, tmp_path, caplog, missing):
    fill(open_journal(), range(3))
    (path,) = segment_files(tmp_path)
    os.truncate(path, path.stat().st_size - missing)

    journal = open_journal()
    fill(journal, [3])

    assert numbers(journal) == [0, 1, 3]
    assert journal.corrupt_records == 0
    assert f"torn tail of {RECORD - missing} bytes" in caplog.text


@pytest.mark.parametrize("content", [b"", b"LWJ", bytes(500)])
def test_a_segment_that_a_crash_left_without_records_is_replaced(open_journal, tmp_path, content):
    journal = open_journal()
    fill(journal, [0])
    (tmp_path / f"{journal.end:020d}.segment").write_bytes(content)
    fill(open_journal(), [1])
    assert numbers(open_journal()) == [0, 1]


def test_a_cursor_past_a_lost_tail_misses_no_new_record(open_journal, tmp_path):
    journal = open_journal()
    fill(journal, range(2))
    journal.commit("judge", journal.end)
    flip_byte(segment_files(tmp_path)[0], -1)

    journal = open_journal()
    fill(journal, [2, 3])
    assert numbers(journal, journal.cursor("judge")) == [2, 3]


@pytest.mark.parametrize("offset", [0, 4, 5, 8, 9, 17, 25, 33, RECORD - 1])
def test_damage_to_any_field_costs_one_record_and_counts_once(open_journal, tmp_path, caplog, offset):
    fill(open_journal(), range(3))
    flip_byte(segment_files(tmp_path)[0], SEGMENT_HEADER + RECORD + offset)
    journal = open_journal()

    assert numbers(journal) == numbers(journal) == [0, 2]
    assert journal.corrupt_records == 1
    assert caplog.text.count(f"Skipped {RECORD} corrupt bytes") == 1


def test_resynchronising_ignores_a_record_inside_a_payload(open_journal, tmp_path):
    journal = open_journal()
    fill(journal, [0])
    (path,) = segment_files(tmp_path)
    journal.append(Batch(BatchKind.TRACES, path.read_bytes()))
    fill(journal, [1])
    flip_byte(path, SEGMENT_HEADER + RECORD)
    assert numbers(journal) == [0, 1]


def test_a_damaged_segment_header_loses_no_record(open_journal, tmp_path):
    fill(open_journal(), range(2))
    flip_byte(segment_files(tmp_path)[0], 0)
    assert numbers(open_journal()) == [0, 1]


def test_a_segment_deleted_by_someone_else_is_skipped_and_counted(open_journal, tmp_path):
    journal = open_journal(segment_bytes=1)
    fill(journal, range(3))
    segment_files(tmp_path)[1].unlink()
    assert numbers(journal) == [0, 2]
    assert journal.corrupt_records == 1


def test_no_write_to_a_deleted_segment_is_acknowledged(open_journal, tmp_path):
    journal = open_journal()
    fill(journal, [0])
    segment_files(tmp_path)[0].unlink()
    with pytest.raises(JournalFull):
        fill(journal, [1])
    fill(journal, [2])
    assert numbers(journal) == [2]


def test_a_passing_read_error_skips_nothing(open_journal, monkeypatch):
    journal = open_journal()
    fill(journal, [0])
    reader = journal.reader(0)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", raising(errno.EMFILE))
        assert reader.next(0) is None
    assert reader.next(0) == entries(journal)[0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_a_write_that_the_kernel_cuts_short_leaves_nothing_behind(open_journal, tmp_path):
    refused = subprocess.run([sys.executable, "-c", WRITER_ON_A_SMALL_DISK, tmp_path], capture_output=True, check=True)
    journal = open_journal()
    assert refused.stdout.split() == [b"1", b"2"]
    assert numbers(journal) == [0, 3]
    assert journal.size_bytes == 2 * (SEGMENT_HEADER + RECORD)


@pytest.mark.parametrize("can_truncate", [True, False])
def test_a_failed_fsync_refuses_the_batch_and_later_appends_work(open_journal, monkeypatch, can_truncate):
    journal = open_journal()
    fill(journal, [0])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raising(errno.EIO))
        if not can_truncate:
            patch.setattr(os, "truncate", raising(errno.EIO))
        with pytest.raises(JournalFull, match="disk refused"):
            fill(journal, [1])
    fill(journal, [2])
    assert numbers(journal) == numbers(open_journal()) == [0, 2]


def test_a_commit_frees_space_on_a_full_disk(open_journal, tmp_path, monkeypatch):
    journal = open_journal()
    fill(journal, [0])
    monkeypatch.setattr(os, "fsync", raising(errno.ENOSPC))
    with pytest.raises(JournalFull):
        fill(journal, [1])
    journal.commit("judge", journal.end)
    assert segment_files(tmp_path) == []
