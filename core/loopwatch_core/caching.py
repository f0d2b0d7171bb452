"""A `cached_property` for code that runs in the app."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class cached_property(Generic[T]):
    """Before Python 3.12 the standard one has a lock, on which a child hangs if it was forked while that was held."""

    def __init__(self, compute: Callable[..., T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
