"""OTLP over gRPC. Requests stay raw bytes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Final

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from loopwatch_core.errors import UsageError
from loopwatch_processor.common.access import Access
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.listen import ListenAddress, Tls
from loopwatch_processor.transport.listen.sockets import bind_sockets
from loopwatch_processor.transport.receive.encodings import encoding_of, inflate
from loopwatch_processor.transport.receive.grpc_reader import ExportReader
from loopwatch_processor.transport.receive.intake import Intake
from loopwatch_processor.transport.receive.refusals import (
    MAX_REQUEST_BYTES,
    NO_METRICS,
    RETRY_AFTER_SECONDS,
    PushedBack,
    Refusal,
    TooLarge,
    Unauthenticated,
)
from loopwatch_processor.transport.receive.size_limits import SMALL_REQUEST

OPTIONS: Final = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Older releases of gRPC inflate a whole bomb before they look at its size, so that is done here.
    ("grpc.per_message_decompression", 0),
)


class Inflating(grpc.ServerInterceptor):
    """Decompresses for the other services on the port. Their messages are small, and they parse them at once."""

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler is None or handler.request_deserializer is None:
            return handler
        return handler._replace(request_deserializer=partial(_parsed, handler.request_deserializer))


def _parsed(parse: Callable[[bytes], Any], message: bytes) -> Any:
    """gRPC logs what this raises, and answers INTERNAL."""
    if encoding := encoding_of(message):
        message = inflate(message, encoding, lambda _: None, SMALL_REQUEST)
    if len(message) > SMALL_REQUEST:
        raise TooLarge(f"is over {SMALL_REQUEST >> 20} MiB")
    return parse(message)


_FLAG = "--grpc"
_WORKERS = 64  # started on demand; they mostly wait, for a place to read in or for the same fsync
_KINDS = {
    "/opentelemetry.proto.collector.trace.v1.TraceService/Export": BatchKind.TRACES,
    "/opentelemetry.proto.collector.logs.v1.LogsService/Export": BatchKind.LOGS,
}
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # with it, two servers share a port without a word, and each gets some of the spans
    *OPTIONS,
)


class GrpcReceiver:
    """The OTLP/gRPC server.

    Binds at once, so that a taken port is reported before anything starts.

    Each of `services` adds servicers to the server. Those check access themselves, with `authorization_in`.
    """

    def __init__(
        self,
        address: ListenAddress,
        intake: Intake,
        access: Access | None = None,
        tls: Tls | None = None,
        services: Iterable[Callable[[grpc.Server], object]] = (),
    ) -> None:
        self._intake = intake
        self._reader = ExportReader()
        self._started = False
        free = _check_free(address)
        self._workers = ThreadPoolExecutor(_WORKERS, thread_name_prefix="otlp-grpc")
        handlers = [_AuthHandler(access or Access(), intake), *self._services()]
        self._server = grpc.server(self._workers, handlers, [Inflating()], options=_OPTIONS)
        for add_servicers in services:
            add_servicers(self._server)
        try:
            for each in free:
                if tls:
                    self._server.add_secure_port(str(each), _credentials(tls))
                else:
                    self._server.add_insecure_port(str(each))
        except RuntimeError as error:
            raise UsageError(
                f"Cannot listen on {address} ({_FLAG}): another program has just taken the port. Choose another."
            ) from error
        self.address = ListenAddress(address.host, free[0].port)

    def start(self) -> None:
        self._server.start()
        self._started = True

    def stop(self, grace: float) -> None:
        """Stops listening, and gives requests in progress `grace` seconds to finish."""
        if not self._started:
            self.start()  # gRPC frees the port only of a server that has run
        self._server.stop(grace).wait()
        self._workers.shutdown(wait=False, cancel_futures=True)

    def _services(self) -> list[grpc.GenericRpcHandler]:
        """They take a stream of one message, so that it is read only when there is room for it."""
        exports: dict[str, Callable[[Iterator[bytes], grpc.ServicerContext], bytes]] = {
            "trace.v1.TraceService": partial(self._export, BatchKind.TRACES),
            "logs.v1.LogsService": partial(self._export, BatchKind.LOGS),
            "metrics.v1.MetricsService": _refuse_metrics,
        }
        return [
            grpc.method_handlers_generic_handler(
                f"opentelemetry.proto.collector.{service}", {"Export": grpc.stream_unary_rpc_method_handler(export)}
            )
            for service, export in exports.items()
        ]

    def _export(self, kind: BatchKind, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            with self._intake.counting("grpc", kind) as reservation:
                return self._intake.accept(Batch(kind, self._reader.read(messages, context, reservation))).to_protobuf()
        except Refusal as refusal:
            if isinstance(refusal, PushedBack):
                context.set_trailing_metadata(_retry_metadata(refusal))
            context.abort(refusal.grpc_code, str(refusal))


class _AuthHandler(grpc.GenericRpcHandler):
    """Takes over each export that lacks the token. The request is never read."""

    def __init__(self, access: Access, intake: Intake) -> None:
        self._access = access
        self._intake = intake

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        kind = _KINDS.get(handler_call_details.method)
        if kind is None or self._access.allows("agent", authorization_in(handler_call_details.invocation_metadata)):
            return None
        return grpc.stream_unary_rpc_method_handler(partial(self._refuse, kind))

    def _refuse(self, kind: BatchKind, _unread: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            with self._intake.counting("grpc", kind):
                raise Unauthenticated
        except Refusal as refusal:
            context.abort(refusal.grpc_code, str(refusal))


def _credentials(tls: Tls) -> grpc.ServerCredentials:
    """gRPC asks before each handshake whether the certificate has changed."""
    presented = [tls.key_and_chain]

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        if presented[0] is tls.key_and_chain:
            return None
        presented[0] = tls.key_and_chain
        return grpc.ssl_server_certificate_configuration(presented)

    first = grpc.ssl_server_certificate_configuration(presented)
    return grpc.dynamic_ssl_server_credentials(first, renewed)  # type: ignore[arg-type]  # None means no change


def authorization_in(metadata: Iterable[Any] | None) -> str | None:
    """What `Access` asks for, from a call's metadata."""
    return next((str(value) for name, value in metadata or () if name == "authorization"), None)


def _check_free(address: ListenAddress) -> list[ListenAddress]:
    """Binds and releases first: gRPC logs its own failure, hides the cause, and settles for one address family."""
    listeners = bind_sockets(address, _FLAG)
    free = [ListenAddress(*listener.getsockname()[:2]) for listener in listeners]
    for listener in listeners:
        listener.close()
    return free


def _refuse_metrics(_unread: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
    context.abort(grpc.StatusCode.UNIMPLEMENTED, NO_METRICS)


def _retry_metadata(refusal: Refusal) -> tuple[tuple[str, bytes], ...]:
    retry = RetryInfo(retry_delay={"seconds": RETRY_AFTER_SECONDS})
    status = Status(code=refusal.grpc_code.value[0], message=str(refusal))
    status.details.add().Pack(retry)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),  # the only place the Python SDK looks
    )
