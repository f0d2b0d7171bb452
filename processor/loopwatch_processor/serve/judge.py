"""Reads the journal into the pipeline, on one thread, with two guards.

`Backpressure` makes senders wait for the judge: a full journal would tell them only once verdicts were minutes late.
`PoisonRequests` finds a request that kills the process: it stays in the journal, and would kill it at every start.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, NamedTuple, Protocol

from loopwatch_core.breakers.fleet.windows import FRESH
from loopwatch_processor.pipeline.chains.chain import Chain
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve import checkpoint
from loopwatch_processor.serve.checkpoint import Checkpoint
from loopwatch_processor.transport.journal import Journal, JournalEntry

log = logging.getLogger(__name__)

LONGEST_LAG: Final = FRESH / 2  # seconds. A failure that is judged later than FRESH trips no fleet breaker
ALWAYS_TAKEN: Final = 64 << 20  # bytes of backlog
STALLED_AFTER: Final = 15.0  # seconds, which is longer than a checkpoint waits for the store
_MEASURED_AFTER: Final = 2.0  # seconds of work
_REMEMBERED_FOR: Final = 20.0
_CATCHING_UP_SHARE: Final = 0.2


class Backpressure:
    """The judge's thread writes, and any may ask for `objection`.

    A judge that is stalled, as while the store is down, objects to nothing: that is what the journal is for. Nor is the
    backlog of that time, or of a restart, held against senders. A fifth of the judge's work goes to paying it off.
    """

    def __init__(self, backlog: Callable[[], int], clock: Callable[[], float] = time.monotonic) -> None:
        self._backlog, self._clock = backlog, clock
        self._bytes = self._seconds = 0.0  # of recent work
        self._inherited = 0.0
        self._allowed = math.inf
        self._noted_at = -math.inf
        self._had_work = False  # or else a turn is mostly waiting, and says nothing of the speed

    def note(self, judged_bytes: int) -> None:
        """After each turn of the judge's loop, also one that found nothing to do."""
        now, backlog = self._clock(), self._backlog()
        took = now - self._noted_at
        if took > STALLED_AFTER:
            self._inherited = backlog
        elif self._had_work:
            kept = math.exp(-took / _REMEMBERED_FOR)
            self._bytes, self._seconds = self._bytes * kept + judged_bytes, self._seconds * kept + took
        self._inherited = max(0.0, min(backlog, self._inherited - _CATCHING_UP_SHARE * judged_bytes))
        if self._seconds >= _MEASURED_AFTER:
            self._allowed = self._inherited + max(ALWAYS_TAKEN, LONGEST_LAG * self._bytes / self._seconds)
        self._noted_at, self._had_work = now, backlog > 0

    def objection(self) -> str | None:
        if self._backlog() <= self._allowed or self._clock() - self._noted_at > STALLED_AFTER:
            return None
        return f"over {LONGEST_LAG:g} seconds' worth of spans wait to be judged"


WATCHED_SIZE: Final = 4 * 1024**2  # a smaller request cannot use up a process's memory
ATTEMPTS: Final = 3


class PoisonRequests:
    """While a large request is judged, a file bears its position in the journal. Its length counts the attempts."""

    def __init__(self, folder: Path, first_position: int) -> None:
        self._folder = folder
        for path in folder.glob("judging-*"):
            position = path.name.removeprefix("judging-")
            if position.isdecimal() and int(position) < first_position:
                path.unlink()

    def is_fatal(self, position: int) -> bool:
        path = self._path(position)
        return path.exists() and path.stat().st_size >= ATTEMPTS

    @contextmanager
    def watching(self, position: int) -> Iterator[None]:
        path = self._path(position)
        try:
            with path.open("ab") as file:
                file.write(b".")
        except OSError as error:
            log.warning("cannot write %s: %s", path, error.strerror)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)

    def _path(self, position: int) -> Path:
        return self._folder / f"judging-{position}"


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


class _Purge(NamedTuple):
    is_unwanted: Callable[[Chain], bool]
    after: int  # the position up to which the journal has to be read first
    done: threading.Event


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
        self._purge: _Purge | None = None
        self._calls: deque[Callable[[], None]] = deque()
        pipeline.assembler.background.enabled = True
        pipeline.assembler.spill_to(path.parent)
        if (saved := checkpoint.load(path, pipeline.assembler.spill, self._count_error)) is not None:
            saved.restore(pipeline)
            self._clock = ArrivalClock(saved.clock)
            if saved.judged_until <= journal.end:  # or the journal was deleted, and counts from 0 again
                self.position, self._judged_before = journal.reader(saved.replay_from).position, saved.judged_until
                journal.commit(CURSOR, self.position)  # after damage it goes back, and must keep what lies there
            elif saved.replay_from < saved.judged_until:
                self.errors += 1
                log.error("the journal ends before its checkpoint, so it was cut or deleted; recent spans may be lost")
        self._committed = self.position
        self._poison_requests = PoisonRequests(path.parent, self.position)
        self._saved_at = self._flushed_at = time.monotonic()
        self._saved_state = self._state()
        self._saving_took = 0.0
        self._backpressure = Backpressure(lambda: journal.end - self.position)
        journal.refuse_when(self._backpressure.objection, spares_light=True)

    def run(self) -> None:
        reader = self._journal.reader(self.position)
        while True:
            self._make_calls()
            is_last_look = self._draining.is_set()
            if self._outputs.is_congested:  # the journal holds the rest, and pushes senders back once it is full
                if self._draining.wait(_IDLE_TICK):
                    break
                continue
            entry = reader.next(timeout=0 if is_last_look else _IDLE_TICK)
            if entry is not None:
                self._make_calls()  # new rules that came during the wait hold for this request
                self._judge(entry)
            elif is_last_look:
                break
            else:
                self._pipeline.assembler.tick(self._clock.advance(time.time()))
            self.position = reader.position
            self._keep_house()
            self._backpressure.note(entry.next_position - entry.position if entry else 0)
        self._save(replay_young=False, masked=True)  # so that the journal can go, and nothing private is left

    def drain(self) -> None:
        """`run` returns once the journal has been read and the open chains saved."""
        self._draining.set()

    def call_soon(self, work: Callable[[], None]) -> None:
        """For any thread. It is done on the judge's, between two requests."""
        self._calls.append(work)

    def purge(self, is_unwanted: Callable[[Chain], bool]) -> threading.Event:
        """For any thread. Once the event is set, those chains are stored, and out of journal and checkpoint."""
        self._journal.seal()
        self._purge = purge = _Purge(is_unwanted, self._journal.end, threading.Event())
        return purge.done

    def _make_calls(self) -> None:
        while self._calls:
            self._calls.popleft()()

    def _count_error(self) -> None:
        self.errors += 1

    def _judge(self, entry: JournalEntry) -> None:
        now = self._clock.advance(entry.received_at)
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
            is_replayed = entry.position < self._judged_before
            self._pipeline.add(entry.batch, now, entry.position, entry.received_at, is_replayed)
        except Exception:
            self.errors += 1
            log.exception("a batch could not be judged in full; please report this")

    def _keep_house(self) -> None:
        now = time.monotonic()
        if now - self._flushed_at >= _FLUSH_EVERY:
            self._flushed_at = now
            self._outputs.flush()
        if (purge := self._purge) is not None and self.position >= purge.after:
            self._pipeline.assembler.close_now(purge.is_unwanted)
            self._save(replay_young=False)
            self._purge = None  # if saving failed, whoever asked asks again
            if self._committed >= purge.after:
                purge.done.set()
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

    def _save(self, replay_young: bool, masked: bool = False) -> None:
        if not self._outputs.sync():
            return
        now = self._clock.now
        saved = Checkpoint.of(
            self._pipeline, now, self.position, now - _YOUNG if replay_young else now, self._committed
        )
        state = self._state()
        try:
            saved.save(self._path, self._pipeline.rules.mask if masked else None, self._pipeline.assembler.spill)
        except OSError as error:
            self.errors += 1
            log.error("cannot write %s, so the journal is not trimmed: %s", self._path, error.strerror)
            return
        self._committed, self._saved_state = saved.replay_from, state
        is_catching_up, still_open = self.position < self._backlog_until, self._pipeline.assembler.chains
        self._outputs.note_checkpoint(lambda trace_id: is_catching_up or trace_id in still_open)
        self._journal.commit(CURSOR, self._committed)
