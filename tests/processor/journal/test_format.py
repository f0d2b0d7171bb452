"""Format 1 is released. A change that fails these needs a new version, and must still read this one."""

import time

from loopwatch_processor.otlp.batch import Batch, BatchKind
from tests.processor.journal.batches import entries

SEGMENT_NAME = "00000000000000000000.segment"
SEGMENT = bytes.fromhex(
    "4c574a4f55524e4c01000000"
    "f54c575201060000000000000000000000000020e04eacda415223bb8a0d58516c545241434553"
    "f54c575202040000002700000000000000000020e04eacda41f49253fd2ef2ecc54c4f4753"
    "f54c5752030e0000004c00000000000000000020e04eacda41e383d7847ec1715f444552495645445f545241434553"
)
CURSOR = bytes(4096) + bytes.fromhex("01000000000000002700000000000000995128d8bbe7afdc").ljust(4096, b"\0")
BATCHES = [
    Batch(BatchKind.TRACES, b"TRACES"),
    Batch(BatchKind.LOGS, b"LOGS"),
    Batch(BatchKind.DERIVED_TRACES, b"DERIVED_TRACES"),
]
RECEIVED_AT = 1_790_000_000.5
SECOND_RECORD = 39


def test_it_is_read(open_journal, tmp_path):
    (tmp_path / SEGMENT_NAME).write_bytes(SEGMENT)
    (tmp_path / "judge.cursor").write_bytes(CURSOR)
    journal = open_journal()
    assert [(entry.batch, entry.received_at) for entry in entries(journal)] == [(b, RECEIVED_AT) for b in BATCHES]
    assert journal.cursor("judge") == SECOND_RECORD


def test_it_is_written(open_journal, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: RECEIVED_AT)
    journal = open_journal()
    for batch in BATCHES:
        journal.append(batch)
    journal.commit("judge", SECOND_RECORD)
    assert ((tmp_path / SEGMENT_NAME).read_bytes(), (tmp_path / "judge.cursor").read_bytes()) == (SEGMENT, CURSOR)
