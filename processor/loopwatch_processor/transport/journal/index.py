"""What is durable and what is consumed: the state that the writer, the readers and the cursors share."""

import logging
import threading
from typing import NamedTuple

from loopwatch_processor.transport.journal.segment import Segment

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
