"""Sends batches over OTLP/gRPC."""

import logging
import re
import threading
from pathlib import Path

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from loopwatch_processor.common.proxies import is_local
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.forward.target import ForwardTarget, SendStatus, Sent, TlsFiles, delivered

logger = logging.getLogger(__name__)

_Code = grpc.StatusCode
_TRACES_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_LOGS_METHOD = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
_NO_ANSWER = {_Code.CANCELLED, _Code.DEADLINE_EXCEEDED, _Code.UNAVAILABLE}
# OTLP's retryable codes, and two more: once a token is fixed, nothing should have been lost.
_RETRYABLE = _NO_ANSWER | {
    _Code.ABORTED,
    _Code.DATA_LOSS,
    _Code.OUT_OF_RANGE,
    _Code.PERMISSION_DENIED,
    _Code.RESOURCE_EXHAUSTED,
    _Code.UNAUTHENTICATED,
}
# gRPC reports some broken connections as UNKNOWN or INTERNAL.
_BROKEN_CONNECTION = re.compile(r"Stream removed|RST_STREAM")
# The same codes also stand for a rate limit. These are the words of gRPC's libraries for size, and our own.
_ABOUT_SIZE = re.compile(
    r"larger than max|too (large|big)|exceeds (the )?maximum [a-z ]{0,30}size|smaller batches", re.I
)
_NOT_GRPC = "http2 header with status"
_OPTIONS = (
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.use_local_subchannel_pool", 1),  # so that a new channel means a new connection
)


class GrpcBackend:
    def __init__(self, target: ForwardTarget, timeout: float) -> None:
        self._target = target
        self._timeout = timeout
        self._credentials = _credentials(target.tls) if target.tls else None
        self._metadata = tuple(
            (name, value.encode() if name.endswith("-bin") else value) for name, value in target.headers.items()
        )
        self._channel: grpc.Channel | None = None
        self._connecting = threading.Lock()
        self.has_answered = False  # the peer has shown that it speaks gRPC

    def __str__(self) -> str:
        return f"{'grpcs' if self._target.tls else 'grpc'}://{self._target.authority}"

    def send(self, batch: Batch) -> Sent:
        try:
            sent = delivered(self._export(batch))
            self.has_answered = True
        except grpc.RpcError as error:
            sent = _failure(error)
            self.has_answered |= _is_answer(error)
            if batch.kind is BatchKind.LOGS and error.code() is _Code.UNIMPLEMENTED:
                sent = sent._replace(status=SendStatus.UNWANTED)
            if error.code() is _Code.DEADLINE_EXCEEDED:
                self.close()  # TCP takes many minutes to give up on a peer that vanished
        except ValueError as error:  # another thread closed the channel
            sent = Sent(SendStatus.RETRY, message=str(error))
        return self._target.safe_to_log(sent)

    def close(self) -> None:
        with self._connecting:
            channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _export(self, batch: Batch) -> bytes:
        with self._connecting:
            channel = self._channel = self._channel or self._connect()
        method = _LOGS_METHOD if batch.kind is BatchKind.LOGS else _TRACES_METHOD
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method, None, None)
        return export(batch.payload, timeout=self._timeout, metadata=self._metadata)

    def _connect(self) -> grpc.Channel:
        address = f"dns:///{self._target.authority}"  # or a host named "unix" would be read as a scheme
        options = (*_OPTIONS, ("grpc.enable_http_proxy", int(not is_local(self._target.host))))
        if self._credentials:
            return grpc.secure_channel(address, self._credentials, options)
        return grpc.insecure_channel(address, options)


def _credentials(files: TlsFiles) -> grpc.ChannelCredentials:
    paths = (files.ca, files.key or files.cert, files.cert)  # one file may hold both key and certificate
    return grpc.ssl_channel_credentials(*(Path(path).read_bytes() if path else None for path in paths))


def _failure(error: grpc.RpcError) -> Sent:
    code, details, delay = error.code(), error.details() or "", _retry_delay(error)
    message = f"{code.name}: {details}"
    if code in (_Code.RESOURCE_EXHAUSTED, _Code.OUT_OF_RANGE) and delay is None and _ABOUT_SIZE.search(details):
        return Sent(SendStatus.TOO_LARGE, message=message)
    if code in _RETRYABLE or _BROKEN_CONNECTION.search(details):
        return Sent(SendStatus.RETRY, delay, message=message)
    return Sent(SendStatus.REFUSED, message=message)


def _is_answer(error: grpc.RpcError) -> bool:
    details = error.details() or ""
    return error.code() not in _NO_ANSWER and _NOT_GRPC not in details and not _BROKEN_CONNECTION.search(details)


def _retry_delay(error: grpc.RpcError) -> float | None:
    trailers: dict[str, bytes] = dict(error.trailing_metadata() or ())  # type: ignore[arg-type]
    retry = RetryInfo()
    try:
        details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
        if any(detail.Unpack(retry) for detail in details):
            return max(0.0, float(retry.retry_delay.seconds + retry.retry_delay.nanos / 1e9))
    except DecodeError as decode_error:
        logger.debug("Ignoring a backend's unreadable status details: %s", decode_error)
    return None
