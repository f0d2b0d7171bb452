"""Shares the size of a scrape among services. No series is ever removed to make room for another."""

from typing import Final

OVERFLOW: Final = "__overflow__"

# In bytes of the scrape, since those decide how long it takes and how much memory the series hold.
GUARANTEED: Final = 16 << 10  # to each service, and as much again for its overflow
PER_SERVICE: Final = 2 << 20
SHARED: Final = 16 << 20  # half of it only for services that have lasted
LASTED: Final = 60.0  # seconds. A name with an id in it seldom comes again after that
_USUAL_LABEL_VALUES: Final = 200
_MAX_WAITING: Final = 10_000


class Quota:
    """It names `max_label_values` services at first sight, and as many more that have lasted."""

    def __init__(self, max_label_values: int, scale: float = 1.0) -> None:
        self._places = max_label_values
        self._scale = scale * max(1.0, max_label_values / _USUAL_LABEL_VALUES)
        self._since: dict[str, float] = {}  # the services that have a name, and when each was first seen
        self._waiting: dict[str, float] = {}
        self._used: dict[tuple[str, bool], int] = {}
        self._total = 0

    def admits(self, service: str, now: float) -> bool:
        if service in self._since:
            return True
        since = self._waiting.get(service, now)
        if len(self._since) < self._places * (2 if now - since >= LASTED else 1):
            self._since[service] = since
            return True
        if len(self._waiting) < _MAX_WAITING:
            self._waiting[service] = since
        return False

    def has_room(self, service: str, is_overflow: bool, size: int, now: float) -> bool:
        used = self._used.get((service, is_overflow), 0) + size
        shared = SHARED if now - self._since.get(service, now) >= LASTED else SHARED / 2
        return used <= GUARANTEED or (used <= PER_SERVICE * self._scale and self._total + size <= shared * self._scale)

    def charge(self, service: str, is_overflow: bool, size: int) -> None:
        """A negative size gives room back."""
        self._used[service, is_overflow] = self._used.get((service, is_overflow), 0) + size
        self._total += size

    def forget_unused(self) -> None:
        self._used = {account: size for account, size in self._used.items() if size}
        with_series = {service for service, _ in self._used}
        self._since = {service: since for service, since in self._since.items() if service in with_series}
        self._waiting = {}
