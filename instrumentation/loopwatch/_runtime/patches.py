"""Patches that can be undone. One that fails is reported, and leaves the others working."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Final
from weakref import WeakKeyDictionary

from loopwatch import _faults
from loopwatch._runtime.operation import Operation
from loopwatch._runtime.wrappers import Function, Hook, Hooks, wrap

# On each replacement: its own id (`functools.wraps` copies the mark to others), and what it replaced.
_MARK: Final = "__loopwatch_patch__"
_INHERITED: Final = object()


class Patches:
    def __init__(self) -> None:
        self._names: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # by class or module
        self._active = True

    def trace(
        self,
        owner: Any,
        names: str,
        begin: Callable[..., Operation | None],
        finish: Hook | None = None,
        *,
        each: Hook | None = None,
        error: Hook | None = None,
        overrides: bool = False,
    ) -> None:
        """Runs each of the space-separated methods or functions as the operation that `begin` returns.

        `begin` gets the call's own arguments. `finish(operation, result)` and `error(operation, exception)` replace
        the operation's `returned` and `raised`. `each(operation, item)` sees what a generator yields.
        With `overrides`, subclasses' own versions are patched too, also those that are defined later.
        """

        @functools.wraps(begin)
        def begin_while_active(*args: Any, **kwargs: Any) -> Operation | None:
            return begin(*args, **kwargs) if self._active else None

        make = functools.partial(wrap, hooks=Hooks(begin_while_active, finish, each, error))
        for name in names.split():
            self.replace(owner, name, make)
        if overrides:
            self._replace_overrides(owner, names.split(), make)

    def after(self, owner: Any, names: str, hook: Callable[..., None], *, overrides: bool = False) -> None:
        """Calls `hook(result, *args, **kwargs)` whenever a plain function or a coroutine has returned."""
        safe_hook = _faults.guarded(hook)

        def make(function: Function) -> Function:
            @functools.wraps(function)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                result = function(*args, **kwargs)
                if self._active:
                    safe_hook(result, *args, **kwargs)
                return result

            @functools.wraps(function)
            async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
                result = await function(*args, **kwargs)
                if self._active:
                    safe_hook(result, *args, **kwargs)
                return result

            return async_wrapper if inspect.iscoroutinefunction(function) else wrapper

        for name in names.split():
            self.replace(owner, name, make)
        if overrides:
            self._replace_overrides(owner, names.split(), make)

    def replace(self, owner: Any, name: str, make: Callable[[Function], Function]) -> None:
        """Puts `make(original)` in its place, unless that is ours already."""
        try:
            stored = inspect.getattr_static(owner, name)
            if is_ours(stored):
                return
            if type(stored) in (classmethod, staticmethod):
                self._set(owner, name, type(stored)(make(stored.__func__)))
            else:  # through `getattr`, so that another library's descriptor still binds
                self._set(owner, name, make(getattr(owner, name)))
        except Exception as error:
            _faults.report(f"patching {getattr(owner, '__name__', type(owner).__name__)}.{name}", error)

    def undo(self) -> None:
        """Where another library has since wrapped ours, ours stays in place and only passes calls on."""
        self._active = False
        for owner, names in list(self._names.items()):
            for name in names:
                while is_ours(stored := vars(owner).get(name)):
                    original = getattr(stored, _MARK)[1]
                    if original is _INHERITED:
                        delattr(owner, name)
                    else:
                        setattr(owner, name, original)
        self._names.clear()

    def _set(self, owner: Any, name: str, replacement: object) -> None:
        setattr(replacement, _MARK, (id(replacement), vars(owner).get(name, _INHERITED)))
        setattr(owner, name, replacement)
        self._names.setdefault(owner, set()).add(name)

    def _replace_overrides(self, base: type, names: list[str], make: Callable[[Function], Function]) -> None:
        def patch(subclass: type) -> None:
            for name in names:
                if self._active and inspect.isfunction(vars(subclass).get(name)):
                    self.replace(subclass, name, make)

        earlier = vars(base).get("__init_subclass__")

        def init_subclass(subclass: type, /, **kwargs: Any) -> None:
            if earlier is not None:
                earlier.__get__(None, subclass)(**kwargs)
            else:
                super(base, subclass).__init_subclass__(**kwargs)  # type: ignore[arg-type]
            patch(subclass)

        self._set(base, "__init_subclass__", classmethod(init_subclass))
        unvisited: list[type] = type.__subclasses__(base)
        while unvisited:
            patch(subclass := unvisited.pop())
            unvisited += type.__subclasses__(subclass)


def is_ours(stored: object) -> bool:
    mark = getattr(stored, _MARK, None)
    return isinstance(mark, tuple) and mark[0] == id(stored)
