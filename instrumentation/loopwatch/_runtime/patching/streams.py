"""Wraps a function that opens a stream. The operation lasts until the stream is read."""

import functools
import inspect
from typing import Any

from loopwatch._runtime.breakers.steering import Instead
from loopwatch._runtime.patching.hooks import Function, Hooks
from loopwatch._runtime.patching.wrappers import wrap, wrap_by_result
from loopwatch._runtime.steps.operation import Operation


def wrap_stream(function: Function, hooks: Hooks) -> Function:
    """For a function that yields, or that returns a generator, awaited or not."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return wrap(function, hooks)

    def plain(*args: Any, **kwargs: Any) -> Any:
        if (operation := hooks.begin(*args, **kwargs)) is None:
            return function(*args, **kwargs)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                return way.run()
            args, kwargs = way
        with _Opening(operation, hooks) as opening, operation.active():
            stream = function(*args, **kwargs)
        return opening.follow(stream)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        if (operation := hooks.begin(*args, **kwargs)) is None:
            return await function(*args, **kwargs)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                return way.run()
            args, kwargs = way
        with _Opening(operation, hooks) as opening, operation.active():
            stream = await function(*args, **kwargs)
        return opening.follow(stream)

    return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)


class _Opening:
    """The call that returns a stream. The operation ends with that call only if it fails."""

    def __init__(self, operation: Operation, hooks: Hooks) -> None:
        self._operation, self._hooks = operation, hooks

    def __enter__(self) -> "_Opening":
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            self._hooks.error(self._operation, error)
            self._operation.end()

    def follow(self, stream: Any) -> Any:
        followed = wrap_by_result(
            lambda: stream, Hooks(lambda: self._operation, self._hooks.finish, self._hooks.each)
        )()
        if followed is stream:  # an object of its own class, which a generator cannot stand in for
            self._operation.end()
        return followed
