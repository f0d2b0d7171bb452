"""The way through a TracerProvider: the app's, or one of our own with the standard exporters."""

import threading
import time
from typing import Final

from opentelemetry import trace
from opentelemetry.context import Context, get_current

from loopwatch import _forks
from loopwatch._export import exits, sigterm, silence
from loopwatch._export.span import Span, hide_usage, new_id
from loopwatch._faults import guarded

_APP: Final = "the app's provider"
_MOST_FLUSHES: Final = 8  # they would pile up behind a backend that hangs
_QUEUED_SECONDS: Final = 6.0  # the SDK's batch processor sends every 5 s
_LOOK_EVERY: Final = 0.5


class AppQueue:
    """The spans that may be waiting in the app's provider, which we can flush and cannot see."""

    def __init__(self, provider: object) -> None:
        self._force_flush = getattr(provider, "force_flush", None)
        self.after_fork_in_child()
        _forks.tell_of_forks(self)

    def see_run_end(self) -> None:
        self._empty_at = time.monotonic() + _QUEUED_SECONDS
        if self._force_flush is not None and self._holding.acquire(blocking=False):
            self._start_holding()

    @guarded
    def _start_holding(self) -> None:
        if threading.main_thread().is_alive():  # no thread can start while Python exits
            threading.Thread(target=self._hold_sigterm, name="loopwatch-sigterm", daemon=True).start()
            sigterm.hold(self)

    def _hold_sigterm(self) -> None:
        while not self._closed.wait(_LOOK_EVERY) and time.monotonic() < self._empty_at:
            sigterm.hold(self)
        sigterm.hold(self, False)
        self._holding.release()

    def flush(self, wait: silence.Wait) -> bool:
        """On a thread, as the SDK ignores the timeout that it is given."""
        force_flush, results = self._force_flush, []
        if force_flush is None:
            return True
        if not self._flushes.acquire(blocking=False):
            return False

        def work() -> None:
            try:
                results.append(force_flush(int(wait.seconds * 1000)) is not False)
            finally:
                self._flushes.release()

        patience = wait.patience(_APP)
        is_in_time = bool(exits.on_own_thread(work, patience))
        if is_in_time or (patience == wait.seconds and not wait.is_exact):
            silence.note(_APP, is_silent=not is_in_time)
        return is_in_time and results == [True]

    def close(self) -> None:
        self._closed.set()

    def after_fork_in_child(self) -> None:
        self._flushes = threading.Semaphore(_MOST_FLUSHES)
        self._holding = threading.Lock()
        self._closed = threading.Event()
        self._empty_at = 0.0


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
            if span.is_renamed:
                live.update_name(span.name)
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
