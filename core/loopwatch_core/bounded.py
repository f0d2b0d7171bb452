"""A bounded memory of the latest conversations."""

from typing import Final, Generic, TypeVar

_PER_GENERATION: Final = 10_000

T = TypeVar("T")


class Conversations(Generic[T]):
    """Something about each of the latest conversations. Two generations stand in for an LRU list."""

    def __init__(self) -> None:
        self._newer: dict[tuple[str, ...], T] = {}
        self._older: dict[tuple[str, ...], T] = {}

    def get(self, key: tuple[str, ...]) -> T | None:
        return self._newer.get(key) or self._older.get(key)

    def put(self, key: tuple[str, ...], value: T) -> None:
        if len(self._newer) >= _PER_GENERATION:
            self._older, self._newer = self._newer, {}
        self._newer[key] = value
