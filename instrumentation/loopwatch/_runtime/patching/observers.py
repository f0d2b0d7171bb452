"""Looks at what a function inside an operation returns or raises. It begins no step of its own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime.patching.wrappers import Function, Wrapping
from loopwatch._runtime.steps.calls import Call
from loopwatch._runtime.steps.operation import current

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
