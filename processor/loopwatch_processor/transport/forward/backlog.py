"""The part of the journal that waits to be forwarded, and its limit."""

import logging
import threading
from typing import Final, NamedTuple

from loopwatch_core.config import Settings
from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.transport.journal import Journal, JournalEntry

log = logging.getLogger(__name__)

CURSOR: Final = "forward"
_POLL_INTERVAL: Final = 0.1
_TAKEN_TOGETHER: Final = 512 << 10  # under the request limit of any backend or proxy at its defaults
_DROPPED_TOGETHER: Final = 32  # of the limit, one part in this many


class BacklogLimit(NamedTuple):
    """How much may wait to be forwarded, and whether senders then wait or the oldest is dropped."""

    size: int | None = None  # in bytes; by default half of the journal
    pushes_back: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "BacklogLimit":
        return cls(settings.forward_backlog, settings.forward_when_full == "push_back")


class ForwardBacklog:
    """One thread takes batches to send them, while another may drop the oldest."""

    def __init__(self, journal: Journal, limit: BacklogLimit) -> None:
        self.position = journal.cursor(CURSOR)  # everything before it is done with
        self.limit = _size_of(limit, journal)
        self.taken_is_dropped = False  # what is being sent has lost its place in the journal
        self._journal = journal
        self._reader = journal.reader(self.position, _POLL_INTERVAL)
        self._most_taken = min(_TAKEN_TOGETHER, self.limit // _DROPPED_TOGETHER)
        self._lock = threading.Lock()
        if limit.pushes_back:
            journal.refuse_when(self._objection)

    def is_short(self) -> bool:
        return self._journal.end - self.position <= self.limit // 2

    def take(self, timeout: float) -> list[JournalEntry]:
        """The oldest batch, with small ones of its kind that follow. They still count as waiting until `finish`."""
        with self._lock:
            first = self._reader.next(timeout)
            self.position = first.position if first else self._reader.position
            self.taken_is_dropped = False
            if first is None:
                return []
            entries = [first]
            while (entry := self._reader.peek()) and self._may_join(first, entry) and self._reader.next(0):
                entries.append(entry)
            return entries

    def finish(self) -> None:
        with self._lock:
            self.position = self._reader.position

    def wait_for_excess(self, timeout: float) -> bool:
        return self._journal.wait_beyond(self.position + self.limit, timeout) and self._has_excess()

    def drop_oldest(self) -> Batch | None:
        """None once the rest is within the limit. What was taken goes first, and is its sender's to count."""
        with self._lock:
            if self._has_excess() and self.position < self._reader.position:
                self.position, self.taken_is_dropped = self._reader.position, True
            entry = self._reader.next(0) if self._has_excess() else None
            if entry is None:
                return None
            self.position = entry.next_position
            return entry.batch

    def commit(self) -> None:
        with self._lock:
            if not self._journal.closed:  # a send can outlast the stop
                self._journal.commit(CURSOR, self.position)

    def _may_join(self, first: JournalEntry, entry: JournalEntry) -> bool:
        return entry.batch.kind is first.batch.kind and entry.next_position - first.position <= self._most_taken

    def _has_excess(self) -> bool:
        return self._journal.end - self.position > self.limit

    def _objection(self) -> str | None:
        return f"over {self.limit} bytes wait to be forwarded" if self._has_excess() else None


def _size_of(limit: BacklogLimit, journal: Journal) -> int:
    if limit.size is None:
        return journal.max_bytes // 2
    # Space is freed a segment at a time, and new requests need room meanwhile.
    most = journal.max_bytes - 2 * journal.segment_bytes
    if limit.size <= most or limit.pushes_back:
        return limit.size
    log.warning("forward_backlog would fill the journal, and is cut to %d bytes; raise journal_size for more", most)
    return most
