"""The append-only log of requests, written before each acknowledgement.

It is our own because it needs little: group commit, checksums, and a cursor for each consumer. SQLite has not been
measured against it.

Format 1. Numbers are little-endian. A position counts the bytes of all records before it, and only grows.

    <first position, 20 digits>.segment   `LWJOURNL`, the version in 4 bytes, then records
    <consumer>.cursor                     two 4 KiB slots: sequence number, position and XXH3-64, 8 bytes each
    lock                                  empty; one processor holds it while it runs

    a record   marker (4 bytes), kind (1: traces 1, logs 2, our own spans 3), the payload's length (4), its position
               (8), Unix seconds as a double (8), XXH3-64 of the payload seeded with that of those fields (8), and the
               export request as protobuf

A consumer sees a record only once it is synced, and may see it again after a crash. A torn or corrupt last record is
cut off at the start. A newer format stops the start, and no segment is changed.

Requests leave a reserve of free space, because the journal is trimmed only once the store and the checkpoint have been
written. Our own spans, and one request when nothing waits, may pass the size limit: refusing them would stall for good.
"""

from loopwatch_processor.transport.journal.journal import Journal
from loopwatch_processor.transport.journal.reader import JournalReader
from loopwatch_processor.transport.journal.segment import JournalEntry
from loopwatch_processor.transport.journal.writer import JournalFull, Load

__all__ = ["Journal", "JournalEntry", "JournalFull", "JournalReader", "Load"]
