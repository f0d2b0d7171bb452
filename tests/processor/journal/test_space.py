import os
import shutil
from types import SimpleNamespace

import pytest

from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_processor.transport.journal import JournalFull
from tests.processor.journal.batches import entries, fill, flip_byte, numbered, numbers, segment_files


def test_cursors_survive_a_restart_and_a_new_one_starts_at_the_oldest_kept(open_journal):
    journal = open_journal(segment_bytes=1)
    journal.cursor("judge")
    fill(journal, range(4))
    third = entries(journal)[2].position
    journal.commit("judge", third)

    journal = open_journal()

    assert journal.cursor("judge") == journal.cursor("new") == third
    assert numbers(journal, 0) == [2, 3]


def test_the_slowest_cursor_keeps_segments(open_journal):
    journal = open_journal(segment_bytes=1)
    journal.cursor("judge")
    journal.cursor("forward")
    fill(journal, range(3))
    journal.commit("judge", journal.end)
    assert numbers(journal) == [0, 1, 2]
    journal.commit("forward", entries(journal)[1].position)
    assert numbers(journal) == [1, 2]


def test_a_cursor_of_an_earlier_process_keeps_nothing_and_only_a_commit_deletes(open_journal):
    journal = open_journal(segment_bytes=1)
    journal.cursor("forward")
    fill(journal, range(3))
    journal.commit("judge", journal.end)

    journal = open_journal()
    position = journal.cursor("judge")
    assert numbers(journal) == [0, 1, 2]
    journal.commit("judge", position)
    assert numbers(journal) == []
    assert journal.cursor("forward") == position


def test_positions_keep_growing_after_every_segment_is_deleted(open_journal, tmp_path):
    journal = open_journal(segment_bytes=1)
    fill(journal, range(3))
    end = journal.end
    journal.commit("judge", end)
    assert (segment_files(tmp_path), journal.size_bytes) == ([], 0)

    journal = open_journal()
    fill(journal, [3])
    assert [entry.position for entry in entries(journal)] == [end]


def test_a_torn_commit_falls_back_to_the_one_before(open_journal, tmp_path):
    journal = open_journal()
    journal.cursor("judge")
    fill(journal, range(2))
    first, second = entries(journal)
    journal.commit("judge", first.next_position)
    journal.commit("judge", second.next_position)
    flip_byte(tmp_path / "judge.cursor", 4096 + 8)
    assert open_journal().cursor("judge") == first.next_position


def test_a_ruined_cursor_replays_what_is_kept(open_journal, tmp_path, caplog):
    journal = open_journal()
    fill(journal, range(2))
    journal.commit("judge", journal.end)
    (tmp_path / "judge.cursor").write_bytes(b"")
    assert open_journal().cursor("judge") == 0
    assert "judge.cursor is damaged" in caplog.text


def test_a_cursor_name_cannot_be_a_path(open_journal):
    with pytest.raises(ValueError, match="name"):
        open_journal().cursor("a/b")


def test_a_full_journal_takes_only_derived_spans_until_a_commit_frees_space(open_journal):
    journal = open_journal(max_bytes=1000)
    journal.cursor("judge")
    with pytest.raises(JournalFull, match="limit of 1000 bytes"):
        fill(journal, range(100))
    assert 800 < journal.size_bytes <= 1000

    journal.append(numbered(100, 500, BatchKind.DERIVED_TRACES))
    assert numbers(journal)[-1] == 100

    journal.commit("judge", journal.end)
    fill(journal, [101, 102])
    assert numbers(journal) == [101, 102]


@pytest.mark.parametrize("max_bytes", [1, 200, 1000])
def test_it_never_stays_full_while_every_cursor_is_at_the_end(open_journal, max_bytes):
    journal = open_journal(max_bytes=max_bytes)
    journal.cursor("judge")
    for number, size in enumerate([10, 5000, 5000, 10, 10, 990, 10]):
        position = journal.end
        journal.append(numbered(number, size))
        assert numbers(journal, position) == [number]
        journal.commit("judge", journal.end)
        assert journal.size_bytes <= max_bytes


def test_a_corrupt_last_record_does_not_keep_the_journal_full(open_journal, tmp_path):
    journal = open_journal(max_bytes=1000)
    journal.cursor("judge")
    fill(journal, [1], size=5000)
    flip_byte(segment_files(tmp_path)[0], 2000)
    assert numbers(journal) == []
    fill(journal, [2])
    assert numbers(journal) == [2]


def test_the_store_is_left_a_reserve_of_the_disk(open_journal, tmp_path, monkeypatch):
    def small_disk(_path):
        return SimpleNamespace(total=40_000, free=11_000 - sum(map(os.path.getsize, segment_files(tmp_path))))

    monkeypatch.setattr(shutil, "disk_usage", small_disk)
    journal = open_journal()
    journal.cursor("judge")
    with pytest.raises(JournalFull, match="disk is full"):
        fill(journal, range(100))
    assert (800 < journal.size_bytes <= 1000, journal.needs_room) == (True, True)

    journal.append(numbered(100, 500, BatchKind.DERIVED_TRACES))  # judging must go on, as only it frees space
    with pytest.raises(JournalFull):
        fill(journal, [101])
    journal.commit("judge", journal.end)
    fill(journal, [102])
    assert (numbers(journal), journal.needs_room) == ([102], False)
