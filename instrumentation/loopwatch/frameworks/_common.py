"""Reading a framework's objects without importing it."""

import sys
from typing import Any

from loopwatch._runtime import Agent, Call, current
from loopwatch_core.formats.fields import field as field


def loaded(module: str) -> Any:
    """A module that the framework has imported."""
    return sys.modules[module]


def is_a(value: Any, *class_names: str) -> bool:
    return any(base.__name__ in class_names for base in type(value).__mro__)


def see_handled_error(_result: Any, error: BaseException, *_: Any, **__: Any) -> None:
    """For `Patches.after`, on a function with which a framework makes a message of the current call's error."""
    if isinstance(call := current(), Call):
        call.raised(error)


def see_step_limit(*_: Any, **__: Any) -> None:
    """For `Patches.after`, on a function with which a framework forces an answer once the steps are used up."""
    if isinstance(agent := current(), Agent):
        agent.hit_step_limit()
