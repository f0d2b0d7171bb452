"""Wraps generators and async generators. The operation is current only while they work on an item."""

import sys
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterable
from contextlib import nullcontext
from typing import Any

from loopwatch._runtime.breakers.steering import Instead
from loopwatch._runtime.patching import unfinished
from loopwatch._runtime.patching.hooks import Function, Hook, Hooks
from loopwatch._runtime.steps.operation import Operation


def wrap_generator(function: Function, hooks: Hooks) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        operation = hooks.begin(*args, **kwargs)
        if operation is None:
            return (yield from inner)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                return (yield from way.run())
            inner = function(*way.args, **way.kwargs) if way.args is not args or way.kwargs is not kwargs else inner
        try:
            result = yield from _Stepper(inner, operation, hooks)
        except BaseException as error:
            hooks.error(operation, error)
            raise
        else:
            hooks.finish(operation, result)
            return result
        finally:
            operation.end()

    return wrapper


class _Stepper(Generator[Any, Any, Any]):
    """Passes on what `yield from` does to a generator, with the operation current for just that long."""

    def __init__(self, inner: Any, operation: Operation, hooks: Hooks) -> None:
        # Another library's wrapper may have made a bare iterator of it.
        self._inner = inner if hasattr(inner, "throw") else (item for item in inner)
        self._operation = operation
        self._activation = operation.active()
        self._each = hooks.each
        unfinished.note(operation)

    def send(self, value: Any) -> Any:
        return self._step(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._inner.throw, *error)

    def close(self) -> None:
        with self._activation:
            self._inner.close()

    def _step(self, resume: Function, *values: Any) -> Any:
        with self._activation:
            item = resume(*values)
        self._each(self._operation, item)
        return item


def wrap_async_generator(function: Function, hooks: Hooks) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        operation = hooks.begin(*args, **kwargs)
        if steering := hooks.steering(operation):
            if isinstance(way := steering.before(operation, args, kwargs), Instead):
                inner, operation = _each_of(way.run()), None
            elif way.args is not args or way.kwargs is not kwargs:
                inner = function(*way.args, **way.kwargs)
        stepper = _AsyncStepper(inner, operation, hooks)
        try:
            resumed = stepper.first()
            while (item := await stepper.step(resumed)) is not _EXHAUSTED:
                try:
                    resumed = stepper.inner.asend((yield item))
                except BaseException as thrown:  # the consumer's, and the inner generator's to handle
                    resumed = stepper.inner.athrow(thrown)
        finally:
            stepper.end()

    return wrapper


_EXHAUSTED = object()


async def _each_of(items: Iterable[Any]) -> AsyncGenerator[Any, None]:
    for item in items:
        yield item


class _AsyncStepper:
    def __init__(self, inner: Any, operation: Operation | None, hooks: Hooks) -> None:
        self.inner = inner if hasattr(inner, "athrow") else (item async for item in inner)
        self._operation = operation
        self._activation = operation.active() if operation is not None else nullcontext()
        self._hooks = hooks
        if operation is not None:
            unfinished.note(operation)

    def first(self) -> Awaitable[Any]:
        """The wrapper closes the inner generator. If the event loop knew of it too, both would do so at once."""
        loop_hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
        try:
            return self.inner.asend(None)
        finally:
            sys.set_asyncgen_hooks(*loop_hooks)

    async def step(self, resumed: Awaitable[Any]) -> Any:
        try:
            with self._activation:
                item = await resumed
        except StopAsyncIteration:
            self._tell(self._hooks.finish, None)
            return _EXHAUSTED
        except BaseException as error:
            self._tell(self._hooks.error, error)
            raise
        self._tell(self._hooks.each, item)
        return item

    def end(self) -> None:
        if self._operation is not None:
            self._operation.end()

    def _tell(self, hook: Hook, value: object) -> None:
        if self._operation is not None:
            hook(self._operation, value)
