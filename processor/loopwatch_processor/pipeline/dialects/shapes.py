"""What a span's name, keys and status say. They recur from span to span, so each shape is decoded once."""

from typing import Final

from msgspec import Struct

from loopwatch_processor.pipeline.dialects.identity import Identity, identify
from loopwatch_processor.pipeline.dialects.layout import Layout, layout_of
from loopwatch_processor.pipeline.dialects.values import MAX_KEYS, Attributes
from loopwatch_proto import otlp_view_pb2 as view

_STATUS_ERROR: Final = 2
_PARENT_IS_REMOTE: Final = 0x300
_MAX_CACHED_BYTES: Final = 4 * 1024 * 1024  # names with ids in them never recur
_BYTES_OF_AN_ENTRY: Final = 600


class SpanShape(Struct, gc=False):
    name: bytes
    size: int  # how many attributes
    layout: Layout
    error: str | None  # the description of an ERROR status
    has_status_message: bool
    has_events: bool
    says_more: bool  # it may have an error or an evaluation
    remote_parent: bool
    identities: dict[object, Identity] = {}


class ShapeCache(dict[bytes, SpanShape]):
    """Decodes on a miss."""

    def __init__(self) -> None:
        self._layouts: dict[tuple[tuple[bytes, ...], bool], Layout] = {}
        self._cached_bytes = 0
        self.with_too_many_keys = 0

    def __missing__(self, encoded: bytes) -> SpanShape:
        self._make_room(len(encoded))
        span = view.Outlines.Span.FromString(encoded)
        size = len(span.attributes.key)
        keys = tuple(span.attributes.key) if size <= MAX_KEYS else ()
        self.with_too_many_keys += size > MAX_KEYS
        given = keys, span.dropped_attributes_count > 0
        layout = self._layouts[given] = self._layouts.get(given) or layout_of(*given)
        status = span.status
        error = status.message[:1024].decode("utf-8", "replace") if status.code == _STATUS_ERROR else None
        span_shape = self[encoded] = SpanShape(
            name=span.name,
            size=size,
            layout=layout,
            error=error,
            has_status_message=bool(status.message),
            has_events=bool(span.events),
            says_more=layout.says_more or error is not None or bool(span.events),
            remote_parent=span.flags & _PARENT_IS_REMOTE == _PARENT_IS_REMOTE,
        )
        return span_shape

    def identify(self, span_shape: SpanShape, naming: object, attributes: Attributes) -> Identity:
        self._make_room(len(repr(naming)))
        identity = span_shape.identities[naming] = identify(span_shape.name, attributes, span_shape.layout)
        identity.blank.remote_parent = span_shape.remote_parent
        return identity

    def _make_room(self, size: int) -> None:
        self._cached_bytes += size + _BYTES_OF_AN_ENTRY
        if self._cached_bytes > _MAX_CACHED_BYTES:
            self.clear()
            self._layouts, self._cached_bytes = {}, 0
