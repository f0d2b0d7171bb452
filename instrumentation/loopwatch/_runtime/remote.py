"""What a run hands to another process, as W3C trace context and baggage."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from multiprocessing import current_process
from typing import Final, NamedTuple

from opentelemetry import baggage, trace
from opentelemetry import context as otel_context
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from loopwatch._export.span import Span, SpanWriter, new_id
from loopwatch._faults import guarded, log

_AGENT: Final = "loopwatch.agent"
_ROUTES: Final = "loopwatch.routes"
_CONVERSATION: Final = "loopwatch.conversation"
HEADER: Final = "loopwatch-parent"  # written as `traceparent` is
PROCESS_HEADERS: Final = "_loopwatch_headers"  # on a Process, which is pickled or forked with it
_MAX_NAME: Final = 128
_MAX_ROUTES: Final = 64


class Remote(NamedTuple):
    """Where a run that starts here belongs. It may come from anyone, so its size is bounded."""

    parent: trace.SpanContext | None = None  # None leaves the trace to the app's current span
    agent: str = ""
    conversation: str = ""
    routes: Mapping[str, str] = {}
    has_span: bool = True  # False if only the trace is known, and the parent's span id is made up


variable: ContextVar[Remote | None] = ContextVar("loopwatch.remote", default=None)
_serving: ContextVar["Serving | None"] = ContextVar("loopwatch.serving", default=None)


class Serving:
    """The handling of one request, with its `HEADER`, or a function that reads it."""

    __slots__ = ("_header", "_token")

    def __init__(self, header: object) -> None:
        self._header = header

    def __enter__(self) -> None:
        self._token = _serving.set(self)

    def __exit__(self, *_error: object) -> None:
        self._header = None  # a task that the request has started may go on to serve others
        try:
            _serving.reset(self._token)
        except ValueError:
            log.debug("loopwatch: an abandoned request was closed outside its own context")

    def origin(self) -> Remote | None:
        """It may come from anyone, so it names a trace and nothing else. A trace of the app's own is left whole."""
        header = self._header() if callable(self._header) else self._header
        if not isinstance(header, str) or trace.get_current_span().get_span_context().is_valid:
            return None
        parent = of_headers({"traceparent": header}).parent
        return Remote(parent) if parent is not None and parent.trace_flags.sampled else None


def current() -> Remote | None:
    """From `continued`, baggage that the app's own instrumentation has extracted, a request or a parent process."""
    if (remote := variable.get()) is not None:
        return remote
    if (apps := otel_context.get_current()) and _AGENT in (entries := baggage.get_all(apps)):
        return _of_baggage(entries, None)
    if (serving := _serving.get()) is not None and (remote := serving.origin()) is not None:
        return remote
    if headers := vars(current_process()).get(PROCESS_HEADERS):
        return of_headers(headers)
    return _of_environment()


@contextmanager
def continuing(headers: Mapping[str, str]) -> Iterator[None]:
    origin = guarded(of_headers)(headers)
    token = variable.set(origin if origin != Remote() else None)
    try:
        yield
    finally:
        variable.reset(token)


def of_trace(trace_id: int) -> Remote:
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return Remote(trace.SpanContext(trace_id, int.from_bytes(new_id(8), "big"), True, sampled), has_span=False)


def start_root(writer: SpanWriter, span: Span, origin: Remote) -> None:
    """A writer starts a root under the current span. The app's own is the nearer parent, if it is in that trace."""
    if origin.parent is None or origin.parent.trace_id == trace.get_current_span().get_span_context().trace_id:
        writer.start(span, None)
        return
    token = otel_context.attach(trace.set_span_in_context(trace.NonRecordingSpan(origin.parent)))
    try:
        writer.start(span, None)
    finally:
        otel_context.detach(token)
    if not origin.has_span:
        span.parent_id = b""


def to_headers(span: Span, agent: str, conversation: str, routes: Mapping[str, str]) -> dict[str, str]:
    context = trace.set_span_in_context(trace.NonRecordingSpan(span_context(span)))
    listed = ",".join(f"{source}={addressee}" for source, addressee in routes.items())
    for key, value in ((_AGENT, agent), (_CONVERSATION, conversation), (_ROUTES, listed)):
        context = baggage.set_baggage(key, value, context) if value else context
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers, context)
    W3CBaggagePropagator().inject(headers, context)
    return headers


def to_parent(span: Span) -> str | None:
    """The value of `HEADER`. None for a span that goes nowhere."""
    context = span_context(span)
    is_sent = context.is_valid and context.trace_flags.sampled
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-01" if is_sent else None


def of_headers(headers: Mapping[str, str]) -> Remote:
    lowered = {name.lower(): value for name, value in headers.items() if isinstance(value, str)}
    parent = trace.get_current_span(TraceContextTextMapPropagator().extract(lowered, Context())).get_span_context()
    entries = baggage.get_all(W3CBaggagePropagator().extract(lowered, Context()))
    return _of_baggage(entries, parent if parent.is_valid else None)


def span_context(span: Span) -> trace.SpanContext:
    if span.live is not None:
        live: trace.SpanContext = span.live.get_span_context()
        return live
    trace_id, span_id = int.from_bytes(span.trace_id, "big"), int.from_bytes(span.span_id, "big")
    return trace.SpanContext(trace_id, span_id, False, trace.TraceFlags(trace.TraceFlags.SAMPLED))


def _of_baggage(entries: Mapping[str, object], parent: trace.SpanContext | None) -> Remote:
    pairs = (pair.partition("=") for pair in str(entries.get(_ROUTES, "")).split(",")[:_MAX_ROUTES])
    routes = {source[:_MAX_NAME]: addressee[:_MAX_NAME] for source, _, addressee in pairs if addressee}
    agent, conversation = (str(entries.get(key, ""))[:_MAX_NAME] for key in (_AGENT, _CONVERSATION))
    return Remote(parent, agent, conversation, routes)


@cache
def _of_environment() -> Remote | None:
    """Only with our baggage: CI systems set TRACEPARENT too, and would put all runs in one trace."""
    headers = {name: os.environ.get(name) or os.environ.get(name.lower(), "") for name in ("TRACEPARENT", "BAGGAGE")}
    return of_headers(headers) if _AGENT in headers["BAGGAGE"] else None
