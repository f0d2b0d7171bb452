"""Reads the journal in order."""

import errno
import logging
import time
from collections import deque
from contextlib import closing

from loopwatch_processor.transport.journal.index import Extent, Index
from loopwatch_processor.transport.journal.segment import JournalEntry

logger = logging.getLogger(__name__)

_DATA_IS_GONE = (errno.ENOENT, errno.EIO)
_READ_AHEAD_BYTES = 256 << 10


class JournalReader:
    """For one thread. It holds no file, so it needs no closing, and never keeps a deleted file's space.

    Waking a thread costs more than judging a small request. So while little waits, it looks only once in
    `poll_interval` seconds, and takes all that has gathered. A record that ends a quiet spell comes at once.
    """

    def __init__(self, index: Index, position: int, poll_interval: float) -> None:
        self._index = index
        self._poll_interval = poll_interval
        self._next_look = 0.0
        self._ahead: deque[JournalEntry] = deque()
        self.position = min(max(position, index.oldest), index.end)

    def next(self, timeout: float) -> JournalEntry | None:
        """The next durable record. None if there is none within `timeout` seconds, or the journal is closed."""
        if not self._ahead:
            self._look(deadline=time.monotonic() + timeout)
        if not self._ahead or self._index.closed:
            return None
        entry = self._ahead.popleft()
        self.position = entry.next_position
        return entry

    def peek(self) -> JournalEntry | None:
        """What `next` will give, if that has been read already."""
        return self._ahead[0] if self._ahead else None

    def _look(self, deadline: float) -> None:
        pause = min(self._next_look, deadline) - time.monotonic()
        if pause > 0 and self._index.end - self.position < _READ_AHEAD_BYTES:
            time.sleep(pause)
        while extent := self._index.wait_for_extent(self.position, deadline - time.monotonic()):
            try:
                self._read(extent)
            except OSError as error:
                # Out of descriptors, say. Skipping would lose good records, and returning at once would spin.
                logger.error("Cannot read %s, and will try again: %s", extent.segment.path, error)
                time.sleep(min(1.0, max(0.0, deadline - time.monotonic())))
                return
            if self._ahead:
                self._next_look = time.monotonic() + self._poll_interval
                return
            self._index.report_damage(extent.segment, extent.start, extent.end)
            self.position = extent.end
        self.position = max(self.position, self._index.oldest)

    def _read(self, extent: Extent) -> None:
        segment, expected = extent.segment, extent.start
        try:
            with closing(segment.read(extent.start, extent.end)) as entries:
                for entry in entries:
                    if entry.position > expected:
                        self._index.report_damage(segment, expected, entry.position)
                    self._ahead.append(entry)
                    expected = entry.next_position
                    if expected - extent.start >= _READ_AHEAD_BYTES:
                        return
        except OSError as error:
            if error.errno not in _DATA_IS_GONE:
                raise
            logger.warning("Cannot read the rest of %s: %s", segment.path, error.strerror)
