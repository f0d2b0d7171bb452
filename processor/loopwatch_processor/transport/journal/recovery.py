"""Finds the segments of an earlier process, and repairs what a crash left."""

import logging
import os
from itertools import pairwise
from pathlib import Path

from loopwatch_core.errors import UsageError
from loopwatch_processor.transport.journal.segment import FORMAT_VERSION, HEADER, MAGIC, NAME_PATTERN, Segment

logger = logging.getLogger(__name__)


def recover_segments(directory: Path) -> list[Segment]:
    """The directory's segments, oldest first, all sealed."""
    segments = [_load(path) for path in sorted(directory.glob(NAME_PATTERN))]
    for segment, following in pairwise(segments):
        segment.end = min(segment.end, following.start)  # the rest is a refused write that could not be undone
    if segments:
        _cut_torn_tail(segments[-1])
    for segment in segments:
        if segment.end == segment.start:
            segment.path.unlink()
    return [segment for segment in segments if segment.end > segment.start]


def _load(path: Path) -> Segment:
    with path.open("rb") as file:
        magic, version = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size, b"\0"))
    if magic != MAGIC:
        logger.warning("The header of %s is damaged. Its intact records will still be read.", path)
    elif version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has journal format {version}, and this loopwatch reads up to {FORMAT_VERSION}. "
            "Upgrade loopwatch, or choose another directory with --data."
        )
    start = int(path.stem)
    return Segment(path, start, start + max(0, path.stat().st_size - HEADER.size), sealed=True)


def _cut_torn_tail(segment: Segment) -> None:
    intact_end = max((entry.next_position for entry in segment.read(segment.start, segment.end)), default=segment.start)
    if intact_end < segment.end:
        logger.warning("Cut a torn tail of %d bytes off %s.", segment.end - intact_end, segment.path)
        segment.end = intact_end
    with segment.path.open("r+b") as file:
        file.truncate(segment.size_bytes)
        # A killed process may have written whole records without syncing them. Readers are about to see them.
        os.fsync(file.fileno())
