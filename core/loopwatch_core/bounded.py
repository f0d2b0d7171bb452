"""Bounds on what would otherwise grow for ever: remembered entries, repeated warnings, and retries."""

import math
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Final, Generic, TypeVar

_PER_GENERATION: Final = 10_000
_MAX_TOPICS: Final = 1000

K = TypeVar("K")
T = TypeVar("T")


def put_bounded(entries: dict[K, T], key: K, value: T, most: int) -> None:
    """Sets an entry of a dict that holds at most `most`. The entries that were added first make room."""
    if len(entries) >= most and key not in entries:
        # To find its first key, a dict passes over all that were deleted, so a large one drops several at a time.
        for oldest in list(islice(entries, most // 512 + 1)):
            del entries[oldest]
    entries[key] = value


class Conversations(Generic[T]):
    """A value for each of the latest conversations. Two generations stand in for an LRU list."""

    def __init__(self) -> None:
        self._newer: dict[tuple[str, ...], T] = {}
        self._older: dict[tuple[str, ...], T] = {}

    def get(self, key: tuple[str, ...]) -> T | None:
        return self._newer.get(key) or self._older.get(key)

    def put(self, key: tuple[str, ...], value: T) -> None:
        if len(self._newer) >= _PER_GENERATION:
            self._older, self._newer = self._newer, {}
        self._newer[key] = value


class WarningLimiter:
    """Allows one warning on each topic in every `interval` seconds, or, by default, only one ever.

    It needs no lock: at worst, two threads that ask at the same moment both warn. Topics may come from input, so past a
    thousand of them, all new ones count as one.
    """

    def __init__(self, interval: float = math.inf) -> None:
        self._interval = interval
        self._warned_at: dict[Hashable, float] = {}

    def __bool__(self) -> bool:
        """Whether it has allowed any warning."""
        return bool(self._warned_at)

    def allows(self, topic: Hashable = None, *, now: float = 0.0) -> bool:
        """Whether to warn now. `now` matters only with an interval."""
        if len(self._warned_at) >= _MAX_TOPICS and topic not in self._warned_at:
            topic = ...
        last = self._warned_at.get(topic)
        if last is not None and abs(now - last) < self._interval:  # a clock may be set back
            return False
        self._warned_at[topic] = now
        return True

    def reset(self, topic: Hashable = None) -> bool:
        """Allows the topic's next warning at once. Returns whether there had been one."""
        return self._warned_at.pop(topic, None) is not None


def backoff(first: float, longest: float) -> Iterator[float]:
    """The pauses between retries, without end: each is twice the one before, up to `longest`."""
    while True:
        yield first
        first = min(2 * first, longest)
