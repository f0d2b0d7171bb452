"""What was last heard from the processor, and this process's leases. Times are monotonic.

The app's threads read it while the subscriber's write it. Each change is one assignment or one pop, so there is no
lock for a call to wait on, or for a fork to inherit. Breakers expire; policies and lessons never do, as the last word
beats none.
"""

import math
import os
import time
from collections.abc import Iterable
from typing import Any, Final, Literal, NamedTuple

from loopwatch_core.breakers.fleet.policy import BreakerId

_REMEMBERED_CALLS: Final = 1024
_MOST_LEASES: Final = 32
_ASK_AT_MOST_EVERY: Final = 0.5
_LONGEST_HEAD_START: Final = 1.0


class Open(NamedTuple):
    forced: bool
    closes_in: float  # seconds, at the earliest; 0 while other agents probe the tool


class Probe(NamedTuple):
    lease: str


class Entry(NamedTuple):
    state: str
    until: float


class LeaseRequest:
    """This process's request for a lease to probe one breaker."""

    __slots__ = ("ask_at", "asked_at", "granted", "lease")

    def __init__(self, ask_at: float) -> None:
        self.ask_at = ask_at
        self.asked_at = -math.inf
        self.lease = os.urandom(8).hex()  # the app's `random` may be seeded, and must not be moved on
        self.granted: dict[str, float] = {}  # the lease, and until when it may be used


class LocalCopy:
    def __init__(self, now: float) -> None:
        self.entries: dict[BreakerId, Entry] = {}
        self.valid_until = -math.inf
        self.start_afresh(now)

    def start_afresh(self, now: float) -> None:
        """Leases are one process's own."""
        self.leases: dict[BreakerId, LeaseRequest] = {}
        self.used: list[tuple[BreakerId, str]] = []  # leases of whose use the processor has yet to hear
        self._born = now
        self._calls: dict[BreakerId, tuple[float, float]] = {}  # the last, and the time between it and the one before

    def update(self, changes: Iterable[tuple[BreakerId, Entry]], is_snapshot: bool, valid_until: float) -> None:
        entries = ({} if is_snapshot else self.entries) | dict(changes)
        self.entries = {breaker: entry for breaker, entry in entries.items() if entry.state != "closed"}
        self.valid_until = valid_until

    def answer(self, breaker: BreakerId, blocks: bool, now: float) -> Open | Probe | None:
        entry = self._ruling(breaker, now)
        if entry is None or entry.state not in ("open", "half_open", "forced_open"):
            return None
        if entry.state == "forced_open":
            return Open(True, entry.until - now)
        if blocks:
            self._note_call(breaker, now)
        if entry.state == "open":
            return Open(False, max(entry.until - now, 0.0))
        # A call that nothing blocks is a probe as it is.
        return self._probe(breaker, now) if blocks else None

    def pace(self, breaker: BreakerId, now: float) -> float:
        last, gap = self._calls.get(breaker, (self._born, 0.0))
        return max(gap, now - last)

    def review_leases(self, blocked_tools: set[str], now: float) -> None:
        """Asks before the next call comes, or that one would be blocked. The busiest agents ask first."""
        half_open = {breaker for breaker, entry in self.entries.items() if entry.state == "half_open"}
        for breaker in self.leases.copy().keys() - half_open:
            self.leases.pop(breaker, None)
        for breaker in half_open:
            is_of_interest = breaker.tool in blocked_tools and (not breaker.key or breaker in self._calls)
            if is_of_interest and breaker not in self.leases and len(self.leases) < _MOST_LEASES:
                self.leases.setdefault(
                    breaker, LeaseRequest(now + min(self.pace(breaker, now) / 100, _LONGEST_HEAD_START))
                )

    def _ruling(self, breaker: BreakerId, now: float) -> Entry | None:
        if now >= self.valid_until:
            return None
        entries = self.entries
        own, whole = entries.get(breaker), entries.get(breaker.whole_tool)
        for entry in (own, whole):
            if entry is not None and entry.state in ("forced_open", "disabled") and now < entry.until:
                return entry
        return own if own is not None and own.state in ("open", "half_open") else None

    def _note_call(self, breaker: BreakerId, now: float) -> None:
        if len(self._calls) >= _REMEMBERED_CALLS and breaker not in self._calls:
            self._calls = {}
        self._calls[breaker] = now, now - self._calls.get(breaker, (self._born,))[0]

    def _probe(self, breaker: BreakerId, now: float) -> Open | Probe:
        wanted = self.leases.get(breaker) or self.leases.setdefault(breaker, LeaseRequest(now))
        lease = wanted.lease
        # Of several threads, one gets it. It is replaced, so that a renewal under way cannot grant it again.
        if wanted.granted.pop(lease, -math.inf) > now and self.leases.pop(breaker, None) is wanted:
            self.used.append((breaker, lease))
            return Probe(lease)
        wanted.ask_at = min(wanted.ask_at, wanted.asked_at + _ASK_AT_MOST_EVERY)
        return Open(False, 0.0)


FeedName = Literal["policies", "lessons"]
Service = tuple[str, str]  # its name and environment
Subscription = tuple[FeedName | Literal["breakers"], Service | None]  # None stands for the default service

FEEDS: Final[tuple[FeedName, ...]] = "policies", "lessons"
FIRST_WAIT: Final = 2.0
FIRST_WAIT_FOR_BREAKERS: Final = 1.0
_LOOK_EVERY: Final = 0.005


class Feeds:
    """As in LocalCopy, each change is one assignment, so there is no lock."""

    def __init__(self) -> None:
        self.items: dict[FeedName, tuple[Any, ...]] = {}  # the protocol's messages
        self._waits: dict[Subscription, float] = {}  # until when a reader may wait for the first word

    def stop_waiting(self, subscriptions: Iterable[Subscription]) -> None:
        """The processor has answered, or cannot be reached."""
        self._waits.update(dict.fromkeys(subscriptions, 0.0))

    def is_new(self, subscription: Subscription) -> bool:
        return self._waits.get(subscription) != 0.0

    def renew(self, subscription: Subscription) -> None:
        self._waits.pop(subscription, None)

    def await_first(self, subscription: Subscription, seconds: float) -> None:
        """All readers share one deadline, so a silent processor costs a process that much and no more."""
        self._waits.setdefault(subscription, time.monotonic() + seconds)
        while time.monotonic() < self._waits[subscription]:
            time.sleep(_LOOK_EVERY)
        self.stop_waiting([subscription])
