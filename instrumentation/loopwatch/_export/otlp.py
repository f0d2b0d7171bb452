"""Writes our spans as an OTLP request."""

import struct
import sys
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby, starmap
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
from loopwatch_core.text.excerpts import encodable

_SAMPLED = 1
_pack_fixed = struct.Struct("<2s16s2s8sBQBQ").pack  # a span's two ids and two times, each after its tag


def encode(batch: Iterable[tuple[Span, object]]) -> bytes:
    request = ExportTraceServiceRequest()
    scopes: dict[int, trace_pb2.ScopeSpans] = {}
    for resource, items in groupby(batch, key=lambda item: id(item[1])):
        spans, resources = zip(*items, strict=True)
        if resource not in scopes:
            scopes[resource] = _add_scope(request, resources[0])
        scopes[resource].MergeFromString(b"".join(map(_encode_span, spans)))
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


def _encode_span(span: Span) -> bytes:
    """As a field of `ScopeSpans`. Protobuf joins what is written one after another, and messages are slow to build."""
    body = b"".join(
        (
            _pack_fixed(b"\x0a\x10", span.trace_id, b"\x12\x08", span.span_id, 0x39, span.start, 0x41, span.end),
            b"\x22\x08" + span.parent_id if span.parent_id else b"",
            _heading(span.name, span.is_client),
            *starmap(_attribute, span.attributes.items()),
            _rare_fields(span) if span.events or span.link_id or span.error is not None else b"",
        )
    )
    return b"\x12" + _length(len(body)) + body


@lru_cache(maxsize=1024)
def _length(size: int) -> bytes:
    return bytes([size]) if size < 128 else bytes([size & 127 | 128]) + _length(size >> 7)


@lru_cache(maxsize=512)
def _heading(name: str, is_client: bool) -> bytes:
    kind = trace_pb2.Span.SPAN_KIND_CLIENT if is_client else trace_pb2.Span.SPAN_KIND_INTERNAL
    return trace_pb2.Span(name=encodable(name), kind=kind, flags=_SAMPLED).SerializeToString()


def _rare_fields(span: Span) -> bytes:
    encoded = trace_pb2.Span()
    for event in span.events:
        attributes = [_pair(*item) for item in event.attributes.items()]
        encoded.events.add(name=event.name, time_unix_nano=event.time, attributes=attributes)
    if span.link_id:
        encoded.links.add(trace_id=span.trace_id, span_id=span.link_id)
    if span.error is not None:
        encoded.status.code = trace_pb2.Status.STATUS_CODE_ERROR
        encoded.status.message = encodable(span.error)
    return encoded.SerializeToString()


@lru_cache(maxsize=512, typed=True)
def _attribute(key: str, value: object) -> bytes:
    """As a span with nothing else in it. Most attributes repeat, and most of the rest are ids and fingerprints."""
    if type(value) is str and len(value) < 64 and value.isascii():
        return _before_text(key, len(value)) + value.encode()
    return trace_pb2.Span(attributes=[_pair(key, value)]).SerializeToString()


@lru_cache(maxsize=512)
def _before_text(key: str, length: int) -> bytes:
    """An attribute's text comes last, so all before it is the same for texts of one length."""
    whole = trace_pb2.Span(attributes=[_pair(key, " " * length)]).SerializeToString()
    return whole[: len(whole) - length]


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
    return AnyValue(string_value=encodable(str(value)))
