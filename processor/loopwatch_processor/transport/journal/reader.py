"""The journal's index of what is durable and consumed, which the writer and the cursors share, and its reader."""

import errno
import logging
import threading
import time
from collections import deque
from contextlib import closing
from typing import NamedTuple

from loopwatch_processor.transport.journal.segment import JournalEntry, Segment

logger = logging.getLogger(__name__)


class Extent(NamedTuple):
    """Durable positions inside one segment."""

    segment: Segment
    start: int
    end: int


class Index:
    """Thread-safe, and never holds its lock during I/O."""

    def __init__(self, segments: list[Segment], end: int) -> None:
        self._changed = threading.Condition()
        self._segments = segments
        self._cursors: dict[str, int] = {}
        self._damage: dict[int, int] = {}  # start -> end of each stretch that a reader skipped
        self.end = end
        self.size_bytes = sum(segment.size_bytes for segment in segments)
        self.corrupt_records = 0
        self.closed = False

    @property
    def oldest(self) -> int:
        with self._changed:
            return self._segments[0].start if self._segments else self.end

    def publish(self, segment: Segment, end: int) -> None:
        """Shows readers that `segment`, which may be new, is durable up to `end`."""
        with self._changed:
            if segment.end == segment.start:
                self._segments.append(segment)
                self.size_bytes += segment.size_bytes
            self.size_bytes += end - segment.end
            segment.end = self.end = end
            self._changed.notify_all()

    def wait_for_extent(self, position: int, timeout: float) -> Extent | None:
        """The first durable positions from `position` on."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed or self._has_records_from(position), timeout)
            if self.closed or not self._has_records_from(position):
                return None
            segment = next(segment for segment in self._segments if segment.end > position)
            return Extent(segment, max(position, segment.start), segment.end)

    def report_damage(self, segment: Segment, start: int, end: int) -> None:
        with self._changed:
            # Every reader meets the same damage, and a segment deleted under a reader is none.
            if start in self._damage or segment not in self._segments:
                return
            self._damage[start] = end
            self.corrupt_records += 1
        logger.error(
            "Skipped %d corrupt bytes at offset %d of %s.", end - start, segment.offset_of(start), segment.path
        )

    def move_cursor(self, name: str, position: int) -> None:
        with self._changed:
            self._cursors[name] = position

    def has_backlog(self) -> bool:
        with self._changed:
            return self._has_records_from(self._consumed())

    def pop_consumed_segments(self) -> list[Segment]:
        with self._changed:
            consumed = self._consumed()
            popped = []
            while self._segments and self._segments[0].sealed and self._segments[0].end <= consumed:
                popped.append(self._segments.pop(0))
                self.size_bytes -= popped[-1].size_bytes
            self._damage = {start: end for start, end in self._damage.items() if start >= self.oldest}
            return popped

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def _has_records_from(self, position: int) -> bool:
        return bool(self._segments) and self._segments[-1].end > position

    def _consumed(self) -> int:
        position = max(self.oldest, min(self._cursors.values(), default=0))
        # Damage yields no entry to commit, so it must not count as a backlog.
        while position in self._damage:
            position = self._damage[position]
        return position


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
