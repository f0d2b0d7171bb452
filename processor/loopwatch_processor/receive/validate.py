"""Checks a protobuf request before it is acknowledged."""

import re
from typing import NamedTuple

from google.protobuf.message import DecodeError

from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.receive.refusals import Invalid
from loopwatch_proto.otlp_view_pb2 import Logs, OpaqueTraces, TraceIds

# A TraceIds.ScopeSpans with only valid ids, serialised without its unknown fields. Each span is field 2 of 28
# bytes: a trace id of 16 and a span id of 8. Matching costs far less than a Python loop over the spans.
_ALL_VALID = re.compile(rb"(?:\x12\x1c\x0a\x10(?!\x00{16}).{16}\x12\x08(?!\x00{8}).{8})*", re.DOTALL)
_SPANS_PER_MATCH = 4096  # the regex engine keeps state for each repetition
_BYTES_PER_MATCH = 30 * _SPANS_PER_MATCH


class Validated(NamedTuple):
    batch: Batch  # without the rejected spans
    kept: int
    rejected: int


def validate(batch: Batch) -> Validated:
    try:
        return _validate_logs(batch) if batch.kind is BatchKind.LOGS else _validate_traces(batch)
    except DecodeError as error:
        raise Invalid("The request is not an OTLP export request in protobuf encoding.") from error


def _validate_logs(batch: Batch) -> Validated:
    resources = Logs.FromString(batch.payload).resource_logs
    return Validated(batch, sum(len(scope.log_records) for each in resources for scope in each.scope_logs), 0)


def _validate_traces(batch: Batch) -> Validated:
    ids = TraceIds.FromString(batch.payload)
    ids.DiscardUnknownFields()
    scopes = [scope for resource in ids.resource_spans for scope in resource.scope_spans]
    total = sum(len(scope.spans) for scope in scopes)
    if _all_valid(b"".join([scope.SerializeToString() for scope in scopes])):
        return Validated(batch, total, 0)
    traces = OpaqueTraces.FromString(batch.payload)
    opaque_scopes = [scope for resource in traces.resource_spans for scope in resource.scope_spans]
    for opaque, scope in zip(opaque_scopes, scopes, strict=True):
        valid = [encoded for encoded, span in zip(opaque.spans, scope.spans, strict=True) if _has_valid_ids(span)]
        del opaque.spans[:]
        opaque.spans.extend(valid)
    kept = sum(len(scope.spans) for scope in opaque_scopes)
    return Validated(Batch(batch.kind, traces.SerializeToString()), kept, total - kept)


def _all_valid(spans: bytes) -> bool:
    starts = range(0, len(spans), _BYTES_PER_MATCH)
    return all(_ALL_VALID.fullmatch(spans, start, start + _BYTES_PER_MATCH) for start in starts)


def _has_valid_ids(span: TraceIds.Span) -> bool:
    return len(span.trace_id) == 16 and len(span.span_id) == 8 and any(span.trace_id) and any(span.span_id)
