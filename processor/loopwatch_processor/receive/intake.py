"""What both transports do with a request: validate it, journal it, count it."""

import threading
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import product
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from loopwatch_processor import otlp_json
from loopwatch_processor.batch import Batch, BatchKind
from loopwatch_processor.journal import Journal, JournalFull
from loopwatch_processor.receive.census import check_json
from loopwatch_processor.receive.memory import SMALL_REQUEST, MemoryReservation, RequestMemory
from loopwatch_processor.receive.refusals import (
    MAX_REQUEST_BYTES,
    Abandoned,
    Invalid,
    PushedBack,
    Refusal,
    TooLarge,
    Unauthenticated,
)
from loopwatch_processor.receive.validate import Validated, validate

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
    """Thread-safe. `accept` and `accept_json` return once the request is on disk, or raise a Refusal."""

    def __init__(self, journal: Journal) -> None:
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
        claim = MemoryReservation(self._memory)
        try:
            yield claim
        except Refusal as refusal:
            self._count(transport, kind, refusal.result)
            # Its frames hold the request, and a cycle through them would keep it until the next collection.
            traceback.clear_frames(refusal.__traceback__)
            raise
        finally:
            claim.release()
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
                decoded = otlp_json.decode(data, kind)
            except otlp_json.InvalidJson as error:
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
