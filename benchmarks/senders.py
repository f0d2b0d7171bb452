"""Senders that wait as long as they are told to, and keep their own count of what became of each request."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import grpc
import requests
import urllib3
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from benchmarks.observer import TRACES, Look
from benchmarks.request_templates import RequestTemplates

TRANSPORTS = ("grpc", "http")
_ATTEMPTS = 6  # as the Python SDK makes
_TIMEOUT = 120.0  # long, since a request that its sender gave up on may or may not have been taken
_SDK_BATCH = 20

Attempt = Callable[[bytes], float | None]  # None if it was taken, or else the seconds to wait


class Tally:
    """Thread-safe."""

    def __init__(self) -> None:
        self.requests: Counter[tuple[str, str]] = Counter()  # by transport and result, as the processor names them
        self.spans = 0  # that were acknowledged
        self.history = [(time.monotonic(), 0)]  # of `spans`
        self._lock = threading.Lock()

    def note(self, transport: str, refusals: int, spans: int = 0) -> None:
        with self._lock:
            self.requests[transport, "pushed_back"] += refusals
            if spans:
                self.requests[transport, "accepted"] += 1
                self.spans += spans
                self.history.append((time.monotonic(), self.spans))

    def beside(self, look: Look) -> dict[str, tuple[int, int]]:
        """Each count, as the senders have it and as the processor does."""
        counts = {
            f"{transport} requests {result}": (
                self.requests[transport, result],
                int(look.total("requests_total", transport=transport, result=result)),
            )
            for transport in TRANSPORTS
            for result in ("accepted", "pushed_back")
        }
        return counts | {
            "requests in all": (self.requests.total(), int(look.total("requests_total"))),
            "spans accepted": (self.spans, int(look.total("spans_total", result="accepted"))),
            "spans in all": (self.spans, int(look.total("spans_total"))),
        }


class Sender(Protocol):
    def send(self) -> bool:
        """One request, with its retries. False if it was given up."""


class PlainSender:
    """It raises at any answer but success or a push-back that says how long to wait."""

    def __init__(self, transport: str, address: str, templates: RequestTemplates, tally: Tally) -> None:
        self._attempt = over_grpc(address) if transport == "grpc" else _over_http(address)
        self._transport, self._templates, self._tally = transport, templates, tally

    def send(self) -> bool:
        request = self._templates.stamp()
        for _ in range(_ATTEMPTS):
            if (delay := self._attempt(request.traces)) is None:
                self._tally.note(self._transport, 0, request.spans)
                return True
            self._tally.note(self._transport, 1)
            time.sleep(delay)
        return False


def over_grpc(address: str, method: str = TRACES) -> Attempt:
    channel = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])  # a connection of its own

    def attempt(payload: bytes) -> float | None:
        try:
            channel.unary_unary(method)(payload, timeout=_TIMEOUT)
        except grpc.RpcError as error:
            trailers: dict[str, Any] = dict(error.trailing_metadata() or ())  # type: ignore[arg-type]
            details, retry = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details, RetryInfo()
            if error.code() is grpc.StatusCode.UNAVAILABLE and any(each.Unpack(retry) for each in details):
                return float(retry.retry_delay.ToNanoseconds() / 1e9)
            raise
        return None

    return attempt


def _over_http(address: str) -> Attempt:
    pool = urllib3.PoolManager(headers={"Content-Type": "application/x-protobuf"}, timeout=_TIMEOUT, retries=False)

    def attempt(payload: bytes) -> float | None:
        answer = pool.request("POST", f"http://{address}/v1/traces", body=payload)
        if answer.status not in (200, 429, 503):
            raise RuntimeError(f"The processor answered {answer.status}: {answer.data!r}")
        return None if answer.status == 200 else float(answer.headers["Retry-After"])

    return attempt


class SdkSender:
    """OpenTelemetry's own exporter, with its own retries."""

    def __init__(self, transport: str, address: str, tally: Tally) -> None:
        self._transport, self._tally = transport, tally
        self._tracer = TracerProvider(shutdown_on_exit=False).get_tracer(__name__)
        self._attempts = 0
        self._exporter = self._grpc_exporter(address) if transport == "grpc" else self._http_exporter(address)

    def send(self) -> bool:
        self._attempts = 0
        is_taken = self._exporter.export([self._span() for _ in range(_SDK_BATCH)]) is SpanExportResult.SUCCESS
        self._tally.note(self._transport, self._attempts - is_taken, _SDK_BATCH * is_taken)
        return is_taken

    def _span(self) -> ReadableSpan:
        span = self._tracer.start_span("execute_tool ping", attributes={"gen_ai.operation.name": "execute_tool"})
        span.end()
        assert isinstance(span, ReadableSpan)
        return span

    def _count_attempt(self, *_: object, **__: object) -> None:
        self._attempts += 1

    def _grpc_exporter(self, address: str) -> SpanExporter:
        count_attempt = self._count_attempt

        class Counting(GrpcExporter):
            def _translate_data(self, data: Any) -> Any:  # it has no public hook, and calls this for each attempt
                count_attempt()
                return super()._translate_data(data)

        return Counting(address, insecure=True, timeout=_TIMEOUT)

    def _http_exporter(self, address: str) -> SpanExporter:
        session = requests.Session()
        session.trust_env = False
        session.hooks["response"].append(self._count_attempt)
        return HttpExporter(f"http://{address}/v1/traces", timeout=_TIMEOUT, session=session)
