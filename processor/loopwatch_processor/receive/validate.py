"""Checks a protobuf request before it is acknowledged, and leaves out the spans or log records that are bad."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.receive.census import check_protobuf, check_records
from loopwatch_processor.receive.refusals import Invalid
from loopwatch_proto.otlp_view_pb2 import LogRecord, Logs, OpaqueTraces, TraceIds

log = logging.getLogger(__name__)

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
    check_protobuf(batch)
    is_logs = batch.kind is BatchKind.LOGS
    try:
        if (count := (_count_logs if is_logs else _count_valid_spans)(batch.payload)) is not None:
            return Validated(batch, count, 0)
    except DecodeError as error:
        log.debug("a request is checked record by record, so that a damaged one does not cost the rest: %s", error)
    try:
        return _sifted(batch, LogRecord.FromString if is_logs else _has_valid_ids)
    except DecodeError as error:
        raise Invalid("The request is not an OTLP export request in protobuf encoding.") from error


def _scopes_of(resources: Sequence[Any], scopes_field: str, records_field: str) -> tuple[list[Any], int]:
    """The scopes, and how many records they hold. Each level is counted before it becomes Python objects."""
    check_records(len(resources))
    scopes: list[Any] = []
    for resource in resources:
        more = getattr(resource, scopes_field)
        check_records(len(resources) + len(scopes) + len(more))
        scopes += more
    records = sum(len(getattr(scope, records_field)) for scope in scopes)
    check_records(len(resources) + len(scopes) + records)
    return scopes, records


def _count_logs(payload: bytes) -> int:
    return _scopes_of(Logs.FromString(payload).resource_logs, "scope_logs", "log_records")[1]


def _count_valid_spans(payload: bytes) -> int | None:
    """None unless all are valid."""
    ids = TraceIds.FromString(payload)
    ids.DiscardUnknownFields()
    scopes, count = _scopes_of(ids.resource_spans, "scope_spans", "spans")
    spans = b"".join([scope.SerializeToString() for scope in scopes])
    starts = range(0, len(spans), _BYTES_PER_MATCH)
    return count if all(_ALL_VALID.fullmatch(spans, start, start + _BYTES_PER_MATCH) for start in starts) else None


def _sifted(batch: Batch, check: Callable[[bytes], object]) -> Validated:
    request = OpaqueTraces.FromString(batch.payload)  # logs have the same shape, down to their records
    scopes, count = _scopes_of(request.resource_spans, "scope_spans", "spans")
    for scope in scopes:
        valid = [encoded for encoded in scope.spans if _passes(check, encoded)]
        if len(valid) < len(scope.spans):
            scope.spans[:] = valid
    kept = sum(len(scope.spans) for scope in scopes)
    return Validated(Batch(batch.kind, request.SerializeToString()), kept, count - kept)


def _passes(check: Callable[[bytes], object], encoded: bytes) -> bool:
    try:
        return bool(check(encoded))
    except DecodeError as error:
        log.debug("a damaged record is rejected: %s", error)
        return False


def _has_valid_ids(encoded: bytes) -> bool:
    span = TraceIds.Span.FromString(encoded)
    return len(span.trace_id) == 16 and len(span.span_id) == 8 and any(span.trace_id) and any(span.span_id)
