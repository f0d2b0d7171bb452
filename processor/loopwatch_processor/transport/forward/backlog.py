"""The part of the journal that waits to be forwarded, and its limit."""

import logging
import threading
from dataclasses import dataclass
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


@dataclass(eq=False)
class Taken:
    """Neighbours in the journal that are sent as one request."""

    entries: list[JournalEntry]
    is_dropped: bool = False  # they have lost their place in the journal

    @property
    def size(self) -> int:
        return self.entries[-1].next_position - self.entries[0].position


class ForwardBacklog:
    """One thread takes batches and others finish them, in any order, while yet another may drop the oldest."""

    def __init__(self, journal: Journal, limit: BacklogLimit) -> None:
        self.position = journal.cursor(CURSOR)  # everything before it is done with
        self.limit = _size_of(limit, journal)
        self._journal = journal
        self._reader = journal.reader(self.position, _POLL_INTERVAL)
        self._most_taken = min(_TAKEN_TOGETHER, self.limit // _DROPPED_TOGETHER)
        self._reading = threading.Lock()  # held while waiting for the journal, so `finish` must not need it
        self._lock = threading.Lock()
        self._unfinished: list[Taken] = []  # oldest first
        self._read_until = self.position
        if limit.pushes_back:
            journal.refuse_when(self._objection)

    def is_short(self) -> bool:
        return self._journal.end - self.position <= self.limit // 2

    def take(self, timeout: float) -> Taken | None:
        """The oldest batch, with small ones of its kind that follow. They still count as waiting until `finish`."""
        with self._reading:
            taken = None
            if (first := self._reader.next(timeout)) is not None:
                taken = Taken([first])
                while (entry := self._reader.peek()) and self._may_join(first, entry) and self._reader.next(0):
                    taken.entries.append(entry)
            self._note_read(taken)
            return taken

    def finish(self, taken: Taken) -> None:
        with self._lock:
            self._unfinished = [each for each in self._unfinished if each is not taken]
            self._advance()

    def wait_for_excess(self, timeout: float) -> bool:
        return self._journal.wait_beyond(self.position + self.limit, timeout) and self._has_excess()

    def drop_oldest(self) -> Batch | None:
        """None once the rest is within the limit. What was taken goes first, and is its sender's to count."""
        with self._reading:
            with self._lock:
                while self._unfinished and self._has_excess():
                    self._unfinished.pop(0).is_dropped = True
                    self._advance()
            entry = self._reader.next(0) if self._has_excess() else None
            self._note_read(None)
            return entry.batch if entry else None

    def commit(self) -> None:
        with self._lock:
            if not self._journal.closed:  # a send can outlast the stop
                self._journal.commit(CURSOR, self.position)

    def _note_read(self, taken: Taken | None) -> None:
        with self._lock:
            if taken is not None:
                self._unfinished.append(taken)
            self._read_until = self._reader.position
            self._advance()

    def _advance(self) -> None:
        self.position = self._unfinished[0].entries[0].position if self._unfinished else self._read_until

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
