"""Calls back once the program has imported one of some modules.

wrapt has such hooks, but they cannot be taken back, and importing it takes 68 ms, in every child process.
All of `import loopwatch` and `instrument()` takes 10 ms.
"""

from __future__ import annotations

import sys
from _thread import get_ident

TYPE_CHECKING = False  # importing `typing` costs more than all the rest of our start-up
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Listener = Callable[[ModuleType], None]


class ImportWatcher:
    """A finder for `sys.meta_path` that leaves the finding to the others."""

    def __init__(self, names: Container[str], imported: Listener, starting: Listener | None = None) -> None:
        self._names = names
        self._starting = starting
        self._imported = imported
        self._searching: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # Other libraries' import hooks also ask every finder, this one included.
        if name not in self._names or (search := (get_ident(), name)) in self._searching:
            return None
        self._searching.add(search)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching.discard(search)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _ReportingLoader(spec.loader, self._imported, self._starting)  # type: ignore[assignment]
        return spec


def watch_imports(names: frozenset[str], imported: Listener) -> Callable[[], None]:
    """Calls back for those that have been imported too. Gives the function that stops it."""
    watcher = ImportWatcher(names, imported)
    sys.meta_path.insert(0, watcher)
    for name in names:
        if (module := sys.modules.get(name)) is not None:
            imported(module)
    return lambda: sys.meta_path.remove(watcher) if watcher in sys.meta_path else None


class _ReportingLoader:
    def __init__(self, loader: Any, imported: Listener, starting: Listener | None) -> None:
        self._starting = starting
        self._loader = loader
        self._imported = imported

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        spec: Any = module.__spec__
        if spec is not None and spec.loader is self:
            module.__loader__ = spec.loader = self._loader
        if self._starting is not None:
            self._starting(module)
        self._loader.exec_module(module)
        self._imported(module)
