"""The append-only log of requests, written before each acknowledgement. See docs/journal.md.

It is our own because it needs little: group commit, checksums, and a cursor for each consumer. SQLite has not been
measured against it.
"""

from loopwatch_processor.transport.journal.journal import Journal
from loopwatch_processor.transport.journal.reader import JournalReader
from loopwatch_processor.transport.journal.segment import JournalEntry
from loopwatch_processor.transport.journal.writer import JournalFull, Load

__all__ = ["Journal", "JournalEntry", "JournalFull", "JournalReader", "Load"]
