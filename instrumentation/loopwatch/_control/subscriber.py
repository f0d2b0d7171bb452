"""The thread that keeps the local copy current, and what it does about forks and the exit."""

import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Final

from loopwatch import _faults, _forks
from loopwatch._control import local_copy
from loopwatch._control.local_copy import FeedName, Feeds, LocalCopy, Service, Subscription
from loopwatch._export import silence
from loopwatch._export.channel import ChannelError, ChannelFactory
from loopwatch._faults import log
from loopwatch_core.bounded import WarningLimiter
from loopwatch_core.breakers.fleet.policy import as_part
from loopwatch_core.config import Settings
from loopwatch_core.vocabulary import UNKNOWN

if TYPE_CHECKING:
    import grpc

_MOST_SERVICES: Final = 16
_SHORTEST_PAUSE: Final = 0.25
_LONGEST_PAUSE: Final = 2.0
_REFUSED_PAUSE: Final = 30.0
_FORK_WAIT_SECONDS: Final = 1.5
_EXIT_SECONDS: Final = 0.1
_LOADING_SECONDS: Final = 10.0
_VERBOSITY: Final = "GRPC_VERBOSITY"
_REFUSALS: Final = frozenset({"RESOURCE_EXHAUSTED", "UNIMPLEMENTED"})
_NO_PROCESSOR: Final = "it is no loopwatch processor; set LOOPWATCH_CONTROL_ENDPOINT to one"


def service_of(resource: object) -> Service:
    """As the processor will read it from the spans."""
    attributes = getattr(resource, "attributes", {})

    def first(*keys: str) -> str:
        return next((as_part(str(attributes[key])) for key in keys if key in attributes), "") or UNKNOWN

    return first("service.name"), first("deployment.environment.name", "deployment.environment", "langfuse.environment")


class FleetSubscriber:
    def __init__(self, channels: ChannelFactory, settings: Settings) -> None:
        self.copy = LocalCopy(time.monotonic())
        self.default: Service | None = None  # of spans with no resource of the app's; known once the thread has loaded
        self._feeds = Feeds()
        self._wanted_feeds: set[FeedName] = set()
        self._project = settings.project or ""
        self._channels = channels
        self._rules = settings.rules
        self._obeys_forced_open = settings.obey_forced_open
        self._services: frozenset[Service | None] = frozenset()
        self._is_closed = False
        self._inherited_until: float | None = None  # the expiry of a parent's copy that was current at the fork
        self._warnings = WarningLimiter()
        self._has_own_address = bool(settings.control_endpoint)  # else the exporter tells of its faults
        self._idle_channels: list[grpc.Channel] = []  # see ProcessorSender
        self._start_afresh()
        _forks.tell_of_forks(self)

    def _start_afresh(self) -> None:
        self.wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._loaded = threading.Event()
        self._in_grpc = threading.Lock()
        self._forks: dict[int, bool] = {}  # by forking thread, whether it holds `_in_grpc`

    def subscribe(self, service: Service | None) -> None:
        """None stands for the default."""
        if service not in self._services and len(self._services) < _MOST_SERVICES:
            self._services |= {service}
            self.wake.set()
        if self._thread is None and not self._is_closed and self._starting.acquire(blocking=False):
            thread = threading.Thread(target=_faults.guarded(self._work), name="loopwatch-control", daemon=True)
            thread.start()
            self._thread = thread

    def read(self, feed: FeedName, service: Service | None, wait: bool) -> tuple[Any, ...] | None:
        """Only a process's first read waits, and briefly."""
        self.subscribe(service)
        if feed not in self._wanted_feeds:
            self._wanted_feeds.add(feed)
            self._services = frozenset([*self._services])  # a new object, so the stream begins again
            self.wake.set()
        if wait:
            self._await_first((feed, service), local_copy.FIRST_WAIT)
        return self._feeds.items.get(feed)

    def await_breakers(self, service: Service | None) -> None:
        """Only a process's first call waits, and briefly. A child's does if its parent's copy has expired since."""
        subscription: Subscription = "breakers", service
        if self._inherited_until == self.copy.valid_until and time.monotonic() >= self.copy.valid_until:
            self._inherited_until = None
            self._feeds.renew(subscription)
        if self._feeds.is_new(subscription) and not silence.is_silent(str(self._channels.address)):
            self.subscribe(service)
            self._await_first(subscription, local_copy.FIRST_WAIT_FOR_BREAKERS)

    def _await_first(self, subscription: Subscription, seconds: float) -> None:
        if self._feeds.is_new(subscription) and not self._is_closed:
            self._loaded.wait(_LOADING_SECONDS)  # for imports, which a busy machine may take long over
            self._feeds.await_first(subscription, seconds)

    def close(self) -> None:
        """The wait is for gRPC to be left, not for the network: it must not be in use as Python shuts down."""
        self._is_closed = True
        self.copy.entries = {}
        self.wake.set()
        if self._thread is not None:
            self._loaded.wait(_LOADING_SECONDS)
            self._thread.join(_EXIT_SECONDS)

    def _work(self) -> None:
        try:
            with _forks.without_forks(), self._in_grpc, _errors_only():
                self._load()
        finally:
            self._loaded.set()
        pause = _SHORTEST_PAUSE
        while not self._is_closed:
            while self._forks:
                time.sleep(0.005)
            services = self._services
            feeds = self._wanted_feeds.copy()
            subscriptions: list[Subscription] = [(feed, service) for feed in feeds for service in services]
            subscriptions += [("breakers", service) for service in services]
            with self._in_grpc:
                pause = self._connect(services, subscriptions, pause)
            if self._is_wanted(services):
                self._feeds.stop_waiting(subscriptions)
                jitter = 1 + os.urandom(1)[0] / 512  # or a restart is met by the whole fleet at once
                self._rest(pause * jitter, services)

    def _load(self) -> None:
        # First, as on the exporter's thread: two threads that import in different orders can deadlock.
        from loopwatch._export import otlp

        # isort: split
        import loopwatch._control.connection  # noqa: F401

        self.default = service_of(otlp.resource_of_environment())
        try:
            self._idle_channels = self._idle_channels or [self._channels.open()]
        except ChannelError as error:  # it comes up again at each try
            log.debug("loopwatch: cannot open a channel: %s", error)

    def _is_wanted(self, services: frozenset[Service | None]) -> bool:
        return services is self._services and not (self._is_closed or self._forks)

    def _rest(self, seconds: float, services: frozenset[Service | None]) -> None:
        until = time.monotonic() + seconds
        while not self._is_closed and services is self._services and (left := until - time.monotonic()) > 0:
            self.wake.wait(left)
            self.wake.clear()

    def _connect(
        self, services: frozenset[Service | None], subscriptions: Sequence[Subscription], pause: float
    ) -> float:
        """Returns the pause before the next try."""
        from loopwatch._control.connection import Connection, watch_request

        named = frozenset(filter(None, (service or self.default for service in services)))
        connection = Connection(self._channels, self.copy, self._rules, self.wake, self._feeds, subscriptions)
        request = watch_request(named, self._rules, self._obeys_forced_open, subscriptions, self._project)
        try:
            self._idle_channels = self._idle_channels or [self._channels.open()]
            connection.run(request, lambda: self._is_wanted(services))
        except ChannelError as error:
            self._tell(error.cause, str(error), self._has_own_address)
            return _REFUSED_PAUSE
        except RuntimeError as error:  # no thread can start while Python exits
            log.debug("loopwatch: cannot watch the fleet breakers: %s", error)
            return _LONGEST_PAUSE
        return self._pause_after(connection.error, connection.was_answered, pause)

    def _pause_after(self, error: "grpc.RpcError | None", was_answered: bool, pause: float) -> float:
        if error is not None and (code := error.code().name) in _REFUSALS:
            # Spans may be getting through all the same, so nobody else would tell.
            cause = _NO_PROCESSOR if code == "UNIMPLEMENTED" else error.details() or code
            self._tell(code, cause, self._has_own_address or self._is_relied_on)
            return _REFUSED_PAUSE
        if was_answered:
            return _SHORTEST_PAUSE
        longer = min(2 * pause, _LONGEST_PAUSE)
        if error is None:
            return longer
        failure = self._channels.explain(error)
        has_lasted = pause >= _LONGEST_PAUSE or failure.cause != "silent"  # a replica that restarts is no news
        self._tell(failure.cause, str(failure), self._has_own_address and has_lasted)
        return max(failure.hold_off, longer)

    @property
    def _is_relied_on(self) -> bool:
        rules = self._rules.default, *self._rules.tools.values()
        return bool(self._obeys_forced_open or self._wanted_feeds or any(rule.block for rule in rules))

    def _tell(self, cause: str, why: str, warns: bool) -> None:
        """A warning comes once for each cause."""
        is_news = warns and not self._is_closed and self._warnings.allows(cause)
        message = "loopwatch: no fleet breakers, policies or lessons from %s: %s"
        (log.warning if is_news else log.debug)(message, self._channels.address, why)

    def before_fork(self) -> None:
        """A child must not inherit an open channel."""
        self._forks[threading.get_ident()] = False
        self.wake.set()
        self._forks[threading.get_ident()] = self._in_grpc.acquire(timeout=_FORK_WAIT_SECONDS)

    def after_fork_in_parent(self) -> None:
        if self._forks.pop(threading.get_ident(), False):
            self._in_grpc.release()

    def after_fork_in_child(self) -> None:
        """The child goes by its parent's copy until its own first run has it subscribe."""
        now = time.monotonic()
        self._inherited_until = self.copy.valid_until if now < self.copy.valid_until else None
        self.copy.start_afresh(now)
        self._start_afresh()


@contextmanager
def _errors_only() -> Iterator[None]:
    """While a stream is open, gRPC prints a notice at each fork that Python's hooks miss, as `subprocess` may make.

    It reads its verbosity once, as it starts. An app that uses gRPC itself, or has set that, is left as it is.
    """
    is_ours = "grpc" not in sys.modules and _VERBOSITY not in os.environ
    if is_ours:
        os.putenv(_VERBOSITY, "ERROR")
    try:
        yield
    finally:
        if is_ours and _VERBOSITY not in os.environ:
            os.unsetenv(_VERBOSITY)
