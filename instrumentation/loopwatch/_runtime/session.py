"""What all runs of a process share, from `instrument()` to `uninstrument()` or the exit."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from loopwatch._control import FleetView, stop_early_watch
from loopwatch._export.outlets import Outlets
from loopwatch._faults import guarded, log
from loopwatch._runtime import config
from loopwatch._runtime.runs.earlier import EarlierRuns
from loopwatch._runtime.runs.failures import Mishaps
from loopwatch_core.config import Settings
from loopwatch_core.text.fingerprints import Fingerprinter

if TYPE_CHECKING:
    from loopwatch._drill.injector import Injector

patched: set[str] = set()  # names of adapters, and of watched functions
forks = 0  # between the first process and this one

_enabled = False
_on_settings: Callable[[Settings], None] | None = None
_session: "Session | None" = None
_drill_folder: str | None = None  # of a drill in this very process
_lock = threading.RLock()
_view_of_fleet = guarded(FleetView.of)


class Session:
    def __init__(self) -> None:
        self.settings = config.load_settings()
        self.rules = self.settings.rules
        rules = (self.rules.default, *self.rules.tools.values())
        changes = (rule.block or rule.rewrite_silent or rule.pin_failures for rule in rules)
        folder = _drill_folder or config.drill_folder()
        self.drill: Injector | None = _injector(folder, self.settings) if folder is not None else None
        # Else nothing that the agent sees may change.
        self.steers = any(changes) or self.settings.obey_forced_open or self.drill is not None
        self.captures_content = config.captures_content()
        self.fingerprint = Fingerprinter(self.settings.fingerprint_key)
        endpoint = config.endpoint_of(self.settings) if self.drill is None else None  # a drill is no part of the fleet
        self.outlets: Outlets = Outlets(endpoint, self.settings) if self.drill is None else self.drill.outlets
        control = config.control_endpoint_of(self.settings) if self.drill is None else None
        self.fleet = _view_of_fleet(control, self.settings) if control is not None else None
        self.quarantines = self.settings.quarantine_content and endpoint is not None
        if self.settings.quarantine_content and endpoint is None and self.drill is None:
            log.warning("loopwatch: quarantine_content needs LOOPWATCH_ENDPOINT, so blocked content is not kept")
        self.mishaps = Mishaps()
        self.earlier_runs = EarlierRuns()
        self.announced: dict[int, object] = {}
        self._on_close: list[Callable[[], None]] = []

    def on_close(self, hook: Callable[[], None]) -> None:
        """The hook runs while spans can still be sent."""
        self._on_close.append(guarded(hook))

    def close(self) -> None:
        while self._on_close:
            self._on_close.pop()()
        if self.fleet is not None:
            guarded(self.fleet.close)()
        self.outlets.close()

    @guarded
    def announce(self) -> None:
        """Once per process, and not before its first run: until then the app may import more, or set a provider."""
        first = object()
        if self.announced.setdefault(forks, first) is first and sys.stderr is not None:
            frameworks = ", ".join(sorted(patched)) or "nothing"
            sys.stderr.write(f"loopwatch: patched {frameworks}; sending to {self.outlets.destination().description}\n")


def _injector(folder: str, settings: Settings) -> "Injector":
    from loopwatch._drill.injector import Injector  # it builds on this module
    from loopwatch._drill.link import Link

    return Injector(Link(folder), settings)


@contextmanager
def set_aside_for_drill(folder: str) -> Iterator[None]:
    """The steps of the block get a session of their own. The earlier one then goes on."""
    global _session, _drill_folder
    with _lock:
        earlier = _session, _drill_folder
        _session, _drill_folder = None, folder
    try:
        yield
    finally:
        with _lock:
            drilled, (_session, _drill_folder) = _session, earlier
        if drilled is not None:
            _close_with_drill(drilled)


def active() -> Session | None:
    """It is made for the first step, so settings that the app loads after its imports still count."""
    global _session
    if _session is None and _enabled:
        with _lock:
            is_first = _session is None
            session = _session = _session or Session()
        if is_first and _on_settings is not None:
            _on_settings(session.settings)
    return _session


def enable(on_settings: Callable[[Settings], None]) -> None:
    global _enabled, _on_settings
    _enabled, _on_settings = True, guarded(on_settings)
    atexit.register(_at_exit)


@guarded
def disable() -> None:
    global _enabled, _session
    atexit.unregister(_at_exit)
    session, _session, _enabled = _session, None, False
    patched.clear()
    stop_early_watch()
    if session is not None:
        _close_with_drill(session)


def _close_with_drill(session: Session) -> None:
    """Not at the exit, as what the app sends in its own exit handlers has to be marked too."""
    session.close()
    if session.drill is not None:
        session.drill.close()


@guarded
def _at_exit() -> None:
    if _session is not None:
        _session.close()
    elif session := active():  # no step was seen, which the user may well wonder about
        session.announce()


def _after_fork() -> None:
    global forks, _lock
    forks += 1
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
