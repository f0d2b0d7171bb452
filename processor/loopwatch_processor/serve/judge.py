"""Reads the journal into the pipeline, on one thread."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final, Protocol

from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve import checkpoint
from loopwatch_processor.serve.backpressure import Backpressure
from loopwatch_processor.serve.checkpoint import Checkpoint
from loopwatch_processor.serve.poison_requests import ATTEMPTS, WATCHED_SIZE, PoisonRequests
from loopwatch_processor.transport.journal import Journal, JournalEntry

log = logging.getLogger(__name__)

CURSOR: Final = "judge"
_IDLE_TICK: Final = 0.1
_FLUSH_EVERY: Final = 0.1
_CHECKPOINT_EVERY: Final = 30.0
_CHECKPOINT_WHEN_TIGHT_EVERY: Final = 0.5
_WORK_PER_CHECKPOINT: Final = 9  # while there is a backlog, in times what the last one took
_YOUNG: Final = 30.0
_LONGEST_STEP: Final = 1.0
_CLOCK_WAS_SET_BACK: Final = 5.0


class Outputs(Protocol):
    """Where the sinks' work goes. All of it is called on the judge's thread."""

    @property
    def is_congested(self) -> bool: ...

    def flush(self) -> None:
        """Called often. It does not wait."""

    def sync(self) -> bool:
        """Makes what the sinks hold durable, and says whether that worked."""

    def note_checkpoint(self, may_come_again: Callable[[bytes], bool]) -> None:
        """Of the traces judged so far, only those can be judged again after a restart."""


class ArrivalClock:
    """Follows the times at which requests arrived, so that a backlog is judged as it would have been live.

    It skips long gaps. Downtime, or a clock that was set, must not time out runs whose senders are about to retry.
    """

    def __init__(self, now: float) -> None:
        self.now = now
        self._wall: float | None = None

    def advance(self, wall: float) -> float:
        if self._wall is None or wall < self._wall - _CLOCK_WAS_SET_BACK:
            self._wall = wall
        elif wall > self._wall:
            self.now += min(wall - self._wall, _LONGEST_STEP)
            self._wall = wall
        return self.now


class Judge:
    def __init__(self, journal: Journal, pipeline: Pipeline, path: Path, outputs: Outputs) -> None:
        self.errors = 0
        self.position = journal.cursor(CURSOR)
        self._journal = journal
        self._backlog_until = journal.end
        self._pipeline = pipeline
        self._path = path
        self._outputs = outputs
        self._draining = threading.Event()
        self._clock = ArrivalClock(0.0)
        self._judged_before = 0
        if (saved := checkpoint.load(path)) is not None:
            saved.restore(pipeline)
            self._clock = ArrivalClock(saved.clock)
            if saved.judged_until <= journal.end:  # or the journal was deleted, and counts from 0 again
                self.position, self._judged_before = saved.replay_from, saved.judged_until
        self._committed = self.position
        self._poison_requests = PoisonRequests(path.parent, self.position)
        self._saved_at = self._flushed_at = time.monotonic()
        self._saved_state = self._state()
        self._saving_took = 0.0
        self._backpressure = Backpressure(lambda: journal.end - self.position)
        journal.refuse_when(self._backpressure.objection)

    def run(self) -> None:
        reader = self._journal.reader(self.position)
        while True:
            is_last_look = self._draining.is_set()
            if self._outputs.is_congested:  # the journal holds the rest, and pushes senders back once it is full
                if self._draining.wait(_IDLE_TICK):
                    break
                continue
            entry = reader.next(timeout=0 if is_last_look else _IDLE_TICK)
            if entry is not None:
                self._judge(entry)
            elif is_last_look:
                break
            else:
                self._pipeline.assembler.tick(self._clock.advance(time.time()))
            self.position = reader.position
            self._keep_house()
            self._backpressure.note(entry.next_position - entry.position if entry else 0)
        self._save(replay_young=True)

    def drain(self) -> None:
        """`run` returns once the journal has been read and the open chains saved."""
        self._draining.set()

    def _judge(self, entry: JournalEntry) -> None:
        now = self._clock.advance(entry.received_at)
        if entry.batch.kind is BatchKind.LOGS and entry.position < self._judged_before:
            return
        if len(entry.batch.payload) < WATCHED_SIZE:
            self._add(entry, now)
        elif self._poison_requests.is_fatal(entry.position):
            self.errors += 1
            log.error("the process died %d times while it judged one request, which is now left out", ATTEMPTS)
        else:
            with self._poison_requests.watching(entry.position):
                self._add(entry, now)

    def _add(self, entry: JournalEntry, now: float) -> None:
        try:
            self._pipeline.add(entry.batch, now, entry.position, entry.received_at)
        except Exception:
            self.errors += 1
            log.exception("a batch could not be judged in full; please report this")

    def _keep_house(self) -> None:
        now = time.monotonic()
        if now - self._flushed_at >= _FLUSH_EVERY:
            self._flushed_at = now
            self._outputs.flush()
        is_tight = self._is_tight()
        if now - self._saved_at >= (self._rest_when_tight() if is_tight else _CHECKPOINT_EVERY):
            if is_tight or self._state() != self._saved_state:
                self._save(replay_young=not is_tight)
            self._journal.commit(CURSOR, self._committed)
            self._saved_at = time.monotonic()
            self._saving_took = self._saved_at - now

    def _is_tight(self) -> bool:
        """Whether the journal needs the room that judged requests take. With a backlog it needs it sooner."""
        journal, judged = self._journal, self.position - self._committed
        is_filling = journal.end - self._committed > journal.max_bytes * 3 // 4
        return journal.needs_room or judged > journal.max_bytes // (8 if is_filling else 2)

    def _rest_when_tight(self) -> float:
        """A flood keeps the journal tight and many chains open, and saving them over and over would judge nothing."""
        rest = _WORK_PER_CHECKPOINT * self._saving_took if self.position < self._journal.end else 0.0
        return min(max(rest, _CHECKPOINT_WHEN_TIGHT_EVERY), _CHECKPOINT_EVERY)

    def _state(self) -> tuple[int, int, int]:
        return self.position, self._committed, self._pipeline.assembler.open_spans

    def _save(self, replay_young: bool) -> None:
        if not self._outputs.sync():
            return
        now = self._clock.now
        saved = Checkpoint.of(self._pipeline, now, self.position, now - _YOUNG if replay_young else now)
        state = self._state()
        try:
            saved.save(self._path)
        except OSError as error:
            self.errors += 1
            log.error("cannot write %s, so the journal is not trimmed: %s", self._path, error.strerror)
            return
        self._committed, self._saved_state = saved.replay_from, state
        is_catching_up, still_open = self.position < self._backlog_until, self._pipeline.assembler.chains
        self._outputs.note_checkpoint(lambda trace_id: is_catching_up or trace_id in still_open)
        self._journal.commit(CURSOR, self._committed)
