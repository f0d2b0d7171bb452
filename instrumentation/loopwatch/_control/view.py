"""The fleet's breakers, policies and lessons, as one agent process sees them."""

import atexit
import sys
import threading
import time
import weakref
from types import FrameType
from typing import Any, Final, NamedTuple

from msgspec.structs import replace
from opentelemetry import trace

from loopwatch._control.local_copy import FeedName, Open, Probe, Service
from loopwatch._control.subscriber import FleetSubscriber, service_of
from loopwatch._export.channel import ChannelFactory
from loopwatch._faults import guarded
from loopwatch_core.breakers.fleet.policy import BreakerId, as_part
from loopwatch_core.config import Settings
from loopwatch_core.config.endpoints import Endpoint

_LOOK_EVERY: Final = 0.05
_CALM_LOOKS: Final = 2


class Heard(NamedTuple):
    items: tuple[Any, ...] | None  # the protocol's messages, or None if none ever came. The same object until a change
    service: Service | None  # this process's own


class FleetView:
    """`resource` is the one that the run's spans carry, or None if the app has none."""

    def __init__(self, address: Endpoint, settings: Settings) -> None:
        self._made_for = address, settings
        self._rules = settings.rules
        self._obeys_forced_open = settings.obey_forced_open
        as_written = replace(settings, endpoint=settings.control_endpoint or settings.endpoint)  # for its scheme
        self._subscriber = FleetSubscriber(ChannelFactory.of(address, as_written), settings)
        self._latest: tuple[object, Service | None] = None, None
        _open_views.add(self)

    @classmethod
    def of(cls, address: Endpoint, settings: Settings) -> "FleetView":
        """The one that `subscribe_early` began, if the settings have not changed since."""
        early = _early.pop("view", None)
        if early is not None and early._made_for == (address, settings):
            return early
        if early is not None:
            early.close()
        return cls(address, settings)

    def subscribe(self, resource: object) -> None:
        """For the start of each run, so that the copy is there by its first call, also in a forked child."""
        self._subscriber.subscribe(self._service(resource))

    def check(self, tool: str, key: str = "", resource: object = None) -> Open | Probe | None:
        """None lets the call through. Ask once for each call, as a Probe uses up its lease."""
        subscriber = self._subscriber
        if self._obeys_forced_open or self._rules.for_tool(tool).block:
            subscriber.await_breakers(self._service(resource))
        if not subscriber.copy.entries or (service := self._service(resource) or subscriber.default) is None:
            return None
        breaker = BreakerId(*service, as_part(tool), as_part(key))
        answer = subscriber.copy.answer(breaker, bool(self._rules.for_tool(tool).block), time.monotonic())
        if isinstance(answer, Probe) or (answer is not None and breaker in subscriber.copy.leases):
            subscriber.wake.set()
        return answer

    def read(self, feed: FeedName, resource: object, wait: bool = True) -> Heard:
        """The first read in a process may wait on the network, for `FIRST_WAIT` at most."""
        service = self._service(resource)
        return Heard(self._subscriber.read(feed, service, wait), service or self._subscriber.default)

    @property
    def is_current(self) -> bool:
        return time.monotonic() < self._subscriber.copy.valid_until

    def close(self) -> None:
        _open_views.discard(self)
        self._subscriber.close()

    def _service(self, resource: object) -> Service | None:
        latest = self._latest
        if resource is not latest[0]:
            latest = self._latest = resource, None if resource is None else service_of(resource)
        return latest[1]


_open_views: weakref.WeakSet[FleetView] = weakref.WeakSet()
_early: dict[str, FleetView] = {}


def subscribe_early(address: Endpoint, settings: Settings) -> None:
    """Before the first run, whose first call may come sooner than gRPC loads. Only for an agent that would block."""
    rules = settings.rules
    would_block = settings.obey_forced_open or any(rule.block for rule in (rules.default, *rules.tools.values()))
    if would_block and not _open_views:
        view = _early["view"] = FleetView(address, settings)
        atexit.register(view.close)  # no run may ever adopt it
        threading.Thread(target=_subscribe_when_calm, args=(view,), name="loopwatch-early", daemon=True).start()


def stop_early_subscription() -> None:
    if (view := _early.pop("view", None)) is not None:
        view.close()


@guarded
def _subscribe_when_calm(view: FleetView) -> None:
    """Not while the app imports: Python breaks a deadlock between two importing threads by failing one of them."""
    calm = 0
    while _early.get("view") is view:
        calm = 0 if any(map(_is_importing, sys._current_frames().values())) else calm + 1
        if calm > _CALM_LOOKS:
            return view.subscribe(getattr(trace.get_tracer_provider(), "resource", None))
        time.sleep(_LOOK_EVERY)
    return None


def _is_importing(frame: FrameType | None) -> bool:
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib."):
        frame = frame.f_back
    return frame is not None
