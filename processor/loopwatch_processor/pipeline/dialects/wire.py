"""Takes a batch apart into plain lists, with no Python object for a span or an attribute.

Walking protobuf's message objects would cost more than all the rules together. So the batch is read through two views:

- `Columns` declares each list of messages as one message. Protobuf then merges the entries, which leaves all the
  span ids of a scope in one list, all attribute values in another, and so on.
- `Outlines` declares only a span's parent, name, keys, status and number of events. Written out again without the
  rest, that gives a few bytes for each span which, after the parent, recur from span to span.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from google.protobuf.message import DecodeError

from loopwatch_core.model.steps import Origin
from loopwatch_processor.pipeline.dialects.origins import origin_of, within_scope
from loopwatch_processor.pipeline.dialects.values import MAX_EVENTS
from loopwatch_proto import otlp_view_pb2 as view

log = logging.getLogger(__name__)

_COLUMNS = ("trace_id", "span_id", "start_time_unix_nano", "end_time_unix_nano")


class Spans(NamedTuple):
    """The spans of one scope. The lists line up, except `values`, where each span has one for each of its keys."""

    origin: Origin
    trace_ids: list[bytes]
    span_ids: list[bytes]
    starts: list[int]
    ends: list[int]
    outlines: list[bytes]
    values: Sequence[bytes]  # left in the message, so that each is copied out just when it is read
    events: "Events"
    resource: bytes = b""

    @property
    def columns(self) -> tuple[list[bytes], list[bytes], list[int], list[int], list[bytes]]:
        return self.trace_ids, self.span_ids, self.starts, self.ends, self.outlines


class _Encoded:
    """The batch's spans, still encoded. Few batches need them."""

    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._scopes: list[view.OpaqueTraces.ScopeSpans] | None = None

    def span(self, scope: int, index: int) -> bytes:
        if self._scopes is None:
            self._scopes = list(_scopes(view.OpaqueTraces.FromString(self._payload)))
        return self._scopes[scope].spans[index]


class Events(NamedTuple):
    encoded: _Encoded
    scope: int

    def of(self, index: int) -> Sequence[view.Event]:
        try:
            return view.SpanEvents.FromString(self.encoded.span(self.scope, index)).events[-MAX_EVENTS:]
        except DecodeError as error:
            log.debug("a span's events are damaged, so it is read without them: %s", error)
            return ()


def take_apart(payload: bytes) -> list[Spans]:
    """Raises DecodeError if the batch around the spans is damaged. A damaged span comes with empty ids."""
    try:
        if (scopes := _read(payload)) is not None:
            return scopes
    except DecodeError as error:
        log.debug("a batch is read span by span, so that a damaged one does not cost the rest: %s", error)
    scopes = _read(_regular(payload))
    assert scopes is not None
    return scopes


def _scopes(traces: view.OpaqueTraces) -> Iterator[view.OpaqueTraces.ScopeSpans]:
    return (scope for resource in traces.resource_spans for scope in resource.scope_spans)


def _read(payload: bytes) -> list[Spans] | None:
    """None if some span lacks a field, so that the columns do not line up."""
    outlined = _scopes(view.OpaqueTraces.FromString(_outlines_of(payload)))
    encoded, found, places = _Encoded(payload), list[Spans](), count()
    for resource in view.Columns.FromString(payload).resource_spans:
        origin = origin_of(resource.resource)
        for scope in resource.scope_spans:
            merged, attributes = scope.spans, scope.spans.attributes
            spans = Spans(
                within_scope(origin, scope.scope),
                merged.trace_id[:],
                merged.span_id[:],
                merged.start_time_unix_nano[:],
                merged.end_time_unix_nano[:],
                next(outlined).spans[:],
                attributes.value,
                Events(encoded, next(places)),
                resource.resource,
            )
            if len({len(column) for column in spans.columns}) > 1 or len(spans.values) != len(attributes.key):
                return None
            if spans.outlines:
                found.append(spans)
    return found


def _outlines_of(payload: bytes) -> bytes:
    outlines = view.Outlines.FromString(payload)
    outlines.DiscardUnknownFields()
    return outlines.SerializeToString()


def _regular(payload: bytes) -> bytes:
    traces = view.OpaqueTraces.FromString(payload)
    for scope in _scopes(traces):
        scope.spans[:] = [_regular_span(encoded) for encoded in scope.spans]
    return traces.SerializeToString()


def _regular_span(encoded: bytes) -> bytes:
    """With each field that has a column written exactly once, also where it is empty or 0."""
    try:
        span = view.Span.FromString(encoded)
    except DecodeError as error:
        log.debug("a span is damaged, and is counted as invalid: %s", error)
        span = view.Span()
    span.DiscardUnknownFields()
    for message, fields in [(span, _COLUMNS), *((pair, ("key", "value")) for pair in span.attributes)]:
        for field in fields:
            setattr(message, field, getattr(message, field))
    return span.SerializeToString()
