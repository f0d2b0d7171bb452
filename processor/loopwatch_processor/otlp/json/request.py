"""One export request: walk its resources and scopes, and leave out only what is bad."""

import reprlib
from typing import Any, NamedTuple

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.otlp.json import schema
from loopwatch_processor.otlp.json.fields import BadValue, Encoder, as_list, spellings
from loopwatch_processor.otlp.json.syntax import InvalidJson, parse
from loopwatch_processor.otlp.wire_format import delimited


class Decoded(NamedTuple):
    batch: Batch
    rejected: int  # spans or log records that were left out
    message: str  # why the first of them was; empty if none


class _Layout(NamedTuple):
    """The keys under which each level of a request lists the next."""

    resources: tuple[str, ...]
    scopes: tuple[str, ...]
    records: tuple[str, ...]
    encode_record: Encoder
    record_noun: str


_TRACES = _Layout(
    resources=(*spellings("resource_spans"), "batches"),
    scopes=(*spellings("scope_spans"), *spellings("instrumentation_library_spans")),
    records=("spans",),
    encode_record=schema.span,
    record_noun="span",
)
_LOGS = _Layout(
    resources=spellings("resource_logs"),
    scopes=(*spellings("scope_logs"), *spellings("instrumentation_library_logs")),
    records=(*spellings("log_records"), "logs"),
    encode_record=schema.log_record,
    record_noun="log record",
)


def decode(data: bytes, kind: BatchKind | None = None) -> Decoded:
    """Turn one OTLP/JSON export request into protobuf. Without `kind`, the request's own keys decide."""
    return convert(parse(data) if data else {}, kind)


def convert(request: Any, kind: BatchKind | None = None) -> Decoded:
    """Like `decode`, for JSON that is already parsed."""
    if type(request) is not dict:
        raise InvalidJson(f"an OTLP request is a JSON object, not {reprlib.repr(request)}")
    if kind is None:
        kind = _detect_kind(request)
    encoder = _RequestEncoder(_LOGS if kind is BatchKind.LOGS else _TRACES)
    try:
        payload = encoder.request(request)
    except BadValue as error:
        raise InvalidJson(str(error)) from None
    return Decoded(Batch(kind, payload), encoder.rejected, encoder.first_cause)


def kinds_in(request: dict[str, Any]) -> list[BatchKind]:
    layouts = ((BatchKind.TRACES, _TRACES), (BatchKind.LOGS, _LOGS))
    return [kind for kind, layout in layouts if any(request.get(key) is not None for key in layout.resources)]


def _detect_kind(request: dict[str, Any]) -> BatchKind:
    if kinds := kinds_in(request):
        return kinds[0]
    if any(value is not None for value in request.values()):
        raise InvalidJson("the JSON has neither resourceSpans nor resourceLogs")
    return BatchKind.TRACES


class _RequestEncoder:
    def __init__(self, layout: _Layout) -> None:
        self._layout = layout
        self.rejected = 0
        self.first_cause = ""

    def request(self, source: dict[str, Any]) -> bytes:
        return b"".join([self._resource(resource) for resource in _children(source, self._layout.resources)])

    def _resource(self, source: Any) -> bytes:
        try:
            header = schema.resource_header(source)
            scopes = _children(source, self._layout.scopes)
        except BadValue as error:
            return self._reject(_count(source, self._layout.scopes, self._layout.records), str(error))
        return delimited(schema.RESOURCES_FIELD, b"".join([header, *map(self._scope, scopes)]))

    def _scope(self, source: Any) -> bytes:
        try:
            header = schema.scope_header(source)
            records = _children(source, self._layout.records)
        except BadValue as error:
            return self._reject(_count(source, self._layout.records), str(error))
        return delimited(schema.CHILDREN_FIELD, b"".join([header, *map(self._record, records)]))

    def _record(self, source: Any) -> bytes:
        try:
            return delimited(schema.CHILDREN_FIELD, self._layout.encode_record(source))
        except BadValue as error:
            name = f" {reprlib.repr(source['name'])}" if type(source) is dict and "name" in source else ""
            return self._reject(1, f"{self._layout.record_noun}{name}: {error}")

    def _reject(self, count: int, cause: str) -> bytes:
        self.rejected += max(count, 1)
        self.first_cause = self.first_cause or cause
        return b""


def _children(source: dict[str, Any], keys: tuple[str, ...]) -> list[Any]:
    """The first list that has items: senders that wrote both the old and the new key wrote the same spans twice."""
    for key in keys:
        try:
            if children := as_list(source.get(key)):
                return children
        except BadValue as error:
            raise BadValue(f"{key}: {error}") from None
    return []


def _count(source: Any, *levels: tuple[str, ...]) -> int:
    """How many records are under a resource or scope whose shape cannot be trusted."""
    if not levels or type(source) is not dict:
        return 1
    lists = (source[key] for key in levels[0] if type(source.get(key)) is list)
    children: list[Any] = next(filter(None, lists), [])
    return sum(_count(child, *levels[1:]) for child in children)
