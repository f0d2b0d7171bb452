"""Agents and clients return at once, with a coroutine or a `ResponseStream`. The work is in consuming that."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import Operation
from loopwatch._runtime import session as sessions
from loopwatch._runtime.patching.wrappers import Function, Hook, Hooks, Wrapping, wrap
from loopwatch._runtime.steering import Instead, Steering


def deferred(
    begin: Callable[..., Operation | None], finish: Hook, finish_stream: Hook, steer: Steering | None = None
) -> Wrapping:
    """`finish` gets the response, and `finish_stream` the list of a stream's updates."""
    safe_begin, lazily = guarded(begin), (Hooks(begin, finish), Hooks(begin, finish_stream))

    def steered(function: Function, steering: Steering, operation: Operation, args: Any, kwargs: Any) -> Any:
        if isinstance(way := steering.before(operation, args, kwargs), Instead):
            return way.run()
        try:
            with operation.active():
                result = function(*way.args, **way.kwargs)
        except BaseException as error:
            operation.raised(error)
            operation.end()
            raise
        whole, stream = (Hooks(lambda *_, **__: operation, hook) for hook in (finish, finish_stream))
        return _follow(result, whole, stream, args, kwargs)

    def make(function: Function) -> Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            # The request is made up in this call, so a step that may change it cannot wait for the consumer.
            if steer and (session := sessions.active()) and session.steers and (begun := safe_begin(*args, **kwargs)):
                return steered(function, steer, begun, args, kwargs)
            return _follow(function(*args, **kwargs), *lazily, args, kwargs)

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            return await plain(*args, **kwargs)

        return functools.wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)

    return make


def _follow(result: Any, hooks: Hooks, stream_hooks: Hooks, args: Any, kwargs: Any) -> Any:
    if not inspect.iscoroutine(result):
        _follow_stream(result, stream_hooks, args, kwargs)
        return result

    async def complete(*_: Any, **__: Any) -> Any:
        return await result

    async def open_stream() -> Any:
        return _follow(await result, hooks, stream_hooks, args, kwargs)

    return open_stream() if kwargs.get("stream") else wrap(complete, hooks)(*args, **kwargs)


@guarded
def _follow_stream(stream: Any, hooks: Hooks, args: Any, kwargs: Any) -> None:
    if hasattr(stream, "with_pull_context_manager"):
        # The public `updates` holds only what gates and buffering have released.
        pulls = _Pulls(functools.partial(hooks.begin, args, kwargs), hooks, stream._updates)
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
