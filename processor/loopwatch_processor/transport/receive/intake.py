"""What both transports do with a request: validate it, journal it, count it."""

import logging
import re
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import product
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from loopwatch_processor.otlp import json
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.journal import Journal, JournalFull
from loopwatch_processor.transport.receive.refusals import (
    MAX_REQUEST_BYTES,
    Abandoned,
    Invalid,
    PushedBack,
    Refusal,
    TooLarge,
    Unauthenticated,
)
from loopwatch_processor.transport.receive.shares import ServiceShares
from loopwatch_processor.transport.receive.size_limits import (
    SMALL_REQUEST,
    MemoryReservation,
    RequestMemory,
    check_json,
    check_protobuf,
    check_records,
)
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


_TRANSPORTS = ("grpc", "http")
_SIGNALS = {BatchKind.TRACES: "traces", BatchKind.LOGS: "logs"}
_RESULTS = ("accepted", Invalid.result, TooLarge.result, PushedBack.result, Unauthenticated.result, Abandoned.result)
_WHY_REJECTED = {
    BatchKind.TRACES: "A span must be well formed, with a trace id of 16 bytes and a span id of 8, neither all zeros.",
    BatchKind.LOGS: "A log record must be valid protobuf.",
}


class Receipt(NamedTuple):
    """A request was accepted, but for `rejected` of its spans or log records."""

    rejected: int = 0
    message: str = ""

    def to_protobuf(self) -> bytes:
        """The export response. Those for traces and for logs are the same on the wire."""
        response = ExportTraceServiceResponse()
        if self.rejected:
            response.partial_success.rejected_spans = self.rejected
            response.partial_success.error_message = self.message
        return response.SerializeToString()


class Intake:
    """The entrance to the journal, for both transports.

    Thread-safe. `accept` and `accept_json` return once the request is on disk, or raise a Refusal.
    """

    def __init__(self, journal: Journal | ServiceShares) -> None:
        self._journal = journal
        self._lock = threading.Lock()
        self._memory = RequestMemory()
        self._parsing_large = threading.Lock()
        # Every key is there from the start, so that each series reads 0 before its first event.
        self.requests: dict[tuple[str, str, str], int] = dict.fromkeys(
            product(_TRANSPORTS, _SIGNALS.values(), _RESULTS), 0
        )
        self.rejected_spans = 0

    def request_counts(self) -> dict[tuple[str, str, str], int]:
        """A copy of the counts by transport, signal and result."""
        with self._lock:
            return dict(self.requests)

    @contextmanager
    def counting(self, transport: str, kind: BatchKind) -> Iterator[MemoryReservation]:
        """Counts one request, by how the block ends. A transport reads the body in it too, which can be refused."""
        reservation = MemoryReservation(self._memory)
        try:
            yield reservation
        except Refusal as refusal:
            self._count(transport, kind, refusal.result)
            # Its frames hold the request, and a cycle through them would keep it until the next collection.
            traceback.clear_frames(refusal.__traceback__)
            raise
        finally:
            reservation.release()
        self._count(transport, kind, "accepted")

    def accept(self, batch: Batch) -> Receipt:
        if len(batch.payload) > MAX_REQUEST_BYTES:
            raise TooLarge
        with self._turn_to_parse(batch.payload):
            validated = validate(batch)
        return self._store(validated, Receipt())

    def accept_json(self, kind: BatchKind, data: bytes) -> Receipt:
        with self._turn_to_parse(data):
            check_json(data)
            try:
                decoded = json.decode(data, kind)
            except json.InvalidJson as error:
                raise Invalid(f"The request is not OTLP JSON: {error}") from error
            validated = validate(decoded.batch)
        return self._store(validated, Receipt(decoded.rejected, decoded.message))

    def _turn_to_parse(self, data: bytes) -> AbstractContextManager[object]:
        """Parsing takes many times a request's size, and two at once would be no faster."""
        return self._parsing_large if len(data) > SMALL_REQUEST else nullcontext()

    def _store(self, validated: Validated, so_far: Receipt) -> Receipt:
        try:
            if validated.kept:
                self._journal.append(validated.batch)
        except JournalFull as error:
            raise PushedBack(f"loopwatch cannot take more now: {error}. Try again shortly.") from error
        rejected = so_far.rejected + validated.rejected
        if not rejected:
            return Receipt()
        if validated.batch.kind is BatchKind.TRACES:
            with self._lock:
                self.rejected_spans += rejected
        return Receipt(rejected, so_far.message or _WHY_REJECTED[validated.batch.kind])

    def _count(self, transport: str, kind: BatchKind, result: str) -> None:
        with self._lock:
            self.requests[transport, _SIGNALS[kind], result] += 1
