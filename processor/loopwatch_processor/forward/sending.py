"""What a backend is, and what one attempt to send to it can come to."""

from enum import Enum
from typing import NamedTuple, Protocol

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from loopwatch_processor.batch import Batch

TIMEOUT_SECONDS = 10.0


class SendStatus(Enum):
    DELIVERED = "delivered"
    RETRY = "retry"  # the same batch may succeed later
    TOO_LARGE = "too_large"  # its parts may succeed
    REFUSED = "refused"  # it never will


class Sent(NamedTuple):
    status: SendStatus
    retry_after: float | None = None  # seconds, if the backend named a delay
    rejected: int = 0  # spans or log records that the backend left out of a delivered batch
    message: str = ""  # one line, safe to log


class Backend(Protocol):
    """For one sending thread. Its `str()` is safe to log."""

    def send(self, batch: Batch) -> Sent:
        """Makes one attempt, and never raises."""

    def close(self) -> None: ...


def delivered(response: bytes) -> Sent:
    """Reads an export response. Those for traces and for logs are the same on the wire."""
    try:
        partial = ExportTraceServiceResponse.FromString(response).partial_success
    except DecodeError:
        return Sent(SendStatus.DELIVERED, message="the backend's reply is not an OTLP response")
    return Sent(SendStatus.DELIVERED, rejected=max(0, partial.rejected_spans), message=partial.error_message)
