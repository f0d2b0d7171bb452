"""Agents and clients return at once, with a coroutine or a `ResponseStream`. The work is in consuming that."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import Operation
from loopwatch._runtime.wrappers import Function, Hook, Hooks, Wrapping, wrap


def deferred(begin: Callable[..., Operation | None], finish: Hook, finish_stream: Hook) -> Wrapping:
    """`finish` gets the response, and `finish_stream` the list of a stream's updates."""
    hooks, stream_hooks = Hooks(begin, finish), Hooks(begin, finish_stream)

    def follow(result: Any, args: Any, kwargs: Any) -> Any:
        if not inspect.iscoroutine(result):
            _follow_stream(result, stream_hooks, args, kwargs)
            return result

        async def complete(*_: Any, **__: Any) -> Any:
            return await result

        async def open_stream() -> Any:
            return follow(await result, args, kwargs)

        return open_stream() if kwargs.get("stream") else wrap(complete, hooks)(*args, **kwargs)

    def make(function: Function) -> Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            return follow(function(*args, **kwargs), args, kwargs)

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            return await plain(*args, **kwargs)

        return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)

    return make


@guarded
def _follow_stream(stream: Any, hooks: Hooks, args: Any, kwargs: Any) -> None:
    if hasattr(stream, "with_pull_context_manager"):
        # The public `updates` holds only what gates and buffering have released.
        pulls = _Pulls(functools.partial(hooks.begin, *args, **kwargs), hooks, stream._updates)
        stream.with_pull_context_manager(lambda: pulls).with_cleanup_hook(pulls.abandon)


class _Pulls:
    """Surrounds each pull from a stream. The first one begins the operation, and the last one ends it."""

    def __init__(self, begin: Callable[[], Operation | None], hooks: Hooks, updates: list[Any]) -> None:
        self._begin: Callable[[], Operation | None] | None = begin
        self._hooks = hooks
        self._updates = updates
        self._operation: Operation | None = None
        self._activation: AbstractContextManager[None] = nullcontext()

    def __enter__(self) -> None:
        if self._begin is not None:
            self._operation, self._begin = self._begin(), None
            if self._operation is not None:
                self._activation = self._operation.active()
        self._activation.__enter__()

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._activation.__exit__(None, None, None)
        operation = self._operation
        if error is None or operation is None or operation.ended:
            return
        if isinstance(error, StopAsyncIteration):
            self._hooks.finish(operation, self._updates)
        else:
            self._hooks.error(operation, error)
        operation.end()

    def abandon(self) -> None:
        """The reader has closed the stream, or let go of it."""
        if self._operation is not None and not self._operation.ended:
            self._operation.paused()
            self._operation.end()

    __del__ = abandon
