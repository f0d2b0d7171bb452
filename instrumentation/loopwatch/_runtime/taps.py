"""Patches for coroutines that are a part of a step, and for streams that a function returns instead of yielding."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime.operation import Operation
from loopwatch._runtime.patches import Patches
from loopwatch._runtime.wrappers import Function, Hook, Hooks, _disguised, wrap


def run_within(patches: Patches, owner: Any, name: str, find: Callable[..., Operation | None]) -> None:
    """Runs a coroutine function inside the operation that `find` returns for its arguments, and leaves that open."""
    safe_find = guarded(find)

    def make(function: Function) -> Function:
        @functools.wraps(function)
        async def wrapper(*args: Any, **kwargs: Any) -> Any:
            operation = safe_find(*args, **kwargs)
            if operation is None:
                return await function(*args, **kwargs)
            with operation.active():
                return await function(*args, **kwargs)

        return wrapper

    patches.replace(owner, name, make)


def trace_streams(
    patches: Patches, base: type, names: str, begin: Callable[..., Operation | None], finish: Hook | None, each: Hook
) -> None:
    """`Patches.trace` with `overrides`, for methods that yield, or that return a generator, awaited or not."""
    hooks = Hooks(begin, finish, each)

    def make(function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            return wrap(function, hooks)
        opening = _awaited_opening if inspect.iscoroutinefunction(function) else _opening
        return functools.wraps(function)(opening(function, hooks))

    for name in names.split():
        if hasattr(base, name):  # else only some subclasses stream
            patches.replace(base, name, make)
    patches._replace_overrides(base, names.split(), make)


def _opening(function: Function, hooks: Hooks) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        operation = hooks.begin(*args, **kwargs)
        if operation is None:
            return function(*args, **kwargs)
        try:
            with operation.active():
                stream = function(*args, **kwargs)
        except BaseException as error:
            hooks.error(operation, error)
            operation.end()
            raise
        return _follow(stream, operation, hooks)

    return wrapper


def _awaited_opening(function: Function, hooks: Hooks) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        operation = hooks.begin(*args, **kwargs)
        if operation is None:
            return await function(*args, **kwargs)
        try:
            with operation.active():
                stream = await function(*args, **kwargs)
        except BaseException as error:
            hooks.error(operation, error)
            operation.end()
            raise
        return _follow(stream, operation, hooks)

    return wrapper


def _follow(stream: Any, operation: Operation, hooks: Hooks) -> Any:
    followed = _disguised(lambda: stream, Hooks(lambda: operation, hooks.finish, hooks.each))()
    if followed is stream:  # an object of its own class, which a generator cannot stand in for
        operation.end()
    return followed
