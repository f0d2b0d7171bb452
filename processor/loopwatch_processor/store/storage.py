"""The store as a stage of the processor: its sink, its writer, its recurring jobs and its metrics."""

import hashlib
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from loopwatch_core.bounded import WarningLimiter
from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.exposition import Values
from loopwatch_processor.store.database import WAY_OUT, Database, StoreError
from loopwatch_processor.store.observations import roll_up
from loopwatch_processor.store.retention import Retention, live_size
from loopwatch_processor.store.rows import RuleRecord
from loopwatch_processor.store.scheduler import Job, Scheduler
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.store import Store
from loopwatch_processor.store.write_queue import WriteQueue
from loopwatch_processor.store.writer import RowWriter

log = logging.getLogger(__name__)

_NAME_FILE: Final = "processor.id"
_URL_FILE: Final = "database.digest"
_ROUNDS: Final = 100_000  # the URL holds a password


def replica_name(folder: Path) -> str:
    """It lives beside the journal, since the marks that it stands for are about that journal."""
    with _explained(folder / _NAME_FILE) as path:
        if not (path.exists() and path.read_bytes().strip()):
            path.write_text(secrets.token_hex(8) + "\n")
        return path.read_text(errors="replace").strip()


class KnownUrl:
    """A server that is down looks like a mistyped one, but for this: its URL has worked from this folder before."""

    def __init__(self, folder: Path, url: str, salt: str) -> None:
        self._path = folder / _URL_FILE
        self._digest = hashlib.pbkdf2_hmac("sha256", url.encode(errors="replace"), salt.encode(), _ROUNDS)

    @property
    def has_worked(self) -> bool:
        with _explained(self._path) as path:
            return path.exists() and path.read_bytes() == self._digest

    def remember(self) -> None:
        if not self.has_worked:
            with _explained(self._path) as path:
                path.touch(0o600)
                path.write_bytes(self._digest)


@contextmanager
def _explained(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        raise UsageError(f"Cannot use {path}: {error.strerror}.") from error


_RETRY_EVERY: Final = 1.0
_HAND_OVER_EVERY: Final = 0.5
_SYNC_PATIENCE: Final = 10.0
_SURVEY_EVERY: Final = 1.0
_RETAIN_EVERY: Final = 60.0
_ROLL_UP_EVERY: Final = 15.0
_CHECK_EVERY: Final = 86400.0
_MAX_RULES: Final = 1_000


class Storage:
    """The store inside `serve`.

    The constructor raises UsageError if the store cannot be opened, unless its URL has worked before.
    `has_history` says that the folder has taken spans before, so that an empty store is news.
    """

    def __init__(self, settings: Settings, database: Database, has_history: bool) -> None:
        folder = Path(settings.data).expanduser()
        replica = replica_name(folder)
        self.store = Store(database)
        self.is_open = False
        self.sink = StoreSink(settings.rules)  # replaced on opening, by one that knows what is counted already
        self._writer = RowWriter(database, replica)
        self.write_queue = WriteQueue(self._writer)
        self.scheduler = Scheduler(database, replica)
        self._settings = settings
        self._retention = Retention(
            database, settings.retention, settings.store_size, lambda: not self.scheduler.stopping.is_set()
        )
        self._rules: list[RuleRecord] = []
        self._has_history = has_history
        self._has_told_of_damage = False
        self._faults = 0
        self._size = 0
        self._handed_over = 0.0
        self._warnings = WarningLimiter(60)
        url = None if database.is_sqlite else KnownUrl(folder, settings.database_url or "", replica)
        if url is not None and url.has_worked:
            self._try_to_open()
        else:
            self._open()
            if url is not None:
                url.remember()

    @property
    def errors(self) -> int:
        return self.write_queue.errors + self.scheduler.errors + self._faults

    @property
    def is_up(self) -> bool:
        return self.is_open and self.write_queue.is_up and not self.store.database.damage

    def await_open(self, giving_up: threading.Event) -> bool:
        """Raises UsageError if the store comes back and is unfit, as when a newer loopwatch has migrated it."""
        while not self.is_open and not giving_up.wait(_RETRY_EVERY):
            self._try_to_open()
            if self.is_open:
                log.info("the store works again")
        return self.is_open

    def start_jobs(self) -> None:
        every = min(_RETAIN_EVERY, self._settings.retention)
        self.scheduler.start(
            Job("retention", every, lambda: self._retention.apply(time.time()), once=True),
            Job("rolling up", _ROLL_UP_EVERY, lambda: roll_up(self.store.database, int(time.time())), once=True),
            Job("measuring the store", _RETAIN_EVERY, self._measure),
            Job("counting the review queue", _SURVEY_EVERY, self._survey),
            Job("watching the store", _SURVEY_EVERY, self._watch),
            Job("checking the store's file", _CHECK_EVERY, self.store.database.check_file),
        )

    def flush(self) -> None:
        """On the judge's thread, as is `sync`."""
        if time.monotonic() - self._handed_over >= _HAND_OVER_EVERY:
            self._hand_over()

    def sync(self) -> bool:
        """Whether all that was judged is now stored."""
        self._hand_over()
        return self.write_queue.sync(_SYNC_PATIENCE)

    def stop(self) -> None:
        self.write_queue.stop()
        self.scheduler.stop()

    def metrics(self) -> Iterator[tuple[catalogue.Metric, Values]]:
        now = time.time()
        rules = {(each.service, each.environment, each.kind, each.rule): each for each in self._rules[:_MAX_RULES]}
        ages = {key: now - each.waiting_since / SECOND if each.waiting_since else 0 for key, each in rules.items()}
        decisions = ("released", "confirmed")
        yield catalogue.REVIEW_BACKLOG, {key: each.pending for key, each in rules.items()}
        yield catalogue.REVIEW_AGE, dict(ages.items())
        yield (
            catalogue.REVIEW_DECISIONS,
            {(*key, how): getattr(each, how) for key, each in rules.items() for how in decisions},
        )
        yield catalogue.STORE_UP, {(): int(self.is_up)}
        yield catalogue.STORE_WAITING, {(): self.write_queue.waiting_rows}
        yield catalogue.STORE_SIZE, {(): self._size}
        yield catalogue.STORE_REMOVED, dict(self._retention.removed)

    def _open(self) -> None:
        database = self.store.database
        if database.prepare() and self._has_history:
            self._faults += 1
            log.error(
                "The store at %s was empty, although this processor has taken spans before, so it starts afresh. "
                "Did you not mean that? %s",
                database.description,
                WAY_OUT,
            )
        self.sink = StoreSink(self._settings.rules, self._writer.marks())
        self.is_open = True

    def _try_to_open(self) -> None:
        try:
            self._open()
        except StoreError as error:
            if self._warnings.allows(now=time.monotonic()):
                log.error("%s Until it works again, spans wait in the journal and none is judged.", error)

    def _measure(self) -> None:
        self._size = live_size(self.store.database, self._settings.store_size)

    def _watch(self) -> None:
        self.write_queue.check_for_stall()
        if (damage := self.store.database.damage) and not self._has_told_of_damage:
            self._has_told_of_damage = True
            self._faults += 1
            log.error("%s", damage)

    def _survey(self) -> None:
        self._rules = self.store.reviews.rules()

    def _hand_over(self) -> None:
        self._handed_over = time.monotonic()
        self.write_queue.add(self.sink.take())
