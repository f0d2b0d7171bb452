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
        with self._changed:
            self._changed.wait_for(lambda: len(self._next) or self._stopping.is_set())
            if not len(self._next):
                return None
            self._hurry.clear()
            self._writing, self._next = self._next, RowBatch()
            return self._writing

    def _store(self, batch: RowBatch) -> bool:
        """False if it was stopped first."""
        pauses = backoff(0.1, _LONGEST_PAUSE)
        try:
            while not self._write(batch):
                if self._stopping.wait(next(pauses)):
                    return False
        except _NEVER_WRITTEN as error:
            if pieces := list(batch.pieces()):
                return all(map(self._store, pieces))
            self.errors += 1
            cause = error if isinstance(error, Refused) else type(error).__name__  # its text may quote the row
            log.error("%d row(s) can never be stored, and are left out; please report this: %s", len(batch), cause)
        return True

    def _write(self, batch: RowBatch) -> bool:
        try:
            self._writer.write(batch)
        except Refused:
            raise
        except StoreError as error:
            self.errors += 1
            if self.is_up:
                self._warnings.reset()
            if self._warnings.allows(now=time.monotonic()):
                log.error("%s Nothing is lost: spans wait in the journal until it works again.", error)
            self._announce(is_up=False)
            return False
        if not self.is_up:
            log.info("the store works again")
            self._announce(is_up=True)
        return True

    def _announce(self, is_up: bool) -> None:
        with self._changed:
            self.is_up = is_up
            self._changed.notify_all()
