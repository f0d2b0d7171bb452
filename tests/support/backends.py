"""Fake OTLP backends on loopback. They record what arrives, and fail when told to.

with FakeGrpcBackend() as backend:
    backend.fail(grpc.StatusCode.UNAVAILABLE, times=2)
    ...  # send to backend.url
    (request,) = backend.wait_for(1)
"""

import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

HOST = "127.0.0.1"


class Request(NamedTuple):
    signal: str  # "traces" or "logs"
    payload: bytes
    headers: dict  # names in lower case
    path: str


class Failure(NamedTuple):
    code: object  # a grpc.StatusCode, or an HTTP status
    message: str
    retry_after: object = None
    headers: dict | None = None  # HTTP only


class ServerTls(NamedTuple):
    key_and_chain: Path
    client_ca: Path | None = None  # if set, clients need a certificate from it


class FakeBackend:
    """`requests` holds what was accepted, and `attempts` everything. It can be stopped and started again."""

    def __init__(self, *, tls=None, max_bytes=128 << 20):
        self.port = 0
        self.requests = []
        self.attempts = []
        self.max_bytes = max_bytes
        self._tls = tls
        self._failure, self._failures_left = None, 0
        self._response = b""
        self._changed = threading.Condition()
        self._answering = threading.Event()
        self._answering.set()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._answering.set()
        self.stop()

    def fail(self, code, message="told to fail", *, times=float("inf"), retry_after=None, headers=None):
        with self._changed:
            self._failure, self._failures_left = Failure(code, message, retry_after, headers), times

    def hang(self):
        self._answering.clear()

    def recover(self):
        with self._changed:
            self._failures_left = 0
        self._answering.set()

    def report_partial_success(self, rejected, message):
        partial_success = {"rejected_spans": rejected, "error_message": message}
        self._response = ExportTraceServiceResponse(partial_success=partial_success).SerializeToString()

    def spans(self):
        """Every accepted span, parsed."""
        parsed = [
            ExportTraceServiceRequest.FromString(each.payload) for each in self.requests if each.signal == "traces"
        ]
        resources = [resource for request in parsed for resource in request.resource_spans]
        return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]

    def wait_until(self, condition, timeout=30):
        with self._changed:
            assert self._changed.wait_for(condition, timeout), f"gave up after {len(self.attempts)} requests"

    def wait_for(self, count, timeout=30):
        self.wait_until(lambda: len(self.requests) >= count, timeout)
        return list(self.requests)

    def _receive(self, request):
        """Records the request, and returns the Failure to answer with, if any."""
        self._answering.wait()
        with self._changed:
            self._changed.notify_all()
            self.attempts.append(request)
            if self._failures_left:
                self._failures_left -= 1
                return self._failure
            if len(request.payload) > self.max_bytes:
                return Failure(self._TOO_LARGE, "message larger than max")
            self.requests.append(request)
            return None


class FakeGrpcBackend(FakeBackend):
    _TOO_LARGE = grpc.StatusCode.RESOURCE_EXHAUSTED

    @property
    def url(self):
        return f"{'grpcs' if self._tls else 'grpc'}://{HOST}:{self.port}"

    def start(self):
        services = [
            grpc.method_handlers_generic_handler(
                f"opentelemetry.proto.collector.{service}",
                {"Export": grpc.unary_unary_rpc_method_handler(partial(self._export, signal, service))},
            )
            for signal, service in (("traces", "trace.v1.TraceService"), ("logs", "logs.v1.LogsService"))
        ]
        options = [("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)]
        self._server = grpc.server(ThreadPoolExecutor(4), services, options=options)
        if self._tls:
            self.port = self._server.add_secure_port(f"{HOST}:{self.port}", self._credentials())
        else:
            self.port = self._server.add_insecure_port(f"{HOST}:{self.port}")
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def _credentials(self):
        pem = self._tls.key_and_chain.read_bytes()
        client_ca = self._tls.client_ca and self._tls.client_ca.read_bytes()
        return grpc.ssl_server_credentials([(pem, pem)], client_ca, require_client_auth=bool(client_ca))

    def _export(self, signal, service, payload, context):
        failure = self._receive(Request(signal, payload, dict(context.invocation_metadata()), service))
        if not failure:
            return self._response
        if failure.retry_after is not None:
            retry = RetryInfo()
            retry.retry_delay.FromMilliseconds(round(failure.retry_after * 1000))
            status = Status(code=failure.code.value[0], message=failure.message)
            status.details.add().Pack(retry)
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        return context.abort(failure.code, failure.message)


class FakeHttpBackend(FakeBackend):
    _TOO_LARGE = 413

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://{HOST}:{self.port}"

    def start(self):
        self._server = ThreadingHTTPServer((HOST, self.port), _Handler)
        self._server.backend = self
        self._server.connections = self.connections = []
        if self._tls:
            self._server.socket = self._ssl_context().wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in self.connections:
            with suppress(OSError):  # the client has closed it already
                connection.shutdown(socket.SHUT_RDWR)

    def _ssl_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._tls.key_and_chain)
        if self._tls.client_ca:
            context.load_verify_locations(self._tls.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
        return context


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(ConnectionError):  # a client that gave up waiting
            super().handle()

    def do_POST(self):
        payload = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        signal = self.path.partition("?")[0].rpartition("/")[2]
        failure = self.server.backend._receive(Request(signal, payload, headers, self.path))
        if not failure:
            self._reply(200, self.server.backend._response, {})
            return
        retry = {} if failure.retry_after is None else {"Retry-After": str(failure.retry_after)}
        self._reply(failure.code, Status(message=failure.message).SerializeToString(), retry | (failure.headers or {}))

    def _reply(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/x-protobuf", "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Keeps test output quiet."""
