"""Patches that can be undone, and wrappers that only look on. A patch that fails leaves the others working."""

import functools
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Final
from weakref import WeakKeyDictionary

from loopwatch import _faults
from loopwatch._faults import guarded
from loopwatch._runtime.patching.wrappers import Function, Hook, Hooks, Wrapping, wrap, wrap_stream
from loopwatch._runtime.steering import Steering
from loopwatch._runtime.steps.calls import Call
from loopwatch._runtime.steps.operation import Operation, current

# Gets a result or an exception, and the arguments. It must not raise.
Tell = Callable[[Any, BaseException | None, tuple[Any, ...], dict[str, Any]], None]


def observed(function: Function, tell: Tell) -> Function:
    """For a plain function or a coroutine function."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            tell(None, error, args, kwargs)
            raise
        tell(result, None, args, kwargs)
        return result

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            tell(None, error, args, kwargs)
            raise
        tell(result, None, args, kwargs)
        return result

    return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)


def open_call(name: str | None = None) -> Call | None:
    """The call that the running code is directly inside, if it has that name."""
    call = current()
    return call if isinstance(call, Call) and not call.ended and name in (None, call.step.name) else None


def observing(hook: Callable[..., None]) -> Wrapping:
    """For `Patches.replace`. Inside a call, it calls `hook(call, result, error, *args, **kwargs)` afterwards."""
    safe_hook = guarded(hook)

    def tell(result: object, error: BaseException | None, args: Any, kwargs: Any) -> None:
        if (call := open_call()) is not None:
            safe_hook(call, result, error, *args, **kwargs)

    return functools.partial(observed, tell=tell)


def see_attempt(call: Call, result: object, error: BaseException | None) -> None:
    """Where a framework retries inside one call, the last attempt counts."""
    if error is not None:
        call.raised(error)
    else:
        call.step.raised = None
        call.returned(result)


Begin = Callable[..., Operation | None]

# On each replacement: its own id (`functools.wraps` copies the mark to others), and what it replaced.
_MARK: Final = "__loopwatch_patch__"
_INHERITED: Final = object()


class Patches:
    """The replacements that have been made in classes and modules, and the means to make and undo them."""

    def __init__(self) -> None:
        self._names: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # by class or module
        self._on_undo: list[Callable[[], None]] = []
        self._active = True
        self.count = 0  # of replacements so far

    def trace(
        self,
        owner: Any,
        names: str,
        begin: Begin,
        finish: Hook | None = None,
        *,
        each: Hook | None = None,
        error: Hook | None = None,
        overrides: bool = False,
        steer: Steering | None = None,
    ) -> None:
        """Runs each of the space-separated methods or functions as the operation that `begin` returns.

        `begin` gets the call's own arguments. `finish(operation, result)` and `error(operation, exception)` replace
        the operation's `returned` and `raised`. `each(operation, item)` sees what a generator yields.
        With `overrides`, subclasses' own versions are patched too, also those that are defined later.
        With `steer`, breakers can change what the function does: see `steering`.
        """
        make = functools.partial(wrap, hooks=Hooks(begin, finish, each, error, steer, self._is_active))
        self._replace_each(owner, names, make, overrides)

    def trace_streams(
        self, base: type, names: str, begin: Begin, finish: Hook | None, each: Hook, steer: Steering | None = None
    ) -> None:
        """`trace` with `overrides`, for methods that yield, or that return a generator, awaited or not."""
        make = functools.partial(wrap_stream, hooks=Hooks(begin, finish, each, None, steer, self._is_active))
        for name in names.split():
            if hasattr(base, name):  # else only some subclasses stream
                self.replace(base, name, make)
        self.replace_overrides(base, names, make)

    def run_within(self, owner: Any, name: str, find: Begin) -> None:
        """Runs a coroutine function inside the operation that `find` returns for its arguments. That stays open."""
        hooks = Hooks(find, is_active=self._is_active)

        def make(function: Function) -> Function:
            @functools.wraps(function)
            async def wrapper(*args: Any, **kwargs: Any) -> Any:
                operation = hooks.begin(args, kwargs)
                with operation.active() if operation is not None else nullcontext():
                    return await function(*args, **kwargs)

            return wrapper

        self.replace(owner, name, make)

    def after(self, owner: Any, names: str, hook: Callable[..., None], *, overrides: bool = False) -> None:
        """Calls `hook(result, *args, **kwargs)` whenever a plain function or a coroutine has returned."""

        def tell(result: object, error: BaseException | None, args: Any, kwargs: Any) -> None:
            try:
                if error is None and self._active:
                    hook(result, *args, **kwargs)
            except Exception as fault:
                _faults.report(getattr(hook, "__qualname__", "a hook"), fault)

        self._replace_each(owner, names, functools.partial(observed, tell=tell), overrides)

    def replace(self, owner: Any, name: str, make: Wrapping) -> None:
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

    def replace_overrides(self, base: type, names: str, make: Wrapping) -> None:
        """In subclasses, also in those that are defined later. `base` itself need not have the methods."""

        def patch(subclass: type) -> None:
            for name in names.split():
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

    def on_undo(self, hook: Callable[[], None]) -> None:
        self._on_undo.append(hook)

    def undo(self) -> None:
        """Where another library has since wrapped ours, ours stays in place and only passes calls on."""
        self._active = False
        while self._on_undo:
            self._on_undo.pop()()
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
        self.count += 1

    def _replace_each(self, owner: Any, names: str, make: Wrapping, overrides: bool) -> None:
        for name in names.split():
            self.replace(owner, name, make)
        if overrides:
            self.replace_overrides(owner, names, make)

    def _is_active(self) -> bool:
        return self._active


def is_ours(stored: object) -> bool:
    mark = getattr(stored, _MARK, None)
    return isinstance(mark, tuple) and mark[0] == id(stored)
