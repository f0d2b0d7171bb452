"""The append-only log of requests, written before each acknowledgement. See docs/journal.md."""

from loopwatch_processor.journal.journal import Journal
from loopwatch_processor.journal.reader import JournalReader
from loopwatch_processor.journal.records import JournalEntry
from loopwatch_processor.journal.writer import JournalFull

__all__ = ["Journal", "JournalEntry", "JournalFull", "JournalReader"]
