"""One Watch call, from its start to its end. Only the subscriber's thread imports this."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Final

import grpc

from loopwatch import _faults
from loopwatch._control.local_copy import FEEDS, Entry, Feeds, LeaseRequest, LocalCopy, Subscription
from loopwatch._export.channel import ChannelFactory
from loopwatch._faults import log
from loopwatch_core.breakers.fleet.policy import BreakerId
from loopwatch_core.config.tool_rules import Rules
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import ControlStub, state_name

_FIRST_WORD_SECONDS: Final = 10.0
_ASK_SECONDS: Final = 1.0
_LONGEST_NAP: Final = 1.0


def watch_request(
    services: frozenset[tuple[str, str]],
    rules: Rules,
    obeys_forced_open: bool,
    subscriptions: Sequence[Subscription],
    project: str,
) -> pb.WatchRequest:
    feeds = {feed for feed, _ in subscriptions}
    return pb.WatchRequest(
        services=[pb.Service(name=name, environment=environment) for name, environment in services],
        blocks=bool(rules.default.block),
        except_tools=[tool for tool, rule in rules.tools.items() if bool(rule.block) != bool(rules.default.block)],
        obeys_forced_open=obeys_forced_open,
        wants_policies="policies" in feeds,
        wants_lessons="lessons" in feeds,
        project=project,
    )


class Connection:
    """A second thread reads the stream, so that this one can ask for leases and notice silence."""

    def __init__(
        self,
        channels: ChannelFactory,
        copy: LocalCopy,
        rules: Rules,
        wake: threading.Event,
        feeds: Feeds,
        subscriptions: Sequence[Subscription],
    ) -> None:
        self.was_answered = False
        self.error: grpc.RpcError | None = None
        self._channels = channels
        self._copy = copy
        self._rules = rules
        self._wake = wake
        self._feeds, self._subscriptions = feeds, subscriptions
        self._has_ended = False

    def run(self, request: pb.WatchRequest, should_go_on: Callable[[], bool]) -> None:
        began = time.monotonic()
        with self._channels.open() as channel:
            stub = ControlStub(channel)
            stream = stub.watch(request, metadata=self._channels.metadata)
            reader = threading.Thread(target=self._read, args=(stream,), name="loopwatch-watch", daemon=True)
            reader.start()
            try:
                while True:
                    self._wake.clear()
                    given_up_at = self._copy.valid_until if self.was_answered else began + _FIRST_WORD_SECONDS
                    if self._has_ended or not should_go_on() or time.monotonic() >= given_up_at:
                        return
                    self._wake.wait(self._tend_leases(stub))
            finally:
                stream.cancel()
                reader.join()

    def _read(self, stream: "grpc._CallIterator[pb.WatchResponse]") -> None:
        try:
            for message in stream:
                now = time.monotonic()
                changes = [_entry(update, now) for update in message.breakers]
                self._copy.update(changes, message.snapshot, now + message.valid_for)
                for feed in FEEDS:
                    if message.HasField(feed):
                        self._feeds.items[feed] = tuple(getattr(message, feed).items)
                self._feeds.stop_waiting(self._subscriptions)
                self.was_answered = True
                if changes:
                    self._wake.set()
        except grpc.RpcError as error:
            self.error = error
        except Exception as error:
            _faults.report("watching the fleet breakers", error)
        finally:
            self._has_ended = True
            self._wake.set()

    def _tend_leases(self, stub: ControlStub) -> float:
        """Makes one request at most, and returns how long it is until the next is due."""
        copy, now = self._copy, time.monotonic()
        if not self.was_answered:
            return _LONGEST_NAP
        if copy.used:
            self._ask(stub, *copy.used.pop(0), used=True)
            return 0.0
        copy.review_leases({breaker.tool for breaker in copy.entries if self._rules.for_tool(breaker.tool).block}, now)
        due = min(copy.leases.copy().items(), key=lambda item: item[1].ask_at, default=None)
        if due is None:
            return _LONGEST_NAP
        if due[1].ask_at > now:
            return min(due[1].ask_at - now, _LONGEST_NAP)
        self._renew(stub, *due, now)
        return 0.0

    def _renew(self, stub: ControlStub, breaker: BreakerId, wanted: LeaseRequest, now: float) -> None:
        wanted.asked_at, wanted.ask_at = now, math.inf
        reply = self._ask(stub, breaker, wanted.lease, used=False)
        wanted.granted = {wanted.lease: now + reply.use_within} if reply.use_within else {}
        if reply.ask_again_in:
            wanted.ask_at = min(wanted.ask_at, time.monotonic() + reply.ask_again_in)

    def _ask(self, stub: ControlStub, breaker: BreakerId, lease: str, used: bool) -> pb.ProbeResponse:
        pace = self._copy.pace(breaker, time.monotonic())
        request = pb.ProbeRequest(id=pb.BreakerId(**breaker._asdict()), lease=lease, pace=pace, used=used)
        try:
            return stub.probe(request, timeout=_ASK_SECONDS, metadata=self._channels.metadata)
        except grpc.RpcError as error:
            log.debug("loopwatch: no answer about a probe of %s: %s", breaker.tool, error.code().name)
            return pb.ProbeResponse(ask_again_in=_ASK_SECONDS)


def _entry(update: pb.BreakerUpdate, now: float) -> tuple[BreakerId, Entry]:
    breaker = BreakerId(update.id.service, update.id.environment, update.id.tool, update.id.key)
    return breaker, Entry(state_name(update.state), now + update.remaining if update.remaining else math.inf)
