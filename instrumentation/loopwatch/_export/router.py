"""Gives each run its span writer. The app may set its TracerProvider at any time, so the choice follows it.

`_take_back` changes a `Context` that OpenTelemetry holds to be immutable: check it with each release of the SDK.
"""

import os
import threading
from functools import partial
from typing import Any, Final

from opentelemetry import trace
from opentelemetry.context import Context, get_current

from loopwatch._export import exits, silence
from loopwatch._export.backlog import EXIT_SECONDS, Backlog
from loopwatch._export.channel import ChannelFactory
from loopwatch._export.destination import Destination, choose
from loopwatch._export.direct import DirectWriter, ProcessorSender
from loopwatch._export.span import Span, SpanWriter, hide_usage, new_id
from loopwatch._forks import without_forks
from loopwatch_core.attributes import SCOPE
from loopwatch_core.config import Settings
from loopwatch_core.config.endpoints import Endpoint

_APP: Final = "the app's provider"
_BATCH: Final = 2048
_BATCH_WITH_CONTENT: Final = 256  # a Collector takes requests of 4 MiB


class ProviderWriter:
    def __init__(self, tracer: trace.Tracer, is_the_apps: bool, resource: object = None) -> None:
        self.resource = resource
        self._tracer = tracer
        self._is_the_apps = is_the_apps

    def start(self, span: Span, parent: Span | None) -> None:
        context = get_current()
        if parent is None:
            span.around = trace.get_current_span(context)
        elif context is not parent.lent or parent.end:  # else it holds the parent already, as it mostly does
            context = trace.set_span_in_context(parent.live, context)
        kind = trace.SpanKind.CLIENT if span.is_client else trace.SpanKind.INTERNAL
        span.live = self._tracer.start_span(span.name, context, kind, span.attributes, start_time=span.start)
        span.attributes = {}  # the SDK checks each attribute every time it is set
        # The rules need distinct ids even where nothing is recorded, and a tracer that is off gives none.
        recorded = span.live.is_recording()
        span.span_id = span.live.get_span_context().span_id.to_bytes(8, "big") if recorded else new_id(8)

    def end(self, span: Span) -> None:
        live = span.live
        if live.is_recording():
            if span.is_client and self._is_the_apps:
                hide_usage(span)
            live.set_attributes(span.attributes)
            for event in span.events:
                live.add_event(event.name, event.attributes, event.time)
            if span.error is not None:
                live.set_status(trace.Status(trace.StatusCode.ERROR, span.error or None))
        live.end(span.end)
        if span.around is not None and span.lent is not None:
            _take_back(span.lent, span.around)

    def add(self, span: Span, root: Span) -> None:
        if not root.live.is_recording():
            return
        context = trace.set_span_in_context(trace.NonRecordingSpan(_in_trace_of(root, span.parent_id)))
        links = [trace.Link(_in_trace_of(root, span.link_id))] if span.link_id else []
        span.live = self._tracer.start_span(
            span.name, context, attributes=span.attributes, links=links, start_time=span.start
        )
        span.attributes = {}
        self.end(span)

    def context_with(self, span: Span) -> Context | None:
        span.lent = trace.set_span_in_context(span.live) if self._is_the_apps else None
        return span.lent


def _take_back(context: Context, earlier: trace.Span) -> None:
    """Another instrumentor may attach its context inside ours and detach it outside, which restores ours for good.

    Every later run would then join this one's trace. So the context itself is made to hold the earlier span again.
    """
    dict.update(context, trace.set_span_in_context(earlier, Context()))


def _in_trace_of(root: Span, span_id: bytes) -> trace.SpanContext:
    known = root.live.get_span_context()
    return trace.SpanContext(
        known.trace_id, int.from_bytes(span_id, "big"), False, known.trace_flags, known.trace_state
    )


class SpanRouter:
    def __init__(self, endpoint: Endpoint | None, settings: Settings, has_content: bool = True) -> None:
        self._settings = settings
        self._batch_size = _BATCH_WITH_CONTENT if has_content else _BATCH
        self._run_ends = exits.RunEnds()
        self._app_flushes = threading.Semaphore(8)  # they would pile up behind a backend that hangs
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
        if self._run_ends.must_flush():
            self.flush()

    def flush(self, seconds: float | None = None) -> bool:
        """Waits for the spans that have ended, and says whether all were taken."""
        seconds = EXIT_SECONDS if seconds is None else seconds
        self.hurry()
        return all([*(backlog.flush(seconds) for backlog in self.backlogs), self.flush_apps_provider(seconds)])

    def close(self) -> None:
        self.hurry()
        for backlog in self.backlogs:
            backlog.close(EXIT_SECONDS)

    def flush_apps_provider(self, seconds: float | None = None) -> bool:
        """If our spans go through it. The SDK ignores the timeout that it is given."""
        provider, writer = self._chosen or (None, None)
        force_flush = getattr(provider, "force_flush", None)
        if force_flush is None or not isinstance(writer, ProviderWriter):
            return True
        if not self._app_flushes.acquire(blocking=False):
            return False
        seconds = EXIT_SECONDS if seconds is None else seconds
        patience, results = silence.patience(_APP, seconds), []

        def work() -> None:
            try:
                results.append(force_flush(int(seconds * 1000)) is not False)
            finally:
                self._app_flushes.release()

        is_in_time = bool(exits.on_own_thread(work, patience))
        if is_in_time or patience == seconds:
            silence.note(_APP, is_silent=not is_in_time)
        return is_in_time and results == [True]

    def _open(self, provider: trace.TracerProvider | None) -> SpanWriter:
        destination, resource = self.destination(), getattr(provider, "resource", None)
        if destination.address is not None:
            if self._direct is None:
                channels = ChannelFactory.of(destination.address, self._settings)
                self._direct = Backlog(partial(ProcessorSender, channels), self._batch_size)
                self.backlogs.append(self._direct)
            return DirectWriter(self._direct.add, resource)
        if provider is not None:
            return ProviderWriter(
                provider.get_tracer(SCOPE), is_the_apps=True, resource=getattr(provider, "resource", None)
            )
        if not destination.exporters:
            return ProviderWriter(trace.NoOpTracer(), is_the_apps=False)
        from loopwatch._export import standard  # the SDK is slow to import

        backlogs = [Backlog(partial(standard.ExporterSender, name), self._batch_size) for name in destination.exporters]
        self.backlogs += backlogs
        return ProviderWriter(standard.private_tracer(backlogs), is_the_apps=False)


def _app_provider() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return None if type(provider) is trace.ProxyTracerProvider else provider
