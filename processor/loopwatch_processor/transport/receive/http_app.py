"""OTLP over HTTP, as a WSGI app."""

import io
import json
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any, BinaryIO, NamedTuple

from google.rpc.status_pb2 import Status

from loopwatch_processor.common.access import Access
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.listen import WsgiApp
from loopwatch_processor.transport.receive.encodings import ENCODINGS, inflate
from loopwatch_processor.transport.receive.intake import Intake, Receipt
from loopwatch_processor.transport.receive.refusals import (
    MAX_REQUEST_BYTES,
    NO_METRICS,
    RETRY_AFTER_SECONDS,
    Abandoned,
    FromWebPage,
    Invalid,
    Refusal,
    TooLarge,
    Unauthenticated,
    Unsupported,
)
from loopwatch_processor.transport.receive.size_limits import MemoryReservation

_PIECE_BYTES = 256 << 10


def read_body(environ: dict[str, Any], reservation: MemoryReservation) -> bytes:
    encoding = environ.get("HTTP_CONTENT_ENCODING", "").strip().lower()
    if encoding in ("", "identity"):
        return _read_raw(environ, reservation)
    if encoding not in ENCODINGS:
        raise Unsupported(f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, zstd, snappy or none.")
    return inflate(_read_raw(environ, reservation), encoding, reservation.grow)


def _read_raw(environ: dict[str, Any], reservation: MemoryReservation) -> bytes:
    try:
        if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
            return _read_to_end(environ["wsgi.input"], reservation)
        return _read_declared(environ["wsgi.input"], int(environ.get("CONTENT_LENGTH") or 0), reservation)
    except ValueError as error:
        raise Invalid(f"The body cannot be read: {error}") from error
    except OSError as error:
        raise Abandoned from error


def _read_to_end(stream: BinaryIO, reservation: MemoryReservation) -> bytes:
    data = _read_up_to(stream, MAX_REQUEST_BYTES + 1, reservation)
    if len(data) > MAX_REQUEST_BYTES:
        raise TooLarge
    return data


def _read_declared(stream: BinaryIO, length: int, reservation: MemoryReservation) -> bytes:
    if length > MAX_REQUEST_BYTES:
        raise TooLarge
    data = _read_up_to(stream, length, reservation)
    if len(data) != length:
        raise Invalid(f"The body has {len(data)} bytes, but Content-Length says {length}.")
    return data


def _read_up_to(stream: BinaryIO, size: int, reservation: MemoryReservation) -> bytes:
    data = io.BytesIO()
    while size > 0 and (piece := stream.read(min(size, _PIECE_BYTES))):
        reservation.grow(len(piece))
        size -= data.write(piece)
    return data.getvalue()


_PROTOBUF = "application/x-protobuf"
_JSON = "application/json"
_TEXT = "text/plain; charset=utf-8"
_MEDIA_TYPES = {_PROTOBUF: _PROTOBUF, "application/protobuf": _PROTOBUF, _JSON: _JSON}
_KINDS = {"/v1/traces": BatchKind.TRACES, "/v1/logs": BatchKind.LOGS}
_REJECTED_KEYS = {BatchKind.TRACES: "rejectedSpans", BatchKind.LOGS: "rejectedLogRecords"}
_STATUS_HEADERS = {
    HTTPStatus.UNAUTHORIZED: [("WWW-Authenticate", 'Bearer realm="loopwatch"')],
    HTTPStatus.METHOD_NOT_ALLOWED: [("Allow", "POST")],
    HTTPStatus.SERVICE_UNAVAILABLE: [("Retry-After", str(RETRY_AFTER_SECONDS))],
}
_WRONG_PATH = (
    "This is loopwatch's OTLP/HTTP port: POST spans to /v1/traces and logs to /v1/logs. "
    "Prometheus metrics are on the --web port."
)


class _HttpReply(NamedTuple):
    status: HTTPStatus
    body: bytes


def otlp_http_app(intake: Intake, access: Access | None = None) -> WsgiApp:
    """The WSGI app that receives OTLP over HTTP."""

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        declared_type = environ.get("CONTENT_TYPE", "").partition(";")[0].strip().lower()
        media_type = _MEDIA_TYPES.get(declared_type, _TEXT)  # any other sender is likely a person with curl
        status, body = _route(intake, access or Access(), environ, media_type)
        headers = [("Content-Type", media_type), ("Content-Length", str(len(body))), *_STATUS_HEADERS.get(status, [])]
        start_response(f"{status.value} {status.phrase}", headers)
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    return app


def _route(intake: Intake, access: Access, environ: dict[str, Any], media_type: str) -> _HttpReply:
    # An endpoint setting with a trailing slash often gives //v1/traces.
    path = "/" + environ.get("PATH_INFO", "").strip("/")
    kind = _KINDS.get(path)
    if kind is None:
        return _error(HTTPStatus.NOT_FOUND, NO_METRICS if path == "/v1/metrics" else _WRONG_PATH, media_type)
    if environ["REQUEST_METHOD"] != "POST":
        return _error(HTTPStatus.METHOD_NOT_ALLOWED, f"{path} takes only POST, from an OTLP exporter.", media_type)
    try:
        with intake.counting("http", kind) as reservation:
            _check_sender(access, environ)
            return _HttpReply(HTTPStatus.OK, _export(intake, kind, environ, media_type, reservation))
    except Refusal as refusal:
        return _error(refusal.http_status, str(refusal), media_type)


def _check_sender(access: Access, environ: dict[str, Any]) -> None:
    if not access.allows("agent", environ.get("HTTP_AUTHORIZATION")):
        raise Unauthenticated
    # A browser names the origin of every POST, even that of a page whose own name was pointed at loopback.
    if "HTTP_ORIGIN" in environ and access.allows("agent", None):
        raise FromWebPage


def _export(
    intake: Intake, kind: BatchKind, environ: dict[str, Any], media_type: str, reservation: MemoryReservation
) -> bytes:
    if media_type == _PROTOBUF:
        return intake.accept(Batch(kind, read_body(environ, reservation))).to_protobuf()
    if media_type == _JSON:
        return _receipt_as_json(intake.accept_json(kind, read_body(environ, reservation)), kind)
    raise Unsupported(f"Set Content-Type to {_PROTOBUF} or {_JSON}.")


def _receipt_as_json(receipt: Receipt, kind: BatchKind) -> bytes:
    if not receipt.rejected:
        return b"{}"
    partial_success = {_REJECTED_KEYS[kind]: str(receipt.rejected), "errorMessage": receipt.message}
    return json.dumps({"partialSuccess": partial_success}).encode()


def _error(status: HTTPStatus, message: str, media_type: str) -> _HttpReply:
    if media_type == _PROTOBUF:
        return _HttpReply(status, Status(message=message).SerializeToString())
    if media_type == _JSON:
        return _HttpReply(status, json.dumps({"message": message}).encode())
    return _HttpReply(status, f"{message}\n".encode())
