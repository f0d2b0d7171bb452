"""The app's part in what an open breaker does."""

from collections.abc import Callable
from typing import Any, TypeVar

from loopwatch._runtime.breakers import questions

F = TypeVar("F", bound=Callable[[dict[str, Any]], object] | None)


def on_ask(callback: F) -> F:
    """Sets the function that asks a person about a blocked tool with `on_open: ask`. None takes it away.

    It gets the question as a dictionary. True lets the call run, False blocks it, and text blocks it and is given to
    the model as its next step. For async tools it may be a coroutine function.
    """
    questions.callback = callback
    return callback
