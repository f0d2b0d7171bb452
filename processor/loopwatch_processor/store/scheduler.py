"""Work that recurs, away from the ingest path. Replicas that share a store take turns through it."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from sqlalchemy import and_, or_, update

from loopwatch_core.bounded import WarningLimiter
from loopwatch_processor.store.database import Database, StoreError
from loopwatch_processor.store.schema import jobs

log = logging.getLogger(__name__)

GIVEN_UP_AFTER: Final = 10.0  # a replica at work renews its lease, so one that does not has died
_RENEWALS: Final = 4  # in that time
_LONGEST_PAUSE: Final = 60.0
_IDLE_FACTOR: Final = 20  # slow work is done less often, so that it takes at most 5% of the time
_ROUNDS_WEIGHED: Final = 3  # one wait for a lock, or an outage, must not put a rollback off for a minute
_WARN_EVERY: Final = 600.0


class Job(NamedTuple):
    """A piece of recurring work."""

    name: str
    every: float  # seconds
    work: Callable[[], object]
    once: bool = False  # one replica does it for all. Otherwise each does, as for reading what its metrics show
    is_needed: Callable[[], bool] = lambda: True  # asked before the store is


class Scheduler:
    """Runs jobs on threads. A job that one replica does for all is leased through the store."""

    def __init__(self, database: Database, replica: str, clock: Callable[[], float] = time.time) -> None:
        self.errors = 0
        self.stopping = threading.Event()
        self._database, self._replica, self._clock = database, replica, clock
        self._threads: list[threading.Thread] = []
        self._warnings = WarningLimiter(_WARN_EVERY)
        self._took: dict[str, deque[float]] = defaultdict(lambda: deque([0.0] * _ROUNDS_WEIGHED, _ROUNDS_WEIGHED))

    def start(self, *listed: Job) -> None:
        """Each has a thread, so that a slow one holds up no other."""
        for job in listed:
            self._threads.append(threading.Thread(target=self._repeat, args=(job,), name=job.name, daemon=True))
            self._threads[-1].start()

    def stop(self, patience: float = 1.0) -> None:
        self.stopping.set()
        deadline = time.monotonic() + patience
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def do_if_due(self, job: Job) -> None:
        if not job.is_needed():
            return
        began = self._clock()
        if not job.once:
            self._do(job)
        elif self._acquire(job, began):
            try:
                with self._renewing(job):
                    self._do(job)
            finally:  # slow work is put off for all replicas, or their number would multiply its load
                self._mark(job, "", began + max(0.0, self._rest_after(job) - job.every))

    def _repeat(self, job: Job) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            try:
                self.do_if_due(job)
            except Exception as error:
                self._report(job, error)
            pause = min(job.every, _LONGEST_PAUSE) if job.once else max(job.every, self._rest_after(job))

    def _do(self, job: Job) -> None:
        began = time.monotonic()
        job.work()
        self._took[job.name].append(time.monotonic() - began)

    def _rest_after(self, job: Job) -> float:
        return min(_IDLE_FACTOR * min(self._took[job.name]), _LONGEST_PAUSE)

    def _acquire(self, job: Job, now: float) -> bool:
        column = jobs.c
        is_recent = column.began.between(now - 0.99 * job.every, now + 2 * _LONGEST_PAUSE)  # or a clock was set back
        is_renewed = column.began.between(now - GIVEN_UP_AFTER, now + 2 * _LONGEST_PAUSE)
        is_due = and_(column.holder == "", ~is_recent)
        was_left = or_(column.holder == self._replica, and_(column.holder != "", ~is_renewed))
        with self._database.write() as connection:
            first = self._database.insert(jobs).values(name=job.name, holder="", began=0)
            connection.execute(first.on_conflict_do_nothing())
            lease = update(jobs).where(column.name == job.name, or_(is_due, was_left))
            return connection.execute(lease.values(holder=self._replica, began=now)).rowcount == 1

    @contextmanager
    def _renewing(self, job: Job) -> Iterator[None]:
        done = threading.Event()

        def renew() -> None:
            while not done.wait(GIVEN_UP_AFTER / _RENEWALS):
                try:
                    self._mark(job, self._replica, self._clock())
                except StoreError as error:
                    self._report(job, error)

        thread = threading.Thread(target=renew, name=f"{job.name}: its lease", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _mark(self, job: Job, holder: str, began: float) -> None:
        """Only while this replica holds it."""
        with self._database.write() as connection:
            held = update(jobs).where(jobs.c.name == job.name, jobs.c.holder == self._replica)
            connection.execute(held.values(holder=holder, began=began))

    def _report(self, job: Job, error: Exception) -> None:
        self.errors += 1
        if not self._warnings.allows(job.name, now=time.monotonic()):
            return
        if isinstance(error, StoreError):
            log.warning("%s has to wait. %s", job.name, error)
        else:
            log.error("%s has failed; please report this", job.name, exc_info=error)
