"""Starting and stopping.

Every Python child of an instrumented program runs this, so nothing heavy is imported until a framework is.
"""

import os
import sys
from _thread import RLock
from types import ModuleType

from loopwatch._import_watcher import ImportWatcher
from loopwatch.frameworks import ADAPTERS

_lock = RLock()
_watcher: ImportWatcher | None = None


def instrument() -> None:
    """Watches every supported framework, whether it is imported already or later. A second call does nothing."""
    global _watcher
    with _lock:
        if _watcher is not None:
            return
        modules = [module for adapter, hooks in ADAPTERS.items() if not _is_disabled(adapter) for module in hooks]
        _watcher = ImportWatcher(frozenset(modules), _patch)
        sys.meta_path.insert(0, _watcher)
    for name in modules:
        if (module := sys.modules.get(name)) is not None:
            _patch(module)


def uninstrument() -> None:
    """Restores everything that was patched, and sends the spans that are still waiting."""
    global _watcher
    with _lock:
        if _watcher in sys.meta_path:
            sys.meta_path.remove(_watcher)
        _watcher = None
        if (installer := sys.modules.get("loopwatch._installer")) is not None:
            installer.uninstall()


def _is_disabled(adapter: str) -> bool:
    # A bare framework name is left alone: that is how users switch off another vendor's instrumentor for it.
    disabled = {name.strip() for name in os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").split(",")}
    sdk_disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    return sdk_disabled or not disabled.isdisjoint(("*", "loopwatch", f"loopwatch.{adapter}"))


def _patch(module: ModuleType) -> None:
    from loopwatch import _faults

    try:
        from loopwatch import _installer

        with _lock:
            if _watcher is not None:
                _installer.install(module)
    except Exception as error:  # also a dependency of ours that is missing or broken
        _faults.report("starting", error)
