"""The journal's public face: opening, appending, reading, and consumers' cursors."""

import logging
import re
import shutil
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from loopwatch_core.errors import UsageError
from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.transport.journal.directory import CURSOR_SUFFIX, CursorFile, lock_directory
from loopwatch_processor.transport.journal.reader import Index, JournalReader
from loopwatch_processor.transport.journal.segment import recover_segments
from loopwatch_processor.transport.journal.writer import JournalWriter, Load

logger = logging.getLogger(__name__)

_MIN_SEGMENTS = 4  # space is freed a segment at a time, so a small journal needs small segments
_POLL_INTERVAL = 0.01  # short, as fleet breakers wait for the judge
SEGMENT_SECONDS = 30.0  # requests hold prompts, so on a quiet service they must not wait for a segment to fill
_RESERVE_BYTES = 128 << 20
_RESERVE_SHARE = 4  # of a small disk, one part in this many


class Journal:
    """An append-only log of batches. Every method is thread-safe."""

    def __init__(self, directory: Path, max_bytes: int = 1 << 30, segment_bytes: int = 32 << 20) -> None:
        self._directory = directory
        try:
            with ExitStack() as on_failure:
                self._lock_file = on_failure.enter_context(lock_directory(directory))
                segments = recover_segments(directory)
                self._cursor_files = {path.stem: CursorFile(path) for path in directory.glob(f"*{CURSOR_SUFFIX}")}
                # The store and the checkpoint need room to take in the journal, or it could never be trimmed.
                reserve = min(_RESERVE_BYTES, shutil.disk_usage(directory).total // _RESERVE_SHARE)
                on_failure.pop_all()
        except OSError as error:
            raise UsageError(
                f"Cannot keep the journal in {directory}: {error.strerror}. "
                "Make it a writable directory, or choose another with --data."
            ) from error
        # Once every segment is consumed and deleted, only the cursors remember how far positions had grown.
        ends = [segment.end for segment in segments] + [file.position or 0 for file in self._cursor_files.values()]
        self._index = Index(segments, max(ends, default=0))
        self.max_bytes = max_bytes
        self.segment_bytes = min(segment_bytes, max_bytes // _MIN_SEGMENTS, reserve // 2 or segment_bytes)
        self._writer = JournalWriter(directory, self._index, max_bytes, self.segment_bytes, reserve)
        self._cursor_lock = threading.Lock()

    @property
    def end(self) -> int:
        """The position after the last durable record."""
        return self._index.end

    @property
    def size_bytes(self) -> int:
        return self._index.size_bytes

    @property
    def corrupt_records(self) -> int:
        """How many damaged stretches readers have skipped since the journal was opened."""
        return self._index.corrupt_records

    @property
    def closed(self) -> bool:
        return self._index.closed

    @property
    def needs_room(self) -> bool:
        """Whether the last request was refused for lack of space. Consumers should then commit soon."""
        return self._writer.needs_room

    def refuse_when(self, objection: Callable[[], str | None], spares_light: bool = False) -> None:
        """Received batches are refused for as long as `objection` gives a reason."""
        self._writer.objections.append((objection, spares_light))

    def wait_beyond(self, position: int, timeout: float) -> bool:
        """Whether the journal grew past `position` in that time."""
        return self._index.wait_for_extent(position, timeout) is not None

    def append(self, batch: Batch, load: Load = "usual") -> None:
        """Returns once the batch is on disk, or raises JournalFull."""
        self._writer.append(batch, load)

    def reader(self, position: int, poll_interval: float = _POLL_INTERVAL) -> JournalReader:
        """Small records may wait for up to `poll_interval` seconds, to be read together."""
        return JournalReader(self._index, position, poll_interval)

    def cursor(self, name: str) -> int:
        """Registers a consumer and returns where it should resume. Register all before the first commit."""
        with self._cursor_lock:
            position = max(self._cursor_file(name).position or 0, self._index.oldest)
            self._move_cursor(name, position)
            return position

    def commit(self, name: str, position: int) -> None:
        """Records that `name` is done with everything before `position`, and frees what nobody needs."""
        self._writer.seal(older_than=SEGMENT_SECONDS)
        with self._cursor_lock:
            if self._index.closed:
                raise ValueError("the journal is closed")
            self._move_cursor(name, min(position, self.end))
            consumed = self._index.pop_consumed_segments()
        for segment in consumed:
            try:
                segment.path.unlink(missing_ok=True)
            except OSError as error:
                logger.warning("Cannot delete %s, so it stays until the next start: %s", segment.path, error)

    def seal(self) -> None:
        """What has come so far is deleted as soon as every consumer has committed it, whatever comes later."""
        self._writer.seal(older_than=0)

    def close(self) -> None:
        with self._cursor_lock:
            self._writer.close()
            self._lock_file.close()

    def _cursor_file(self, name: str) -> CursorFile:
        if name not in self._cursor_files:
            if not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"a cursor's name must be letters, digits, '_' and '-', not {name!r}")
            self._cursor_files[name] = CursorFile(self._directory / f"{name}{CURSOR_SUFFIX}")
        return self._cursor_files[name]

    def _move_cursor(self, name: str, position: int) -> None:
        file = self._cursor_file(name)
        try:
            if position != file.position:
                file.save(position)
        except OSError as error:
            # Carrying on frees space, and costs at most a replay.
            logger.error("Cannot save the cursor %r, so a restart may repeat some records: %s", name, error)
        self._index.move_cursor(name, position)
