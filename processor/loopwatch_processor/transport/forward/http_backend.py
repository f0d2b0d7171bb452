"""Sends batches over OTLP/HTTP, as protobuf."""

import logging
import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any

import urllib3
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from urllib3.exceptions import HTTPError, ProtocolError, SSLError

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.forward.target import ForwardTarget, SendStatus, Sent, delivered
from loopwatch_processor.transport.forward.window import MOST_AT_ONCE

logger = logging.getLogger(__name__)

# OTLP's retryable codes, and 401 and 403: once a token is fixed, nothing should have been lost.
_RETRYABLE = {401, 403, 429, 502, 503, 504}
# How gRPC servers and their load balancers turn down plain HTTP, when they answer it at all.
_WRONG_PROTOCOL = {415, 426, 464, 505}
_NO_SUCH_PATH = {404, 405, 501}
_MAX_REPLY_BYTES = 64 << 10


class HttpBackend:
    def __init__(self, target: ForwardTarget, timeout: float) -> None:
        self._target = target
        self._headers = {**target.headers, "content-type": "application/x-protobuf"}
        options: dict[str, Any] = {"timeout": urllib3.Timeout(connect=timeout, read=timeout), "maxsize": MOST_AT_ONCE}
        self._pool = (
            urllib3.HTTPSConnectionPool(target.host, target.port, ssl_context=target.tls.ssl_context(), **options)
            if target.tls
            else urllib3.HTTPConnectionPool(target.host, target.port, **options)
        )
        self.looks_like_grpc = False  # the last attempt failed as it would against a gRPC server

    def __str__(self) -> str:
        return f"{self._pool.scheme}://{self._target.authority}{self._target.path}"

    def send(self, batch: Batch) -> Sent:
        try:
            response, body = self._post(batch)
        except (HTTPError, OSError) as error:
            self.looks_like_grpc = isinstance(error, ProtocolError | SSLError)
            return self._target.safe_to_log(Sent(SendStatus.RETRY, message=str(error)))
        self.looks_like_grpc = response.status in _WRONG_PROTOCOL or _has_type(response, "application/grpc")
        sent = _interpret(response, body)
        if batch.kind is BatchKind.LOGS and response.status in _NO_SUCH_PATH:
            sent = sent._replace(status=SendStatus.UNWANTED)
        return self._target.safe_to_log(sent)

    def close(self) -> None:
        self._pool.close()

    def _post(self, batch: Batch) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        signal = "logs" if batch.kind is BatchKind.LOGS else "traces"
        url = f"{self._target.path}/v1/{signal}" + (f"?{self._target.query}" if self._target.query else "")
        response = self._pool.urlopen(
            "POST", url, batch.payload, self._headers, retries=False, redirect=False, preload_content=False
        )
        try:
            return response, response.read(_MAX_REPLY_BYTES)
        finally:
            response.close()  # drops the connection only if some of the reply is unread
            response.release_conn()


def _interpret(response: urllib3.BaseHTTPResponse, body: bytes) -> Sent:
    code = response.status
    if _has_type(response, "application/grpc"):
        return Sent(SendStatus.RETRY, message=f"HTTP {code} from a gRPC server; forward to it over gRPC")
    if 200 <= code < 300:
        # A web UI answers 200 on any path. Taking that for delivery would lose every span in silence.
        if body and _has_type(response, "text/html"):
            return Sent(SendStatus.REFUSED, message=f"HTTP {code} with a web page; this is not an OTLP endpoint")
        return delivered(body)
    if 300 <= code < 400:
        return Sent(SendStatus.REFUSED, message=f"HTTP {code}: redirects are not followed; forward to the final URL")
    message = f"HTTP {code}: {_error_text(response, body) or response.reason}"
    if code in _RETRYABLE:
        return Sent(SendStatus.RETRY, _retry_delay(response.headers.get("Retry-After", "")), message=message)
    too_large = code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    return Sent(SendStatus.TOO_LARGE if too_large else SendStatus.REFUSED, message=message)


def _has_type(response: urllib3.BaseHTTPResponse, media_type: str) -> bool:
    return response.headers.get("Content-Type", "").lower().startswith(media_type)


def _error_text(response: urllib3.BaseHTTPResponse, body: bytes) -> str:
    if _has_type(response, "application/x-protobuf"):
        try:
            return str(Status.FromString(body).message)
        except DecodeError as error:
            logger.debug("A backend's error is not a Status, so it is shown as text: %s", error)
    return body.decode(errors="replace")


def _retry_delay(header: str) -> float | None:
    """Retry-After holds seconds or a date."""
    try:
        if header.strip().isdecimal():
            return float(int(header))
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError) as error:
        logger.debug("Ignoring a backend's unreadable Retry-After: %s", error)
        return None
