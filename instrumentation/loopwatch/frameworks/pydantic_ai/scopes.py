"""Runs an async context manager as an operation."""

import functools
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import Any

from loopwatch._runtime.patching.wrappers import Function, Hooks
from loopwatch._runtime.steering import Instead


def scoped(hooks: Hooks, covers_body: bool) -> Callable[[Function], Function]:
    """The operation is current while the manager is entered, and with `covers_body` until it is left."""

    def make(function: Function) -> Function:
        @functools.wraps(function)
        @asynccontextmanager
        async def wrapper(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            operation = hooks.begin(args, kwargs)
            if operation is None:
                async with function(*args, **kwargs) as value:
                    yield value
                return
            if steering := hooks.steering(operation):
                if isinstance(way := steering.before(operation, args, kwargs), Instead):
                    yield way.run()
                    return
                args, kwargs = way
            active = operation.active()
            idle: AbstractContextManager[None] = nullcontext()
            try:
                with active if covers_body else idle:
                    async with AsyncExitStack() as stack:
                        with idle if covers_body else active:
                            value = await stack.enter_async_context(function(*args, **kwargs))
                        yield value
            except BaseException as error:
                hooks.error(operation, error)
                raise
            else:
                hooks.finish(operation, value)
            finally:
                operation.end()

        return wrapper

    return make
