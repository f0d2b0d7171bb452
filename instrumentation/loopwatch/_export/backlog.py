"""A bounded queue of spans, and the thread that sends them. Adding to it never waits for the network."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Final, Generic, Protocol, TypeVar

from loopwatch import _faults, _forks
from loopwatch._export import sigterm, silence
from loopwatch._faults import log
from loopwatch_core.bounded import WarningLimiter, backoff

T = TypeVar("T")

CAPACITY: Final = 16_384
EXIT_SECONDS: Final = 1.25
LONGEST_WAIT_SECONDS: Final = 10.0
_WAKE_AT: Final = 1024  # a request costs as much as encoding some hundreds of spans
_CROWDED: Final = 4096
_YIELD_SECONDS: Final = 0.0001
_INTERVAL_SECONDS: Final = 0.5
_LONGEST_PAUSE_SECONDS: Final = 4.0
_DROP_LOG_SECONDS: Final = 60.0
_ANSWER_SECONDS: Final = 0.1  # how long a fork lets a request be, which would else be sent twice
_INTERRUPT_SECONDS: Final = 0.5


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

    def interrupt(self) -> bool:
        """Makes a `send` on another thread fail at once, to be tried again. False if that cannot be done."""

    def close(self) -> None: ...


class Backlog(Generic[T]):
    def __init__(self, new_sender: Callable[[], Sender[T]], batch_size: int) -> None:
        self._new_sender = new_sender
        self._sender = new_sender()
        self._batch_size = batch_size
        self._start_afresh()
        _forks.tell_of_forks(self)

    def _start_afresh(self) -> None:
        self.dropped = 0
        self._drops_logged = 0
        self._next_drop_log = 0.0
        self._warnings = WarningLimiter()
        self._waiting: deque[T] = deque()
        self._batch: list[T] = []  # taken from the queue, and not yet accepted
        self._asked_at = math.inf  # when that batch was first sent
        self._answered_at = -math.inf
        self._is_failing = False
        self._is_held = False  # whether SIGTERM waits for this queue
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._sending = threading.Lock()
        self._is_forking = False
        self._forking_thread: int | None = None  # the one that holds `_sending`
        self._loaded = threading.Event()
        self._wake = threading.Event()
        self._urgent = threading.Event()  # somebody waits, so even a pause after a failure ends
        self._is_closing = False
        self._flushes: deque[threading.Event] = deque()  # each is set after the next try to send everything

    def add(self, item: T) -> None:
        waiting = len(self._waiting)
        if waiting >= _CROWDED:
            self._let_the_sender_run()
        if waiting >= CAPACITY or self._is_closing:
            self.dropped += 1
            return
        self._waiting.append(item)
        if not self._is_held:
            self._is_held = True
            sigterm.hold(self)
            # The thread starts with the first span, so a server that forks its workers has none to lose.
            if self._thread is None and self._starting.acquire(blocking=False):
                self._start_thread()
        if waiting == _WAKE_AT:
            self._wake.set()

    def _let_the_sender_run(self) -> None:
        """Each busy thread keeps the interpreter for 5 ms, so among dozens the sender would hardly get a turn."""
        if not self._loaded.is_set():
            self._loaded.wait(_INTERVAL_SECONDS / 10)  # for imports
        elif time.monotonic() - self._asked_at < _LONGEST_PAUSE_SECONDS:  # else it is the destination that is slow
            time.sleep(_YIELD_SECONDS)

    def hurry(self) -> None:
        self._wake.set()

    def flush(self, wait: silence.Wait) -> bool:
        """Waits for one try to send what is waiting, and says whether all of it was taken."""
        if self._thread is None or self._is_closing or not (self._is_held or self._waiting):
            return not (self._waiting or self._batch)
        dropped = self.dropped
        self._flushes.append(tried := threading.Event())
        is_in_time = self._wait(tried.wait, wait)
        return is_in_time and self.dropped == dropped and not self._is_failing

    def close(self, wait: silence.Wait) -> None:
        """Sends what is waiting, and counts the rest as dropped."""
        if self._is_closing:
            return
        self._is_closing = True
        if (thread := self._thread) is not None:

            def has_ended(within: float) -> bool:
                thread.join(within)
                return not thread.is_alive()

            self._wait(has_ended, wait)
        sigterm.hold(self, False)
        if unsent := len(self._waiting) + len(self._batch):
            self.dropped += unsent
            if not self._warnings:
                self._warn_once(SendError("no answer in time", retry=False))
        self._log_drops()

    def _wait(self, is_done: Callable[[float], bool], wait: silence.Wait) -> bool:
        self._urgent.set()
        self._wake.set()
        if wait.is_exact:
            return is_done(wait.seconds)
        self._loaded.wait(LONGEST_WAIT_SECONDS)  # for imports, which a short program can outrun
        began, target = time.monotonic(), self._sender.target
        latest = began + max(wait.seconds, LONGEST_WAIT_SECONDS)
        while True:
            patience = wait.patience(target)
            left = min(max(began, self._answered_at) + patience, latest) - time.monotonic()
            if is_done(max(left, 0.0)):
                return True
            if left <= 0:
                if patience == wait.seconds or time.monotonic() - self._asked_at > wait.seconds:  # else it is no proof
                    silence.note(target, is_silent=True)
                return False

    def _start_thread(self) -> None:
        thread = threading.Thread(target=self._work, name="loopwatch-export", daemon=True)
        thread.start()
        self._thread = thread

    def _work(self) -> None:
        try:
            with _forks.without_forks(), self._sending:
                _faults.guarded(self._open_early)()
        finally:
            self._loaded.set()
        pauses = backoff(_INTERVAL_SECONDS, _LONGEST_PAUSE_SECONDS)
        while not self._is_closing:
            self._wake.wait(_INTERVAL_SECONDS)
            self._wake.clear()
            self._urgent.clear()
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            self._is_failing = not self._send_all()
            self._renew_hold()
            for tried in flushes:
                tried.set()
            if not self._is_failing:
                pauses = backoff(_INTERVAL_SECONDS, _LONGEST_PAUSE_SECONDS)
            elif not self._is_closing:
                self._urgent.wait(next(pauses))
            if time.monotonic() >= self._next_drop_log:
                self._log_drops()
        self._send_all()
        with self._sending:
            _faults.guarded(self._sender.close)()

    def _renew_hold(self) -> None:
        if self._is_failing:
            sigterm.hold(self, False)  # there would be nothing to gain by waiting
        elif self._waiting:
            sigterm.hold(self)
            if len(self._waiting) >= _WAKE_AT:
                self._wake.set()
        elif self._is_held:
            sigterm.hold(self, False)
            self._is_held = False
            if self._waiting:  # it came just now, and saw the hold
                self._is_held = True
                sigterm.hold(self)

    def _open_early(self) -> None:
        try:
            self._sender.open()
        except SendError as error:
            self._warn_once(error)

    def _send_all(self) -> bool:
        """Sends what is waiting now, so that a flush ends while other threads go on. False if some has to wait."""
        left = len(self._waiting)
        while self._batch or left > 0:
            if not self._batch:
                self._batch = [self._waiting.popleft() for _ in range(min(self._batch_size, len(self._waiting)))]
                left -= len(self._batch)
            if not self._send_batch():
                return False
        return True

    def _send_batch(self) -> bool:
        try:
            while self._is_forking:
                time.sleep(0.001)
            with self._sending:
                self._asked_at = min(self._asked_at, time.monotonic())
                self._sender.open()
                rejected = self._sender.send(self._batch)
            self.dropped += rejected
            self._answered_at = time.monotonic()
            silence.note(self._sender.target, is_silent=False)
        except SendError as error:
            if error.cause == "interrupted":
                return True  # the batch stays, and goes again after the fork
            self._warn_once(error)
            if error.retry:
                return False
            self.dropped += len(self._batch)
        except Exception as error:
            self.dropped += len(self._batch)
            _faults.report("sending spans", error)
        self._batch, self._asked_at = [], math.inf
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
        """A child must not inherit an open channel, so a request that is overdue is broken off."""
        self._is_forking, now = True, time.monotonic()
        unanswered = max(now - self._asked_at, 0.0)
        if unanswered > EXIT_SECONDS:
            silence.note(self._sender.target, is_silent=True)
        is_idle = self._sending.acquire(timeout=max(_ANSWER_SECONDS - unanswered, 0.0))
        while not is_idle and time.monotonic() < now + _INTERRUPT_SECONDS and self._sender.interrupt():
            is_idle = self._sending.acquire(timeout=0.005)
        if is_idle:
            self._forking_thread = threading.get_ident()
            self._sender.close()

    def after_fork_in_parent(self) -> None:
        self._is_forking = False
        if self._forking_thread == threading.get_ident():
            self._forking_thread = None
            self._sending.release()

    def after_fork_in_child(self) -> None:
        """What is waiting is the parent's to send."""
        if self._forking_thread is None:  # it was in use, so even closing it could hang
            _abandoned.append(self._sender)
            self._sender = self._new_sender()
        self._start_afresh()


_abandoned: list[object] = []
