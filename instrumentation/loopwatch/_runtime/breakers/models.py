"""Steers a model call: answers in the model's place, or pins open failures to its prompt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from loopwatch import _faults
from loopwatch._runtime.breakers import enforcement
from loopwatch._runtime.steering import CANNOT, Args, Instead, Kwargs, Proceed, Steering, call_hook
from loopwatch._runtime.steps.models import ModelCall


@dataclass(frozen=True)
class ModelSteering(Steering):
    """An adapter's hooks for answering in a model's place or adding to its prompt.

    For a function of any sort that calls a model.

    `answer(call, text, …)` gives what the function would if the model had said that: for a generator, its items.
    `pin(call, text, …)` gives new `(args, kwargs)` with the text in the instructions. The old ones stay as they are.

    Our text cannot stand for typed output, nor join a history that the provider keeps. There `answer` gives `CANNOT`,
    and `without_tools(call, …)` gives new `(args, kwargs)` that make the model itself answer.
    """

    answer: Callable[..., Any]
    pin: Callable[..., Any] | None = None
    without_tools: Callable[..., tuple[Args, Kwargs]] | None = None

    def before(self, operation: ModelCall, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        message = enforcement.final_answer(operation)
        if message and (answer := call_hook(self.answer, operation, message, args, kwargs)) is not CANNOT:
            if (ended := enforcement.answered(operation, message)) is not None:
                raise ended
            return Instead(lambda: answer)
        pinned = enforcement.pin_failures(operation, partial(self._pinned, operation, args, kwargs))
        args, kwargs = pinned or (args, kwargs)
        if message and self.without_tools is not None:
            args, kwargs = _faults.guarded(self.without_tools)(operation, *args, **kwargs) or (args, kwargs)
        return Proceed(args, kwargs)

    def _pinned(self, call: ModelCall, args: Args, kwargs: Kwargs, text: str) -> Proceed | None:
        changed: Any = call_hook(self.pin, call, text, args, kwargs) if self.pin is not None else CANNOT
        return None if changed is CANNOT else Proceed(*changed)
