"""The append-only log of requests, written before each acknowledgement. See docs/journal.md."""

from loopwatch_processor.journal.journal import Journal
from loopwatch_processor.journal.reader import Reader
from loopwatch_processor.journal.records import Entry
from loopwatch_processor.journal.writer import JournalFull

__all__ = ["Entry", "Journal", "JournalFull", "Reader"]
