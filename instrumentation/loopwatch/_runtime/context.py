"""Which operation the code that is running belongs to."""

from __future__ import annotations

import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from opentelemetry import context as otel_context

from loopwatch._faults import log

if TYPE_CHECKING:
    from loopwatch._runtime.steps.operation import Operation

# Ours alone: the app's OpenTelemetry context must not hold spans that its backend never gets.
variable: ContextVar[Operation | None] = ContextVar("loopwatch.operation")
thread_starters: WeakKeyDictionary[threading.Thread, Operation] = WeakKeyDictionary()


def current() -> Operation | None:
    operation = variable.get(False)
    if not isinstance(operation, bool):  # set, if only to None
        return operation
    # A thread may outlive the operation that started it, and then works for others.
    starter = thread_starters.get(threading.current_thread()) if thread_starters else None
    return starter if starter is not None and not starter.ended else None


class Activation:
    """Makes an operation the current one for a stretch of code. A generator enters it anew for each item."""

    __slots__ = ("_context", "_context_token", "_operation", "_token")

    def __init__(self, operation: Operation) -> None:
        self._operation: Operation | None = operation
        self._context = operation.run.outlet.context_with(operation.span)

    def __enter__(self) -> None:
        self._token = variable.set(self._operation)
        if self._context is not None:
            self._context_token = otel_context.attach(self._context)

    def __exit__(self, *_error: object) -> None:
        # What a generator's own code has made current must be so again when it resumes.
        self._operation = variable.get(None)
        try:
            variable.reset(self._token)
        except ValueError:
            log.debug("loopwatch: an abandoned coroutine was closed outside its own context")
            return
        if self._context is not None:
            self._context = otel_context.get_current()
            otel_context.detach(self._context_token)
