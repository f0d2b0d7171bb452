"""What all runs of a process share, from `instrument()` to `uninstrument()` or the exit."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final, Protocol

from loopwatch._control import FleetView, stop_early_subscription
from loopwatch._export import exits, sigterm
from loopwatch._export.router import SpanRouter
from loopwatch._faults import guarded, log
from loopwatch._forks import without_forks
from loopwatch._program import is_the_program
from loopwatch._runtime import config
from loopwatch._runtime.conversations import EarlierRuns, OpenFailures
from loopwatch._runtime.steering import Instead, Steering
from loopwatch_core.config import Settings
from loopwatch_core.text.fingerprints import Fingerprinter


class StepObserver(Protocol):
    """Something that sees each call begin and end, and may make it fail. A drill's injector is one.

    Its session is cut off from the fleet, and sends its spans through the observer's `router`. No method raises.
    """

    @property
    def router(self) -> SpanRouter: ...

    def see_start(self, call: Any) -> None: ...

    def see_end(self, call: Any) -> None: ...

    def substitute(self, call: Any, wrap: Callable[[str], Instead | None]) -> Instead | None:
        """Gives what is to run in a tool's place. `wrap` puts JSON in the framework's envelope."""

    def steering_for(self, operation: Any) -> Steering | None:
        """Gives the steering for a step whose adapter has none."""

    def close(self) -> None: ...


FindObservers = Callable[[Settings], Sequence[StepObserver]]

_SIGTERM_SECONDS: Final = 5.0  # half of what Docker allows

patched: set[str] = set()  # names of adapters, and of watched functions
has_seen_step = False
forks = 0  # between the first process and this one

_enabled = False
_on_settings: Callable[[Settings], None] | None = None
_session: "Session | None" = None
_find_observers: FindObservers | None = None
_own_observers: FindObservers | None = None  # of a `set_aside` block
_lock = threading.RLock()
_view_of_fleet = guarded(FleetView.of)


class Session:
    """The settings, connections and memory that all runs of a process share."""

    def __init__(self, find_observers: FindObservers | None) -> None:
        self.settings = config.load_settings()
        self.rules = self.settings.rules
        rules = (self.rules.default, *self.rules.tools.values())
        changes = (rule.block or rule.rewrite_silent or rule.pin_failures for rule in rules)
        self.observers = find_observers(self.settings) if find_observers is not None else ()
        # Else nothing that the agent sees may change.
        self.steers = any(changes) or self.settings.obey_forced_open or bool(self.observers)
        self.captures_content = config.captures_content()
        self.fingerprint = Fingerprinter(self.settings.fingerprint_key)
        in_fleet = not self.observers
        endpoint = config.endpoint_of(self.settings) if in_fleet else None
        has_content = self.captures_content or self.settings.quarantine_content
        self.router: SpanRouter = (
            SpanRouter(endpoint, self.settings, has_content) if in_fleet else self.observers[0].router
        )
        control = config.control_endpoint_of(self.settings) if in_fleet else None
        self.fleet = _view_of_fleet(control, self.settings) if control is not None else None
        self.quarantines = self.settings.quarantine_content and endpoint is not None
        if self.settings.quarantine_content and endpoint is None and in_fleet:
            log.warning("loopwatch: quarantine_content needs LOOPWATCH_ENDPOINT, so blocked content is not kept")
        self.open_failures = OpenFailures()
        self.earlier_runs = EarlierRuns()
        self.announced: dict[int, object] = {}
        self._on_close: list[Callable[[], None]] = []

    def on_close(self, hook: Callable[[], None]) -> None:
        """The hook runs while spans can still be sent."""
        self._on_close.append(guarded(hook))

    def close(self, is_hard_exit: bool = False) -> None:
        while self._on_close:
            self._on_close.pop()()
        if self.fleet is not None:
            guarded(self.fleet.close)()
        self.router.close(is_hard_exit)

    @guarded
    def announce(self) -> None:
        """Once per process, and not before its first run: until then the app may import more, or set a provider."""
        global has_seen_step
        has_seen_step, first = True, object()
        if self.announced.setdefault(forks, first) is first and sys.stderr is not None:
            if self.router.destination().route == "nowhere" and not is_the_program():
                return  # as in an MCP server, whose verdicts go back in its replies
            frameworks = ", ".join(sorted(patched)) or "nothing"
            with without_forks():  # a child would inherit the stream's lock
                sys.stderr.write(
                    f"loopwatch: patched {frameworks}; sending to {self.router.destination().description}\n"
                )


@contextmanager
def set_aside(find_observers: FindObservers) -> Iterator[None]:
    """The steps of the block get a session of their own, with those observers. The earlier one then goes on."""
    global _session, _own_observers
    with _lock:
        earlier = _session, _own_observers
        _session, _own_observers = None, find_observers
    try:
        yield
    finally:
        with _lock:
            own, (_session, _own_observers) = _session, earlier
        if own is not None:
            _close_with_observers(own)


def active() -> Session | None:
    """It is made for the first step, so settings that the app loads after its imports still count."""
    global _session
    if _session is None and _enabled:
        with without_forks(), _lock:
            is_first = _session is None
            session = _session = _session or Session(_own_observers or _find_observers)
        if is_first and _on_settings is not None:
            _on_settings(session.settings)
    return _session


def enable(on_settings: Callable[[Settings], None], find_observers: FindObservers) -> None:
    global _enabled, _on_settings, _find_observers
    _enabled, _on_settings, _find_observers = True, guarded(on_settings), find_observers
    atexit.register(_at_exit)
    flush_on_sigterm()


def flush(seconds: float | None = None) -> bool:
    return _session is None or _session.router.flush(seconds)


def flush_on_sigterm() -> None:
    """Only the main thread can arrange that, so each way of starting tries."""
    sigterm.install(lambda: exits.on_own_thread(flush, _SIGTERM_SECONDS))


@guarded
def close_for_hard_exit() -> None:
    if (session := _session) is not None and forks in session.announced:  # else this process has had no run
        exits.on_own_thread(lambda: session.close(is_hard_exit=True))


@guarded
def disable() -> None:
    global _enabled, _session
    atexit.unregister(_at_exit)
    session, _session, _enabled = _session, None, False
    patched.clear()
    stop_early_subscription()
    if session is not None:
        _close_with_observers(session)
    sigterm.uninstall()


def _close_with_observers(session: Session) -> None:
    """Not at the exit, as what the app sends in its own exit handlers has to be marked too."""
    session.close()
    for observer in session.observers:
        observer.close()


@guarded
def _at_exit() -> None:
    if _session is not None:
        _session.close()


def _after_fork() -> None:
    global forks, _lock
    forks += 1
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
