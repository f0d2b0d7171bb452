"""Wraps each function of the watch list as soon as the program has defined it."""

from __future__ import annotations

import atexit
import os
import sys
from functools import partial
from types import FrameType, ModuleType

from loopwatch._import_watcher import ImportWatcher
from loopwatch._watch import definitions, watch_list

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    # Gets a module, a qualified name in it and a kind. Returns why that cannot be watched, or None.
    Wrap = Callable[[ModuleType, str, str], str | None]


class Watched:
    def __init__(self, wrap: Wrap) -> None:
        self._wrap = wrap
        self._known: set[str] = set()
        self._kinds: dict[str, dict[str, str]] = {}  # by module, then by qualified name
        self._wrapped: set[str] = set()
        self._finder = ImportWatcher(self._kinds, self._finish, self._follow)
        self._pid = os.getpid()

    def add(self, entries: dict[str, str]) -> None:
        """Also wraps what is still due in the modules that are loaded."""
        for target in entries.keys() - self._known:
            self._known.add(target)
            if problem := watch_list.problem_of(target, entries[target]):
                _warn(target, problem)
            else:
                module, _, qualname = target.partition(":")
                self._kinds.setdefault(module, {})[qualname] = entries[target]
        if self._kinds and self._finder not in sys.meta_path:
            sys.meta_path.insert(0, self._finder)
            atexit.register(self._report_unused)
        for name in list(self._kinds):
            if _is_script(name):
                self._follow(sys.modules["__main__"], name)
            if name != "__main__" and (loaded := sys.modules.get(name)) is not None:
                is_loading = getattr(loaded.__spec__, "_initializing", False)
                (self._follow if is_loading else self._finish)(loaded, name)

    def stop(self) -> None:
        if self._finder in sys.meta_path:
            sys.meta_path.remove(self._finder)
        atexit.unregister(self._report_unused)
        definitions.forget()

    def _follow(self, module: ModuleType, name: str = "") -> None:
        name = name or module.__name__
        waiting = set(self._kinds[name])
        if self._wrap_defined(module, name, waiting, None):
            definitions.follow(vars(module), partial(self._wrap_defined, module, name, waiting))

    def _wrap_defined(self, module: ModuleType, name: str, waiting: set[str], frame: FrameType | None) -> bool:
        """Says whether any of `waiting` may still be defined."""
        for qualname in list(waiting):
            root = qualname.partition(".")[0]
            if vars(module).get(root) is not None or (frame is not None and root not in frame.f_code.co_names):
                waiting.discard(qualname)
                # An imported module gets another look when it is complete.
                self._wrap_one(module, name, qualname, is_final=module.__name__ == "__main__")
        return bool(waiting)

    def _finish(self, module: ModuleType, name: str = "") -> None:
        name = name or module.__name__
        definitions.forget(vars(module))
        for qualname in list(self._kinds[name]):
            self._wrap_one(module, name, qualname, is_final=True)

    def _wrap_one(self, module: ModuleType, name: str, qualname: str, is_final: bool) -> None:
        kind = self._kinds[name].get(qualname)
        problem = self._wrap(module, qualname, kind) if kind else None
        if problem is None:
            self._wrapped.add(f"{name}:{qualname}")
        elif is_final and f"{name}:{qualname}" not in self._wrapped:
            del self._kinds[name][qualname]
            _warn(f"{name}:{qualname}", problem)

    def _report_unused(self) -> None:
        """A misspelt module shows only now. A helper process that never needed it stays quiet."""
        is_the_program = os.environ.get("_LOOPWATCH_RUN") == str(self._pid) or "loopwatch._installer" in sys.modules
        for name, kinds in self._kinds.items() if is_the_program and os.getpid() == self._pid else ():
            for target in (f"{name}:{qualname}" for qualname in kinds):
                if target not in self._wrapped:
                    _warn(target, f"the program never imported {name}, or never defined that in it")


def _is_script(name: str) -> bool:
    """Whether the module is the program itself: `python app/main.py` and `python -m app.main` both run `app.main`."""
    if name == "__main__":
        return "--multiprocessing-fork" not in sys.orig_argv
    arguments = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]  # up to the script or the module
    started = arguments[-1].removesuffix(".py").replace(os.sep, ".") if arguments else ""
    return f".{started}".endswith((f".{name}", f".{name.removesuffix('.__main__')}"))


def _warn(target: str, problem: str) -> None:
    # A tool may run another Python and read its output.
    if os.environ.get("_LOOPWATCH_RUN") in (None, str(os.getpid())) or "loopwatch._installer" in sys.modules:
        from loopwatch._faults import log

        log.warning("loopwatch: cannot watch %s: %s", target, problem)
