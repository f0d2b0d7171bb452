"""Writes batches on a thread of its own, so that a slow or dead database does not hold up judging."""

import logging
import threading
import time
from typing import Final

from loopwatch_core.bounded import WarningLimiter, backoff
from loopwatch_processor.store.database import Refused, StoreError
from loopwatch_processor.store.writer import RowBatch, RowWriter

log = logging.getLogger(__name__)

MAX_WAITING_ROWS: Final = 200_000
MAX_WAITING_BYTES: Final = 128 << 20
_GATHER_FOR: Final = 0.5  # seconds between two transactions
_LONGEST_PAUSE: Final = 2.0
_PROBE_EVERY: Final = 5.0  # while there is nothing to write
STALLED_AFTER: Final = 15.0
_NEVER_WRITTEN: Final = (Refused, OverflowError, UnicodeError)  # the drivers raise those two as they are


class WriteQueue:
    """What it has not written is still in the journal, which is not trimmed until `sync`.

    It gives up only on a row that can never be written, since that would stop all others, after a restart too.
    """

    def __init__(self, writer: RowWriter) -> None:
        self.errors = 0
        self.is_up = True
        self._writer = writer
        self._changed = threading.Condition()
        self._next = RowBatch()
        self._writing: RowBatch | None = None  # tried again as it is, since the failed commit may have gone through
        self._attempts = 0  # that have ended
        self._attempting_since: float | None = None
        self._is_retry_wanted = False
        self._hurry = threading.Event()
        self._stopping = threading.Event()
        self._warnings = WarningLimiter(60)

    @property
    def waiting_rows(self) -> int:
        return len(self._next) + len(self._writing or ())

    @property
    def is_congested(self) -> bool:
        writing = self._writing
        bulk = self._next.bulk + (writing.bulk if writing else 0)
        return self.waiting_rows >= MAX_WAITING_ROWS or bulk >= MAX_WAITING_BYTES

    def add(self, batch: RowBatch) -> None:
        if len(batch):
            with self._changed:
                self._next.absorb(batch)
                self._changed.notify_all()

    def sync(self, timeout: float) -> bool:
        """Whether all that was added is stored. It does not wait for a database that is known to be down."""
        self._hurry.set()
        with self._changed:
            self._changed.wait_for(lambda: not (self.waiting_rows and self.is_up), timeout)
            return not self.waiting_rows

    def retry(self, timeout: float) -> None:
        """Tries a database that is down again at once, since it may have come back during the pause."""
        with self._changed:
            fresh = self._attempts + (1 if self._attempting_since is None else 2)
            self._is_retry_wanted = not self.is_up
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.is_up or self._attempts >= fresh, timeout)

    def check_for_stall(self) -> None:
        """For another thread. A database that neither answers nor fails is down too."""
        with self._changed:
            since = self._attempting_since
            if self.is_up and since is not None and time.monotonic() - since > STALLED_AFTER:
                self._note_failure(f"The store has not answered a write for {STALLED_AFTER:g} s. Is it locked?")

    def run(self) -> None:
        while (batch := self._take()) is not None and self._store(batch):
            with self._changed:
                self._writing = None
                self._changed.notify_all()
            self._hurry.wait(_GATHER_FOR)

    def stop(self) -> None:
        self._stopping.set()
        self._hurry.set()
        with self._changed:
            self._changed.notify_all()

    def _take(self) -> RowBatch | None:
        """An empty one after a quiet spell, so that an outage shows without traffic too."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._next) or self._stopping.is_set(), _PROBE_EVERY)
            if not len(self._next):
                return None if self._stopping.is_set() else RowBatch()
            self._hurry.clear()
            self._writing, self._next = self._next, RowBatch()
            return self._writing

    def _store(self, batch: RowBatch) -> bool:
        """False if it was stopped first."""
        pauses = backoff(0.1, _LONGEST_PAUSE)
        try:
            while not self._write(batch):
                with self._changed:
                    self._changed.wait_for(lambda: self._is_retry_wanted or self._stopping.is_set(), next(pauses))
                if self._stopping.is_set():
                    return False
        except _NEVER_WRITTEN as error:
            if pieces := list(batch.pieces()):
                return all(map(self._store, pieces))
            self.errors += 1
            cause = error if isinstance(error, Refused) else type(error).__name__  # its text may quote the row
            log.error("%d row(s) can never be stored, and are left out; please report this: %s", len(batch), cause)
        return True

    def _write(self, batch: RowBatch) -> bool:
        with self._changed:
            self._attempting_since, self._is_retry_wanted = time.monotonic(), False
        failure = None
        try:
            if len(batch):
                self._writer.write(batch)
            else:
                self._writer.probe()
        except Refused:
            raise
        except StoreError as error:
            failure = str(error)
        finally:
            with self._changed:
                self._attempting_since = None
                self._attempts += 1
                if failure is not None:
                    self._note_failure(failure)
                elif not self.is_up:
                    log.info("the store works again")
                    self.is_up = True
                self._changed.notify_all()
        return failure is None

    def _note_failure(self, message: str) -> None:
        self.errors += 1
        if self.is_up:
            self._warnings.reset()
        if self._warnings.allows(now=time.monotonic()):
            log.error("%s New spans are not lost: they wait in the journal until it works again.", message)
        self.is_up = False
        self._changed.notify_all()
