"""Gives each run its way out. The app may set its TracerProvider at any time, so the choice follows it."""

import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from opentelemetry import trace

from loopwatch._export.backlog import EXIT_SECONDS, Backlog
from loopwatch._export.channel import Endpoint
from loopwatch._export.destination import Address, Destination, choose
from loopwatch._export.direct import DirectOutlet, ProcessorSender
from loopwatch._export.provider import ProviderOutlet
from loopwatch._export.span import Outlet
from loopwatch_core.attributes import SCOPE
from loopwatch_core.config import Settings


class Outlets:
    def __init__(self, endpoint: Address | None, settings: Settings) -> None:
        self._settings = settings
        self._endpoint = endpoint
        self._lock = threading.Lock()
        self._chosen: tuple[object, Outlet] | None = None
        self._direct: Backlog[Any] | None = None
        self.backlogs: list[Backlog[Any]] = []

    def destination(self) -> Destination:
        return choose(self._endpoint, _app_provider() is not None, os.environ)

    def for_new_run(self) -> Outlet:
        provider, chosen = _app_provider(), self._chosen
        if chosen is None or chosen[0] is not provider:
            with self._lock:
                if self._chosen is None or self._chosen[0] is not provider:
                    self._chosen = provider, self._open(provider)
                chosen = self._chosen
        if provider is None and self._direct is not None:
            # A provider that the app has not made the global one shows only in its spans.
            resource = getattr(trace.get_current_span(), "resource", None)
            return chosen[1] if resource is None else DirectOutlet(self._direct.add, resource)
        return chosen[1]

    def hurry(self) -> None:
        """Has what is waiting sent now, without waiting for that."""
        for backlog in self.backlogs:
            backlog.hurry()

    def flush(self) -> None:
        """For a process that may die without running `atexit`. If it does run that, both waits stay under 2 s."""
        self._wait_for_all(Backlog.flush, EXIT_SECONDS / 2)

    def close(self) -> None:
        self._wait_for_all(Backlog.close, EXIT_SECONDS)

    def _wait_for_all(self, wait: Callable[[Backlog[Any], float], None], seconds: float) -> None:
        for backlog in self.backlogs:
            backlog.hurry()
            backlog.wait_until_loaded()
        deadline = time.monotonic() + seconds
        for backlog in self.backlogs:
            wait(backlog, max(0.0, deadline - time.monotonic()))

    def _open(self, provider: trace.TracerProvider | None) -> Outlet:
        destination, resource = self.destination(), getattr(provider, "resource", None)
        if destination.address is not None:
            if self._direct is None:
                self._direct = Backlog(partial(ProcessorSender, Endpoint.of(destination.address, self._settings)))
                self.backlogs.append(self._direct)
            return DirectOutlet(self._direct.add, resource)
        if provider is not None:
            return ProviderOutlet(
                provider.get_tracer(SCOPE), is_the_apps=True, resource=getattr(provider, "resource", None)
            )
        if not destination.exporters:
            return ProviderOutlet(trace.NoOpTracer(), is_the_apps=False)
        from loopwatch._export import standard  # the SDK is slow to import

        backlogs = [Backlog(partial(standard.ExporterSender, name)) for name in destination.exporters]
        self.backlogs += backlogs
        return ProviderOutlet(standard.private_tracer(backlogs), is_the_apps=False)


def _app_provider() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if type(provider) is trace.ProxyTracerProvider else provider
