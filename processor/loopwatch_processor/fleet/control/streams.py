"""The Watch streams. Each has a thread, so an agent that stops reading holds up nobody else."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Final, Generic, TypeVar

import grpc

from loopwatch_core.bounded import WarningLimiter
from loopwatch_core.breakers.fleet.policy import BreakerId, as_part
from loopwatch_processor.common import limits
from loopwatch_processor.fleet.breakers.operations import Status
from loopwatch_processor.fleet.breakers.state_cache import Standing, StateCache, Subscriber
from loopwatch_processor.fleet.breakers.store import BreakerChange
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import state_number

log = logging.getLogger(__name__)


def agent_in(request: pb.WatchRequest) -> Subscriber:
    services = sorted({(as_part(service.name), as_part(service.environment)) for service in request.services})
    except_tools = sorted(set(map(as_part, request.except_tools)))
    return Subscriber(tuple(services), request.blocks, tuple(except_tools), request.obeys_forced_open)


def of_standing(name: BreakerId, standing: Standing, now: float) -> pb.BreakerUpdate:
    state, until = standing
    remaining = max(until - now, 1e-3) if until else 0.0  # 0 would mean no end
    return pb.BreakerUpdate(id=_of_name(name), state=state_number(state), remaining=remaining)


def of_status(status: Status) -> pb.Breaker:
    fields = status._asdict()
    fields["state"] = state_number(status.state)
    return pb.Breaker(id=_of_name(fields.pop("breaker")), **fields)


def of_change(change: BreakerChange) -> pb.Change:
    return pb.Change(
        id=_of_name(change.breaker),
        time=change.at,
        previous=state_number(change.previous),
        state=state_number(change.state),
        who=change.who,
        why=change.why,
        trace_id=change.trace_id,
    )


def _of_name(name: BreakerId) -> pb.BreakerId:
    return pb.BreakerId(**name._asdict())


Item = TypeVar("Item")


class Feed(Generic[Item]):
    """A job publishes what the store holds, and each stream takes its watcher's part."""

    def __init__(self, is_for: Callable[[Item, pb.WatchRequest], bool]) -> None:
        self.loaded = threading.Event()
        self.items: tuple[Item, ...] | None = None  # None until the store has been read. Replaced only by a change
        self._is_for = is_for
        self._listeners: list[Callable[[], None]] = []

    def on_change(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def publish(self, items: Iterable[Item]) -> None:
        """All of them, for every service, in a steady order."""
        if (latest := tuple(items)) != self.items:
            self.items = latest
            self.loaded.set()
            for listener in self._listeners:
                listener()

    def part_for(self, request: pb.WatchRequest) -> list[Item]:
        return [item for item in self.items or () if self._is_for(item, request)]


class Subscription(Generic[Item]):
    """One stream's place in a feed."""

    def __init__(self, feed: Feed[Item] | None, request: pb.WatchRequest) -> None:
        self._feed, self._request = feed, request
        self._seen: tuple[Item, ...] | None = None
        self._told: list[Item] | None = None

    def await_first(self, seconds: float) -> None:
        if self._feed is not None:
            self._feed.loaded.wait(seconds)

    def news(self) -> list[Item] | None:
        """None if the watcher knows it all, or if we know nothing: an empty list would wipe its copy."""
        if self._feed is None or (items := self._feed.items) is self._seen:
            return None
        part, told = self._feed.part_for(self._request), self._told
        self._seen, self._told = items, part
        return part if part != told else None


MOST_WATCHERS: Final = 2_000
HEARTBEAT: Final = 3.0
VALID_FOR: Final = 10.0
_MOST_SERVICES: Final = 16
_MOST_TOOLS: Final = 1_000
_FIRST_READ_SECONDS: Final = 2.0


class Streams:
    def __init__(
        self,
        cache: StateCache,
        limit: int,
        policies: Feed[pb.Policy] | None = None,
        lessons: Feed[pb.Lesson] | None = None,
    ) -> None:
        self._cache = cache
        self._limit = limit
        self._lock = threading.Lock()
        self._open: dict[threading.Event, grpc.ServicerContext] = {}
        self._is_closed = False
        self._warnings = WarningLimiter(60)
        self._policies, self._lessons = policies, lessons
        self._subscribers: set[threading.Event] = set()
        for feed in (policies, lessons):
            if feed is not None:
                feed.on_change(self._wake_subscribers)

    def serve(self, request: pb.WatchRequest, context: grpc.ServicerContext) -> Iterator[pb.WatchResponse]:
        if not 0 < len(request.services) <= _MOST_SERVICES or len(request.except_tools) > _MOST_TOOLS:
            wanted = f"Name 1 to {_MOST_SERVICES} services, and at most {_MOST_TOOLS} tools."
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, wanted)
        agent, wake = agent_in(request), threading.Event()
        self._admit(agent, wake, context, request.wants_policies or request.wants_lessons)
        if context.add_callback(lambda: self._release(wake)):
            yield from self._stream(agent, wake, request)
        else:
            self._release(wake)

    def close(self) -> None:
        """Ends every stream. The agents keep their copies until they expire, which spans a quick restart."""
        with self._lock:
            self._is_closed = True
            streams = list(self._open.items())
        for wake, context in streams:
            self._release(wake)
            context.cancel()

    def _admit(self, agent: Subscriber, wake: threading.Event, context: grpc.ServicerContext, subscribes: bool) -> None:
        with self._lock:
            if self._is_closed:
                context.abort(grpc.StatusCode.UNAVAILABLE, "The processor is stopping.")
            if len(self._open) >= self._limit:
                self._refuse(context)
            self._open[wake] = context
            self._cache.join(agent, wake)
            if subscribes:
                self._subscribers.add(wake)

    def _wake_subscribers(self) -> None:
        with self._lock:
            for wake in self._subscribers:
                wake.set()

    def _refuse(self, context: grpc.ServicerContext) -> None:
        limits.hit("watchers")
        if self._warnings.allows(now=time.monotonic()):
            log.warning("%d agents watch this replica, so more get no fleet breakers; add a replica", self._limit)
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"it has its limit of {self._limit} watchers")

    def _release(self, wake: threading.Event) -> None:
        with self._lock:
            self._open.pop(wake, None)
            self._subscribers.discard(wake)
        self._cache.leave(wake)
        wake.set()

    def _stream(self, agent: Subscriber, wake: threading.Event, request: pb.WatchRequest) -> Iterator[pb.WatchResponse]:
        policies = Subscription(self._policies if request.wants_policies else None, request)
        lessons = Subscription(self._lessons if request.wants_lessons else None, request)
        self._cache.loaded.wait(_FIRST_READ_SECONDS)
        policies.await_first(_FIRST_READ_SECONDS)
        lessons.await_first(_FIRST_READ_SECONDS)
        told: dict[BreakerId, Standing] | None = None
        while True:
            wake.clear()
            if wake not in self._open:
                return
            standings = self._cache.standings(agent.services)
            response = _difference(told, standings)
            if (new_policies := policies.news()) is not None:
                response.policies.CopyFrom(pb.Policies(items=new_policies))
            if (new_lessons := lessons.news()) is not None:
                response.lessons.CopyFrom(pb.Lessons(items=new_lessons))
            yield response
            told = standings
            wake.wait(HEARTBEAT)


def _difference(told: dict[BreakerId, Standing] | None, current: dict[BreakerId, Standing]) -> pb.WatchResponse:
    before, now = told or {}, time.time()
    closed: dict[BreakerId, Standing] = dict.fromkeys(before.keys() - current.keys(), ("closed", 0.0))
    changed = closed | {name: standing for name, standing in current.items() if before.get(name) != standing}
    updates = [of_standing(name, standing, now) for name, standing in changed.items()]
    return pb.WatchResponse(snapshot=told is None, valid_for=VALID_FOR, breakers=updates)
