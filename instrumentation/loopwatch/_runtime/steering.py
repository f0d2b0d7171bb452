"""Changes what a patched function does: runs something in its place, or replaces what it gives.

An adapter passes a `ToolSteering` or a `ModelSteering` to `Patches.trace`. Each of its hooks gets the operation, one
value, and then the patched function's own arguments. None is called unless the settings ask for some change. If one
fails, the call goes on as it would have without us.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple, NoReturn

from loopwatch import _faults

CANNOT: Final = object()  # what a hook returns where it has no way to do what is asked
Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Stop(NamedTuple):
    """An open breaker that a step has met."""

    level: Literal["run", "fleet"]
    why: str
    next_step: str
    is_enforced: bool
    ends_run: bool = False


class Instead(NamedTuple):
    """The function is not called, and the operation has ended. `run` gives what the function would have."""

    run: Callable[[], Any]
    run_async: Callable[[], Any] | None = None  # a coroutine function, where `run` will not do for one


class Proceed(NamedTuple):
    args: Args
    kwargs: Kwargs


@dataclass(frozen=True)
class Raise:
    """From a `substitute` hook, where a framework's envelope for a failure is an exception."""

    error: Exception

    def now(self) -> NoReturn:
        raise self.error


class Interrupt(Exception):
    """From an `ask` hook, where a framework pauses by returning `result`. Core knows the name as control flow."""

    def __init__(self, result: object) -> None:
        super().__init__()
        self.result = result


class Steering:
    def before(self, operation: Any, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        raise NotImplementedError

    async def before_async(self, operation: Any, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        return self.before(operation, args, kwargs)

    def after(self, operation: Any, result: Any, args: Args, kwargs: Kwargs) -> Any:
        return result


def call_hook(hook: Callable[..., Any], operation: object, value: object, args: Args, kwargs: Kwargs) -> Any:
    try:
        return hook(operation, value, *args, **kwargs)
    except Exception as error:
        _faults.report(getattr(hook, "__qualname__", "a hook"), error)
        return CANNOT
