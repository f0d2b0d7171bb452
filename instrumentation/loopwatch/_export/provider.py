"""The way out through a TracerProvider."""

from opentelemetry import trace
from opentelemetry.context import Context, get_current

from loopwatch._export.span import Span, new_id


class ProviderOutlet:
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
