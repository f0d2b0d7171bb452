"""Watches sqlite3's queries, which run in classes that are written in C.

A subclass would change the type of the app's connections, and miss those that are open already. So the methods are
replaced in the classes themselves, as CPython allows an extension to do. A query can take less time than a Python call,
so they stay only from the opening of a step to the first query that finds none open.
"""

import functools
import gc
from collections.abc import Callable
from types import ModuleType
from typing import Any, Final

from loopwatch._runtime.evidence.places import open_below
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.steps.below import watch

# Gets a statement, and the exception if it failed. It must not raise.
Note = Callable[[object, Exception | None], None]

_EXECUTING: Final = ("execute", "executemany", "executescript")
_MAX_ROUTINE: Final = 256
_kept: list[object] = []  # the interpreter's caches point to a method without owning it, so none may ever be freed


class _Overrides:
    """The methods that sqlite3's classes have while a step is open."""

    def __init__(self, module: ModuleType, note: Note) -> None:
        import ctypes  # only programs that use sqlite3 pay for it

        self._refresh = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))
        self._note, self._is_stopped = note, False
        names = [(owner, name) for owner in (module.Connection, module.Cursor) for name in _EXECUTING]
        originals = [(owner, name, vars(owner)[name]) for owner, name in (*names, (module.Connection, "commit"))]
        self._methods = [(*each, self._watching(each[2])) for each in originals]
        _kept.append(self._methods)

    def wake(self) -> None:
        for owner, name, original, method in () if self._is_stopped else self._methods:
            self._swap(owner, name, original, method)

    def sleep(self) -> None:
        self._restore()
        if self.wake not in watch.sleepers:
            watch.sleepers.append(self.wake)
        if watch.open:  # another thread has opened one meanwhile
            self.wake()

    def stop(self) -> None:
        self._is_stopped = True
        self._restore()

    def _restore(self) -> None:
        for owner, name, original, method in self._methods:
            self._swap(owner, name, method, original)

    def _swap(self, owner: type, name: str, old: object, new: object) -> None:
        (members,) = gc.get_referents(vars(owner))  # the dictionary behind the read-only view
        if members[name] is old:
            members[name] = new
            self._refresh(owner)

    def _watching(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def method(*args: Any) -> Any:  # none of them takes a keyword, and a tuple is passed on with no copy
            if not watch.open:
                self.sleep()
                return original(*args)
            statement = args[1] if len(args) > 1 else "COMMIT"
            try:
                result = original(*args)
            except Exception as error:
                self._note(statement, error)
                raise
            if type(statement) is str and (below := open_below()) is not None and statement not in below.routine:
                self._note(statement, None)
                if len(below.routine) < _MAX_ROUTINE:
                    below.routine.add(statement)
            return result

        return method


def patch(module: ModuleType, patches: Patches, note: Note) -> None:
    overrides = _Overrides(module, note)
    overrides.sleep()
    patches.on_undo(overrides.stop)
