"""Reads the journal in order."""

import errno
import logging
import time

from loopwatch_processor.journal.index import Extent, Index
from loopwatch_processor.journal.records import Entry

logger = logging.getLogger(__name__)

_DATA_IS_GONE = (errno.ENOENT, errno.EIO)


class Reader:
    """For one thread. It holds no file, so it needs no closing."""

    def __init__(self, index: Index, position: int) -> None:
        self._index = index
        self.position = min(max(position, index.oldest), index.end)

    def next(self, timeout: float) -> Entry | None:
        """The next durable record. None if there is none within `timeout` seconds, or the journal is closed."""
        deadline = time.monotonic() + timeout
        while extent := self._index.wait_for_extent(self.position, deadline - time.monotonic()):
            try:
                entry = self._read(extent)
            except OSError as error:
                # Out of descriptors, say. Skipping would lose good records, and returning at once would spin.
                logger.error("Cannot read %s, and will try again: %s", extent.segment.path, error)
                time.sleep(min(1.0, max(0.0, deadline - time.monotonic())))
                return None
            intact_from = entry.position if entry else extent.end
            if intact_from > extent.start:
                self._index.report_damage(extent.segment, extent.start, intact_from)
            self.position = entry.next_position if entry else extent.end
            if entry:
                return entry
        self.position = max(self.position, self._index.oldest)
        return None

    def _read(self, extent: Extent) -> Entry | None:
        try:
            return extent.segment.read(extent.start, extent.end)
        except OSError as error:
            if error.errno not in _DATA_IS_GONE:
                raise
            logger.warning("Skipping the rest of %s: %s", extent.segment.path, error.strerror)
            return None
