"""Counts and divides batches whose spans stay encoded. Log requests have the same structure on the wire."""

import logging

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from loopwatch_processor.otlp.batch import BatchKind
from loopwatch_proto.otlp_view_pb2 import OpaqueTraces

log = logging.getLogger(__name__)


def count_items(request: OpaqueTraces) -> int:
    return sum(len(scope.spans) for resource in request.resource_spans for scope in resource.scope_spans)


def halves(request: OpaqueTraces) -> tuple[OpaqueTraces, OpaqueTraces]:
    count = count_items(request)
    return _part(request, 0, count // 2), _part(request, count // 2, count)


def well_formed_parts(request: OpaqueTraces, kind: BatchKind) -> list[OpaqueTraces]:
    """All but the spans that a strict parser fails on, as it does on a byte of invalid UTF-8."""
    strict = ExportLogsServiceRequest if kind is BatchKind.LOGS else ExportTraceServiceRequest
    try:
        strict.FromString(request.SerializeToString())
    except DecodeError as error:
        if count_items(request) > 1:
            return [part for half in halves(request) for part in well_formed_parts(half, kind)]
        log.debug("a malformed span or log record is left out: %s", error)
        return []
    return [request]


def _part(request: OpaqueTraces, start: int, stop: int) -> OpaqueTraces:
    part = OpaqueTraces.FromString(request.SerializeToString())
    offset = 0
    for resource in part.resource_spans:
        for scope in resource.scope_spans:
            size = len(scope.spans)
            del scope.spans[max(0, stop - offset) :]
            del scope.spans[: max(0, start - offset)]
            offset += size
        for index in reversed(range(len(resource.scope_spans))):
            if not resource.scope_spans[index].spans:
                del resource.scope_spans[index]
    for index in reversed(range(len(part.resource_spans))):
        if not part.resource_spans[index].scope_spans:
            del part.resource_spans[index]
    return part
