"""Reading a framework's objects without importing it."""

import sys
from collections.abc import Mapping
from typing import Any

from loopwatch._runtime import Call, current


def loaded(module: str) -> Any:
    """A module that the framework has imported."""
    return sys.modules[module]


def is_a(value: Any, *class_names: str) -> bool:
    return any(base.__name__ in class_names for base in type(value).__mro__)


def field(value: Any, *path: str) -> Any:
    """Of a dictionary or an object, as frameworks take either. None where there is none."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def see_handled_error(_result: Any, error: BaseException, *_: Any, **__: Any) -> None:
    """For `Patches.after`, on a function with which a framework makes a message of the current call's error."""
    if isinstance(call := current(), Call):
        call.raised(error)
