"""A bounded queue of spans, and the thread that sends them. Adding to it never blocks."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Final, Generic, Protocol, TypeVar

from loopwatch import _faults
from loopwatch._faults import log
from loopwatch._forks import told_of_forks
from loopwatch_core.bounded import WarningLimiter, backoff

T = TypeVar("T")

CAPACITY: Final = 16_384
EXIT_SECONDS: Final = 1.25
_BATCH: Final = 256
_INTERVAL_SECONDS: Final = 0.5
_LONGEST_PAUSE_SECONDS: Final = 4.0
_DROP_LOG_SECONDS: Final = 60.0
_FORK_WAIT_SECONDS: Final = 0.5
_LOADING_SECONDS: Final = 10.0


class SendError(Exception):
    def __init__(self, message: str, retry: bool, cause: str = "silent") -> None:
        super().__init__(message)
        self.retry = retry
        self.cause = cause  # each is warned of once


class Sender(Protocol[T]):
    target: str

    def open(self) -> None:
        """Gets ready to send, unless it is ready."""

    def send(self, batch: list[T]) -> int:
        """Returns how many spans were rejected. Raises SendError."""

    def close(self) -> None: ...


class Backlog(Generic[T]):
    def __init__(self, new_sender: Callable[[], Sender[T]]) -> None:
        self._new_sender = new_sender
        self._sender = new_sender()
        self._start_afresh()
        _backlogs.add(self)

    def _start_afresh(self) -> None:
        self.dropped = 0
        self._drops_logged = 0
        self._next_drop_log = 0.0
        self._warnings = WarningLimiter()
        self._waiting: deque[T] = deque()
        self._batch: list[T] = []  # taken from the queue, and not yet accepted
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._sending = threading.Lock()
        self._forking_thread: int | None = None  # the one that holds `_sending`
        self._loaded = threading.Event()
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._flushes: deque[threading.Event] = deque()  # each is set after the next try to send everything

    def add(self, item: T) -> None:
        waiting = len(self._waiting)
        if waiting >= CAPACITY or self._closing.is_set():
            self.dropped += 1
            return
        self._waiting.append(item)
        # The thread starts with the first span, so a server that forks its workers has none to lose.
        if self._thread is None and self._starting.acquire(blocking=False):
            self._start_thread()
        if waiting == _BATCH:
            self._wake.set()

    def hurry(self) -> None:
        self._wake.set()

    def flush(self, seconds: float) -> None:
        """Waits for one try to send what is waiting, but no longer than that."""
        if self._thread is not None and not self._closing.is_set():
            self._flushes.append(tried := threading.Event())
            self._wake.set()
            tried.wait(seconds)

    def wait_until_loaded(self) -> None:
        """For the sender's imports, which a short program can outrun. They do not depend on the network."""
        if self._thread is not None:
            self._loaded.wait(_LOADING_SECONDS)

    def close(self, seconds: float) -> None:
        """Sends what is waiting, and gives up after that time."""
        if self._closing.is_set():
            return
        self._closing.set()
        self._wake.set()
        self.wait_until_loaded()
        if self._thread is not None:
            self._thread.join(seconds)
        if unsent := len(self._waiting) + len(self._batch):
            self.dropped += unsent
            if not self._warnings:
                self._warn_once(SendError("no answer in time", retry=False))
        self._log_drops()

    def _start_thread(self) -> None:
        thread = threading.Thread(target=self._work, name="loopwatch-export", daemon=True)
        thread.start()
        self._thread = thread
        # A child of multiprocessing leaves without running `atexit`.
        if (util := sys.modules.get("multiprocessing.util")) and sys.modules["multiprocessing"].parent_process():
            util.Finalize(None, self.close, (EXIT_SECONDS,), exitpriority=0)

    def _work(self) -> None:
        try:
            with self._sending:
                _faults.guarded(self._open_early)()
        finally:
            self._loaded.set()
        pauses = backoff(_INTERVAL_SECONDS, _LONGEST_PAUSE_SECONDS)
        while not self._closing.is_set():
            self._wake.wait(_INTERVAL_SECONDS)
            self._wake.clear()
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            all_sent = self._send_all()
            for tried in flushes:
                tried.set()
            if all_sent:
                pauses = backoff(_INTERVAL_SECONDS, _LONGEST_PAUSE_SECONDS)
            else:
                self._closing.wait(next(pauses))
            if time.monotonic() >= self._next_drop_log:
                self._log_drops()
        self._send_all()
        with self._sending:
            _faults.guarded(self._sender.close)()

    def _open_early(self) -> None:
        try:
            self._sender.open()
        except SendError as error:
            self._warn_once(error)

    def _send_all(self) -> bool:
        """False if the rest has to wait for another try."""
        while self._batch or self._waiting:
            if not self._send_batch():
                return False
        return True

    def _send_batch(self) -> bool:
        if not self._batch:
            self._batch = [self._waiting.popleft() for _ in range(min(_BATCH, len(self._waiting)))]
        try:
            with self._sending:
                self._sender.open()
                rejected = self._sender.send(self._batch)
            self.dropped += rejected
        except SendError as error:
            self._warn_once(error)
            if error.retry:
                return False
            self.dropped += len(self._batch)
        except Exception as error:
            self.dropped += len(self._batch)
            _faults.report("sending spans", error)
        self._batch = []
        return True

    def _warn_once(self, error: SendError) -> None:
        if self._warnings.allows(error.cause):
            log.warning("loopwatch: cannot send spans to %s: %s", self._sender.target, error)

    def _log_drops(self) -> None:
        if self.dropped > self._drops_logged:
            self._drops_logged = self.dropped
            self._next_drop_log = time.monotonic() + _DROP_LOG_SECONDS
            log.warning("loopwatch: %d span(s) dropped so far", self.dropped)

    def before_fork(self) -> None:
        """A child must inherit neither an open channel nor a half-imported module."""
        self.wait_until_loaded()
        if self._sending.acquire(timeout=_FORK_WAIT_SECONDS):
            self._forking_thread = threading.get_ident()
            self._sender.close()

    def after_fork_in_parent(self) -> None:
        if self._forking_thread == threading.get_ident():
            self._forking_thread = None
            self._sending.release()

    def after_fork_in_child(self) -> None:
        """What is waiting is the parent's to send."""
        if self._forking_thread is None:  # it was in use, so even closing it could hang
            _abandoned.append(self._sender)
            self._sender = self._new_sender()
        self._start_afresh()


_backlogs = told_of_forks()
_abandoned: list[object] = []
