"""Appends records, with one fsync for all that arrive together."""

import logging
import math
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from loopwatch_core.bounded import WarningLimiter
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.journal.directory import append_durably
from loopwatch_processor.transport.journal.reader import Index
from loopwatch_processor.transport.journal.segment import (
    FORMAT_VERSION,
    HEADER,
    MAGIC,
    Segment,
    encode_header,
    record_size,
)

logger = logging.getLogger(__name__)

# While judging is behind, a request is heavy if its service is much of the cause, and light otherwise.
Load = Literal["usual", "heavy", "light"]
_KEPT_FROM_THE_HEAVY = 16  # of the journal, one part in this many


class JournalFull(Exception):
    """The batch was not stored. Its sender should try again later."""


@dataclass
class _Append:
    batch: Batch
    received_at: float
    load: Load
    taken: bool = False
    durable: bool = False
    refusal: str = "the journal could not be written"


class JournalWriter:
    """Callers queue their batch, and whoever gets the lock writes the whole queue."""

    def __init__(self, directory: Path, index: Index, max_bytes: int, segment_bytes: int, reserve: int) -> None:
        self.needs_room = False
        self.objections: list[tuple[Callable[[], str | None], bool]] = []  # and whether each spares the light
        self._reserve = reserve
        self._warnings = WarningLimiter(60)
        self._directory = directory
        self._index = index
        self._max_bytes = max_bytes
        self._segment_bytes = segment_bytes
        self._queue: deque[_Append] = deque()
        self._lock = threading.Lock()
        self._segment = Segment.starting_at(directory, index.end)
        self._begun_at = 0.0  # when the segment got its first record
        self._disk_refuses = False

    def append(self, batch: Batch, load: Load) -> None:
        append = _Append(batch, time.time(), load)
        self._queue.append(append)
        with self._lock:
            if not append.taken and (group := self._take_group()):
                self._store(group)
        if not append.durable:
            raise JournalFull(append.refusal)

    def seal(self, older_than: float) -> None:
        """Ends the segment that is being written, if its first record is that many seconds old."""
        if not self._segment.sealed and time.monotonic() - self._begun_at >= older_than:
            with self._lock:
                self._segment.sealed = True

    def close(self) -> None:
        with self._lock:  # lets a write in progress finish
            self._index.close()

    def _take_group(self) -> list[_Append]:
        group: list[_Append] = []
        size, free = HEADER.size, self._free_bytes()
        while self._queue:
            append = self._queue.popleft()
            append.taken = True
            if refusal := self._refusal_of(append, size + record_size(append.batch), free, is_first=not group):
                append.refusal = refusal
            else:
                group.append(append)
                size += record_size(append.batch)
        return group

    def _refusal_of(self, append: _Append, growth: int, free: float, is_first: bool) -> str | None:
        if self._index.closed:
            return "the journal is closed"
        if append.batch.kind is BatchKind.DERIVED_TRACES:
            return None
        kept = self._max_bytes // _KEPT_FROM_THE_HEAVY if append.load == "heavy" else 0
        lack = self._lack_of_disk(free - growth) or self._lack_of_quota(growth + kept, is_first)
        self.needs_room = lack is not None
        objections = (ask() for ask, spares_light in self.objections if not (spares_light and append.load == "light"))
        return lack or next(filter(None, objections), None)

    def _lack_of_quota(self, growth: int, is_first: bool) -> str | None:
        # With nothing left to consume, waiting would never make room.
        if self._index.size_bytes + growth <= self._max_bytes or (is_first and not self._index.has_backlog()):
            return None
        return f"the journal is at its limit of {self._max_bytes} bytes"

    def _lack_of_disk(self, free_afterwards: float) -> str | None:
        if free_afterwards >= self._reserve:
            return None
        self._segment.sealed = True  # so that a commit can free it
        lack = f"the journal's disk is full, but for up to {self._reserve >> 20} MiB that are left to the store"
        if self._warnings.allows(now=time.monotonic()):
            logger.error("Senders are told to wait: %s. Free some space in %s.", lack, self._directory)
        return lack

    def _free_bytes(self) -> float:
        try:
            return shutil.disk_usage(self._directory).free if self._reserve else math.inf
        except OSError as error:
            logger.debug("Cannot tell the free space, so the write will: %s", error)
            return math.inf

    def _store(self, group: list[_Append]) -> None:
        if self._segment.sealed:
            self._segment = Segment.starting_at(self._directory, self._index.end)
        segment = self._segment
        if segment.end == segment.start:
            self._begun_at = time.monotonic()
        try:
            end = self._write(segment, group)
        except OSError as error:
            self._refuse(group, error)
            self._abandon(segment)
            return
        self._index.publish(segment, end)
        segment.sealed = segment.size_bytes >= self._segment_bytes
        for append in group:
            append.durable = True
        if self._disk_refuses:
            self._disk_refuses = False
            logger.info("The journal in %s can be written again.", self._directory)

    def _write(self, segment: Segment, group: list[_Append]) -> int:
        position = segment.end
        is_new = position == segment.start
        pieces = [HEADER.pack(MAGIC, FORMAT_VERSION)] if is_new else []
        for append in group:
            pieces += encode_header(append.batch, position, append.received_at), append.batch.payload
            position += record_size(append.batch)
        append_durably(segment.path, pieces, is_new)
        return position

    def _refuse(self, group: list[_Append], error: OSError) -> None:
        self.needs_room = True
        for append in group:
            append.refusal = f"the journal's disk refused a write ({error.strerror})"
        if not self._disk_refuses:
            self._disk_refuses = True
            logger.error("Cannot write the journal in %s, so senders are told to wait: %s", self._directory, error)

    def _abandon(self, segment: Segment) -> None:
        """Undoes a failed write. Sealing avoids a bad file, and lets a commit free its space on a full disk."""
        try:
            if segment.end == segment.start:
                segment.path.unlink(missing_ok=True)
            else:
                os.truncate(segment.path, segment.size_bytes)
        except OSError as error:
            logger.warning("Cannot remove a failed write from %s; readers will not see it: %s", segment.path, error)
        segment.sealed = True
