"""OTLP over gRPC. Requests stay raw bytes."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Final

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from loopwatch_core.errors import UsageError
from loopwatch_processor.common import limits
from loopwatch_processor.common.access import Access
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.listen import ListenAddress, Tls, request_reader
from loopwatch_processor.transport.listen.sockets import bind_sockets
from loopwatch_processor.transport.receive.intake import Intake
from loopwatch_processor.transport.receive.refusals import (
    MAX_REQUEST_BYTES,
    NO_METRICS,
    RETRY_AFTER_SECONDS,
    Abandoned,
    PushedBack,
    Refusal,
    TooLarge,
    Unauthenticated,
)
from loopwatch_processor.transport.receive.size_limits import SMALL_REQUEST, MemoryReservation, encoding_of, inflate

OPTIONS: Final = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Older releases of gRPC inflate a whole bomb before they look at its size, so that is done here.
    ("grpc.per_message_decompression", 0),
)
# How many messages are read at once, by what their connection sent last.
LARGE_OR_NEW_AT_ONCE: Final = 2
QUICK_AT_ONCE: Final = 3
SLOW_AT_ONCE: Final = 8
LARGE_BYTES: Final = 8 << 20
SLOW_SECONDS: Final = 0.2
_CONNECTIONS_REMEMBERED: Final = 10_000
_LOOK_EVERY: Final = 0.5
_ALMOST_DUE: Final = 0.1  # a sender's own clock starts earlier than ours


class ExportReader:
    """gRPC tells a message's size only when all of it is in memory, so only a few can be read at once.

    Each connection waits among those like it, or a few slow links would hold up every sender.
    """

    def __init__(self) -> None:
        self._large_or_new, self._quick, self._slow = map(_Places, (LARGE_OR_NEW_AT_ONCE, QUICK_AT_ONCE, SLOW_AT_ONCE))
        self._places_of: dict[str, _Places] = {}

    def read(self, messages: Iterator[bytes], context: grpc.ServicerContext, reservation: MemoryReservation) -> bytes:
        peer = context.peer()
        places = self._places_of.get(peer, self._large_or_new)
        began = time.monotonic()  # before the wait, during which gRPC gathers the message
        places.take()
        try:
            message = places.first(messages, context)
            self._remember(peer, len(message), time.monotonic() - began)
            reservation.grow(len(message))
            return inflate(message, encoding, reservation.grow) if (encoding := encoding_of(message)) else message
        finally:
            places.give_back()

    def _remember(self, peer: str, size: int, seconds: float) -> None:
        if len(self._places_of) >= _CONNECTIONS_REMEMBERED:  # gRPC does not say when one has closed
            self._places_of.clear()
        if size > LARGE_BYTES:
            self._places_of.pop(peer, None)
        else:
            self._places_of[peer] = self._slow if seconds > SLOW_SECONDS else self._quick


class _Places:
    """A slow sender is cut off only when another needs its place."""

    def __init__(self, count: int) -> None:
        self._free = threading.Semaphore(count)
        self._reading_since: dict[grpc.ServicerContext, float] = {}

    def take(self) -> None:
        while not self._free.acquire(timeout=_LOOK_EVERY):
            self._cut_off_the_slow()

    def give_back(self) -> None:
        self._free.release()

    def first(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if not context.is_active():
            raise Abandoned
        self._reading_since[context] = time.monotonic()
        try:
            return next(messages)
        except (StopIteration, grpc.RpcError) as error:
            # gRPC has refused it for its size, and does not say so. A sender that hangs up halfway looks the same.
            left = context.time_remaining()
            is_late = context not in self._reading_since or (left is not None and left < _ALMOST_DUE)
            raise Abandoned if is_late else TooLarge from error
        finally:
            self._reading_since.pop(context, None)

    def _cut_off_the_slow(self) -> None:
        for context, since in self._reading_since.copy().items():
            if (
                time.monotonic() - since > request_reader.PATIENCE
                and self._reading_since.pop(context, None) is not None
            ):
                limits.hit("request_time")
                context.cancel()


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
_WORKERS = 32  # started on demand; they mostly wait, for a place to read in or for the same fsync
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
                    self._server.add_secure_port(str(each), grpc.ssl_server_credentials([(tls.key, tls.certificates)]))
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
