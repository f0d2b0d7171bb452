"""Makes the body of the app's own function fail.

A fault that is put in at a framework's hook skips what a drill is there to try: the function's decorators, the app's
middleware and the framework's own error handling. All of those hold the function itself, so it is its code that is
swapped, until the drill ends.
"""

import inspect
import threading
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, Final

from loopwatch._runtime.signatures import signature_of

# Gives what is to run in the body's place, or None to run the body.
StandIn = Callable[[FunctionType], Callable[[], Any] | None]

_HOOK: Final = "the hook"
# A function takes only code with as many free variables as its own.
_DETOUR: Final = """
def outer({free}):
    {prefix}def {name}(*args, **kwargs):
        hook = {hook!r}
        if not hook:
            return [{free}]
        return {wait}hook(args, kwargs)
"""


def body_of(function: Any) -> FunctionType | None:
    """Below its decorators. None for a generator, and for what is not written in Python."""
    body = inspect.unwrap(getattr(function, "__func__", function)) if function is not None else None
    body = getattr(body, "__func__", body)
    is_lazy = inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body)
    return body if isinstance(body, FunctionType) and not is_lazy else None


class Bodies:
    def __init__(self, stand_in: StandIn) -> None:
        self._stand_in = stand_in
        self._lock = threading.Lock()
        self._swapped: dict[FunctionType, tuple[CodeType, bool]] = {}  # and whether it had a `__signature__`

    def divert(self, body: FunctionType) -> None:
        with self._lock:
            if body not in self._swapped:
                detour = _detour(body, self._hook_for(body))
                self._swapped[body] = body.__code__, "__signature__" in vars(body)
                vars(body).setdefault("__signature__", signature_of(body))  # frameworks read it at each call
                body.__code__ = detour

    def restore(self) -> None:
        with self._lock:
            while self._swapped:
                body, (code, had_signature) = self._swapped.popitem()
                body.__code__ = code
                if not had_signature:
                    del vars(body)["__signature__"]

    def _hook_for(self, body: FunctionType) -> Callable[..., Any]:
        original = FunctionType(body.__code__, body.__globals__, body.__name__, body.__defaults__, body.__closure__)
        original.__kwdefaults__ = body.__kwdefaults__

        def hook(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            instead = self._stand_in(body)
            return instead() if instead else original(*args, **kwargs)

        async def async_hook(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            instead = self._stand_in(body)
            return instead() if instead else await original(*args, **kwargs)

        return async_hook if inspect.iscoroutinefunction(body) else hook


def _detour(body: FunctionType, hook: Callable[..., Any]) -> CodeType:
    free = ", ".join(f"free_{number}" for number in range(len(body.__code__.co_freevars)))
    prefix, wait = ("async ", "await ") if inspect.iscoroutinefunction(hook) else ("", "")
    source = _DETOUR.format(free=free, prefix=prefix, name="drilled", hook=_HOOK, wait=wait)
    code = _code_in(_code_in(compile(source, "<loopwatch drill>", "exec")))
    return code.replace(co_consts=tuple(hook if each == _HOOK else each for each in code.co_consts))


def _code_in(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))
