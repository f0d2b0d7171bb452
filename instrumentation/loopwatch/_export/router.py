"""Gives each run its span writer. The app may set its TracerProvider at any time, so the choice follows it.

`_take_back` changes a `Context` that OpenTelemetry holds to be immutable: check it with each release of the SDK.
"""

import os
import threading
import time
from functools import partial
from typing import Any, Final

from opentelemetry import trace

from loopwatch._export import exits
from loopwatch._export.backlog import EXIT_SECONDS, Backlog
from loopwatch._export.channel import ChannelFactory
from loopwatch._export.destination import Destination, choose
from loopwatch._export.direct import DirectWriter, sender_for
from loopwatch._export.provider import AppQueue, ProviderWriter
from loopwatch._export.silence import Wait
from loopwatch._export.span import SpanWriter
from loopwatch._forks import without_forks
from loopwatch_core.attributes import SCOPE
from loopwatch_core.config import Settings
from loopwatch_core.config.endpoints import Endpoint

_RESPITE_SECONDS: Final = 1.0  # after a run has waited in vain, the next ones do not
_BATCH: Final = 2048
_BATCH_WITH_CONTENT: Final = 256  # a Collector takes requests of 4 MiB


class SpanRouter:
    def __init__(self, endpoint: Endpoint | None, settings: Settings, has_content: bool = True) -> None:
        self._settings = settings
        self._batch_size = _BATCH_WITH_CONTENT if has_content else _BATCH
        self._run_ends = exits.RunEnds()
        self._next_wait = 0.0
        self._apps: AppQueue | None = None
        self._endpoint = endpoint
        self._lock = threading.Lock()
        self._chosen: tuple[object, SpanWriter] | None = None
        self._direct: Backlog[Any] | None = None
        self.backlogs: list[Backlog[Any]] = []

    def destination(self) -> Destination:
        return choose(self._endpoint, _app_provider() is not None, os.environ)

    def for_new_run(self) -> SpanWriter:
        provider, chosen = _app_provider(), self._chosen
        if chosen is None or chosen[0] is not provider:
            with without_forks(), self._lock:
                if self._chosen is None or self._chosen[0] is not provider:
                    self._chosen = provider, self._open(provider)
                chosen = self._chosen
        if provider is None and self._direct is not None:
            # A provider that the app has not made the global one shows only in its spans.
            resource = getattr(trace.get_current_span(), "resource", None)
            return chosen[1] if resource is None else DirectWriter(self._direct.add, resource)
        return chosen[1]

    def hurry(self) -> None:
        """Has what is waiting sent now, without waiting for that."""
        for backlog in self.backlogs:
            backlog.hurry()

    def see_run_end(self) -> None:
        if self._apps is not None:
            self._apps.see_run_end()
        if self._run_ends.must_flush() and time.monotonic() >= self._next_wait and not self.flush():
            self._next_wait = time.monotonic() + _RESPITE_SECONDS

    def flush(self, seconds: float | None = None) -> bool:
        """Waits for the spans that have ended, and says whether all were taken."""
        deadline = None if seconds is None else time.monotonic() + seconds
        self.hurry()
        taken = [backlog.flush(_wait_until(deadline)) for backlog in self.backlogs]
        return (self._apps is None or self._apps.flush(_wait_until(deadline))) and all(taken)

    def close(self, is_hard_exit: bool = False) -> None:
        """A hard exit runs no exit handler, not even that of the app's provider."""
        self.hurry()
        for backlog in self.backlogs:
            backlog.close(_wait_until(None))
        if self._apps is not None:
            self._apps.close()
            if is_hard_exit:
                self._apps.flush(_wait_until(None))

    def _open(self, provider: trace.TracerProvider | None) -> SpanWriter:
        destination, resource = self.destination(), getattr(provider, "resource", None)
        if destination.address is not None:
            if self._direct is None:
                channels = ChannelFactory.of(destination.address, self._settings)
                self._direct = Backlog(partial(sender_for, channels), self._batch_size)
                self.backlogs.append(self._direct)
            return DirectWriter(self._direct.add, resource)
        if provider is not None:
            self._apps = AppQueue(provider)
            return ProviderWriter(
                provider.get_tracer(SCOPE), is_the_apps=True, resource=getattr(provider, "resource", None)
            )
        if not destination.exporters:
            return ProviderWriter(trace.NoOpTracer(), is_the_apps=False)
        from loopwatch._export import standard  # the SDK is slow to import

        backlogs = [Backlog(partial(standard.ExporterSender, name), self._batch_size) for name in destination.exporters]
        self.backlogs += backlogs
        return ProviderWriter(standard.private_tracer(backlogs), is_the_apps=False)


def _wait_until(deadline: float | None) -> Wait:
    return Wait(EXIT_SECONDS) if deadline is None else Wait(max(deadline - time.monotonic(), 0.0), is_exact=True)


def _app_provider() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if type(provider) is trace.ProxyTracerProvider else provider
