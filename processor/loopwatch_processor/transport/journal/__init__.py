"""The append-only log of requests, written before each acknowledgement. See docs/journal.md."""

from loopwatch_processor.transport.journal.journal import Journal
from loopwatch_processor.transport.journal.reader import JournalReader
from loopwatch_processor.transport.journal.records import JournalEntry
from loopwatch_processor.transport.journal.writer import JournalFull

__all__ = ["Journal", "JournalEntry", "JournalFull", "JournalReader"]
