"""Writes our spans as an OTLP request."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.resources import OTELResourceDetector, Resource

from loopwatch._export.span import Span
from loopwatch_core.attributes import SCOPE

_SAMPLED = 1


def encode(batch: Iterable[tuple[Span, object]]) -> bytes:
    request = ExportTraceServiceRequest()
    scopes: dict[int, trace_pb2.ScopeSpans] = {}
    for span, resource in batch:
        if id(resource) not in scopes:
            scopes[id(resource)] = _add_scope(request, resource)
        _add_span(scopes[id(resource)], span)
    return request.SerializeToString()


def rejected_spans(reply: bytes) -> int:
    return ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans


def resource_of_environment() -> Resource:
    """`Resource.create` needs a thread pool, which cannot be had while the program exits."""
    # The SDK's own default, so that the processor takes the app's other spans for the same service's.
    service = f"unknown_service:{Path(sys.executable).name}" if sys.executable else "unknown_service"
    defaults = Resource({"service.name": service, "telemetry.sdk.language": "python"})
    return defaults.merge(OTELResourceDetector().detect())


def _add_scope(request: ExportTraceServiceRequest, resource: object) -> trace_pb2.ScopeSpans:
    attributes = (resource if isinstance(resource, Resource) else resource_of_environment()).attributes
    group = request.resource_spans.add()
    group.resource.attributes.extend(_pair(*item) for item in attributes.items())
    scope = group.scope_spans.add()
    scope.scope.name = SCOPE
    return scope


def _add_span(scope: trace_pb2.ScopeSpans, span: Span) -> None:
    encoded = scope.spans.add(
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_span_id=span.parent_id,
        name=_encodable(span.name),
        kind=trace_pb2.Span.SPAN_KIND_CLIENT if span.is_client else trace_pb2.Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=span.start,
        end_time_unix_nano=span.end,
        flags=_SAMPLED,
    )
    encoded.MergeFromString(b"".join([_attribute(*item) for item in span.attributes.items()]))
    for event in span.events:
        attributes = [_pair(*item) for item in event.attributes.items()]
        encoded.events.add(name=event.name, time_unix_nano=event.time, attributes=attributes)
    if span.link_id:
        encoded.links.add(trace_id=span.trace_id, span_id=span.link_id)
    if span.error is not None:
        encoded.status.code = trace_pb2.Status.STATUS_CODE_ERROR
        encoded.status.message = _encodable(span.error)


@lru_cache(maxsize=512, typed=True)
def _attribute(key: str, value: object) -> bytes:
    """As a span with nothing else in it. Most attributes repeat, and merging bytes beats building messages."""
    return trace_pb2.Span(attributes=[_pair(key, value)]).SerializeToString()


def _pair(key: str, value: object) -> KeyValue:
    return KeyValue(key=key, value=_value(value))


def _value(value: object) -> AnyValue:
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, int) and value.bit_length() < 64:
        return AnyValue(int_value=value)
    if isinstance(value, float):
        return AnyValue(double_value=value)
    if isinstance(value, (list, tuple)):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=_encodable(str(value)))


def _encodable(text: str) -> str:
    """One lone surrogate would fail the whole batch."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
