"""The Watch streams. Each has a thread, so an agent that stops reading holds up nobody else."""

import logging
import threading
import time
from collections.abc import Iterator
from typing import Final

import grpc

from loopwatch_core.fleet.names import BreakerId
from loopwatch_processor.breakers.board import Standing, StateCache, Subscriber
from loopwatch_processor.control import messages
from loopwatch_processor.control.feeds import Feed, Subscription
from loopwatch_processor.metrics import limits
from loopwatch_proto import control_pb2 as pb

log = logging.getLogger(__name__)

MOST_WATCHERS: Final = 2_000
HEARTBEAT: Final = 3.0
VALID_FOR: Final = 10.0
_MOST_SERVICES: Final = 16
_MOST_TOOLS: Final = 1_000
_FIRST_READ_SECONDS: Final = 2.0
_WARN_EVERY: Final = 60.0


class Streams:
    def __init__(
        self,
        board: StateCache,
        limit: int,
        policies: Feed[pb.Policy] | None = None,
        lessons: Feed[pb.Lesson] | None = None,
    ) -> None:
        self._board = board
        self._limit = limit
        self._lock = threading.Lock()
        self._open: dict[threading.Event, grpc.ServicerContext] = {}
        self._is_closed = False
        self._next_warning = 0.0
        self._policies, self._lessons = policies, lessons
        self._subscribers: set[threading.Event] = set()
        for feed in (policies, lessons):
            if feed is not None:
                feed.on_change(self._wake_subscribers)

    def serve(self, request: pb.WatchRequest, context: grpc.ServicerContext) -> Iterator[pb.WatchResponse]:
        if not 0 < len(request.services) <= _MOST_SERVICES or len(request.except_tools) > _MOST_TOOLS:
            wanted = f"Name 1 to {_MOST_SERVICES} services, and at most {_MOST_TOOLS} tools."
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, wanted)
        agent, wake = messages.agent_in(request), threading.Event()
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
            self._board.join(agent, wake)
            if subscribes:
                self._subscribers.add(wake)

    def _wake_subscribers(self) -> None:
        with self._lock:
            for wake in self._subscribers:
                wake.set()

    def _refuse(self, context: grpc.ServicerContext) -> None:
        limits.hit("watchers")
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _WARN_EVERY
            log.warning("%d agents watch this replica, so more get no fleet breakers; add a replica", self._limit)
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"it has its limit of {self._limit} watchers")

    def _release(self, wake: threading.Event) -> None:
        with self._lock:
            self._open.pop(wake, None)
            self._subscribers.discard(wake)
        self._board.leave(wake)
        wake.set()

    def _stream(self, agent: Subscriber, wake: threading.Event, request: pb.WatchRequest) -> Iterator[pb.WatchResponse]:
        policies = Subscription(self._policies if request.wants_policies else None, request)
        lessons = Subscription(self._lessons if request.wants_lessons else None, request)
        self._board.loaded.wait(_FIRST_READ_SECONDS)
        policies.await_first(_FIRST_READ_SECONDS)
        lessons.await_first(_FIRST_READ_SECONDS)
        told: dict[BreakerId, Standing] | None = None
        while True:
            wake.clear()
            if wake not in self._open:
                return
            standings = self._board.standings(agent.services)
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
    updates = [messages.of_standing(name, standing, now) for name, standing in changed.items()]
    return pb.WatchResponse(snapshot=told is None, valid_for=VALID_FOR, breakers=updates)
