"""Starting and stopping.

Every Python child of an instrumented program runs this, so nothing heavy is imported until a framework is.
"""

from __future__ import annotations

import os
import sys
from _thread import RLock
from types import ModuleType

from loopwatch import _program
from loopwatch._forks import without_forks
from loopwatch._import_watcher import ImportWatcher
from loopwatch.frameworks import ADAPTERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from loopwatch._watch.watched import Watched
    from loopwatch_core.config import Settings

_lock = RLock()
_watcher: ImportWatcher | None = None
_watched: Watched | None = None
_is_running = False  # for the manual API


def instrument() -> None:
    """Watches every supported framework, whether it is imported already or later. A second call does nothing."""
    global _watcher
    with _lock:
        if _watcher is not None:
            return
        disabled = _disabled(ADAPTERS)
        modules = [module for adapter, hooks in ADAPTERS.items() if adapter not in disabled for module in hooks]
        _watcher = ImportWatcher(frozenset(modules), _patch)
        sys.meta_path.insert(0, _watcher)
        if modules:
            _program.expect_steps()
    for name in modules:
        if (module := sys.modules.get(name)) is not None:
            _patch(module, name)
    _watch(None)


def start_runtime() -> bool:
    """For the manual API, which works without `instrument()` and then patches no framework."""
    global _is_running
    if not _is_running and not is_disabled("manual"):
        with without_forks():
            from loopwatch import _installer

            with _lock:
                _installer.start(_on_settings)
                _is_running = True
    return _is_running


def uninstrument() -> None:
    """Restores everything that was patched, and sends the spans that are still waiting."""
    global _watcher, _watched, _is_running
    with _lock:
        if _watched is not None:
            _watched.stop()
        if _watcher in sys.meta_path:
            sys.meta_path.remove(_watcher)
        _watcher, _watched, _is_running = None, None, False
        _program.expect_no_steps()
        if (installer := sys.modules.get("loopwatch._installer")) is not None:
            installer.uninstall()


def flush(timeout: float = 5.0) -> bool:
    """Sends the spans that have ended, and says whether all of them were taken within `timeout` seconds."""
    send = getattr(sys.modules.get("loopwatch._runtime.session"), "flush", None)  # else no step has begun
    return send is None or bool(send(timeout))


def is_instrumented() -> bool:
    return _watcher is not None


def is_disabled(adapter: str) -> bool:
    return bool(_disabled([adapter]))


def _disabled(adapters: Iterable[str]) -> set[str]:
    # A bare framework name is left alone: that is how users switch off another vendor's instrumentor for it.
    disabled = {name.strip() for name in os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").split(",")}
    sdk_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    is_all = sdk_disabled or not disabled.isdisjoint(("*", "loopwatch"))
    return {adapter for adapter in adapters if is_all or f"loopwatch.{adapter}" in disabled}


def _patch(module: ModuleType, name: str = "") -> None:
    with without_forks():
        _patch_now(name or module.__name__, module)


def _patch_now(name: str, module: ModuleType) -> None:
    from loopwatch import _faults

    try:
        from loopwatch import _installer

        with _lock:
            if _watcher is not None:
                _installer.install(name, module, _installer.start(_on_settings))
    except Exception as error:  # also a dependency of ours that is missing or broken
        _faults.report("starting", error)


def _on_settings(settings: Settings) -> None:
    """The app may have loaded a `.env` file since the start."""
    with without_forks():
        _watch(settings.watch)


def _watch(entries: dict[str, str] | None) -> None:
    global _watched
    try:
        from loopwatch._watch import watch_list

        entries = watch_list.read() if entries is None else entries
        if entries and _watcher is not None and not is_disabled("watch"):
            from loopwatch._watch.watched import Watched

            _watched = _watched or Watched(_wrap)
            _watched.add(entries)
    except Exception as error:
        from loopwatch import _faults

        _faults.report("reading the watch list", error)


def _wrap(module: ModuleType, qualname: str, kind: str) -> str | None:
    from loopwatch import _faults

    try:
        with without_forks():
            from loopwatch import _installer

            with _lock:
                return _installer.watch(module, qualname, kind, _installer.start(_on_settings)) if _watcher else None
    except Exception as error:
        _faults.report(f"watching {module.__name__}:{qualname}", error)
        return None


def _after_fork() -> None:
    global _lock
    _lock = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
