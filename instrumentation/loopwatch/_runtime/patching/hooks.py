"""What an adapter gives a wrapper to call."""

from collections.abc import Callable
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime.breakers.steering import Steering
from loopwatch._runtime.steps.operation import Operation

Function = Callable[..., Any]
Wrapping = Callable[[Function], Function]
Hook = Callable[[Any, Any], None]


class Hooks:
    """An adapter's functions, made safe. See `Patches.trace`."""

    __slots__ = ("begin", "each", "error", "finish", "steer")

    def __init__(
        self,
        begin: Callable[..., Operation | None],
        finish: Hook | None = None,
        each: Hook | None = None,
        error: Hook | None = None,
        steer: Steering | None = None,
    ) -> None:
        self.steer = steer
        self.begin = guarded(begin)
        self.finish: Hook = guarded(finish) if finish else lambda operation, value: operation.returned(value)
        self.each: Hook = guarded(each) if each else lambda operation, item: None
        self.error: Hook = guarded(error) if error else lambda operation, raised: operation.raised(raised)

    def steering(self, operation: Operation | None) -> Steering | None:
        if not isinstance(operation, Operation) or not (session := operation.run.session).steers:
            return None
        return self.steer or (session.drill.steering_for(operation) if session.drill is not None else None)
