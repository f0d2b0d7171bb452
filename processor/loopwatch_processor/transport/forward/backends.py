"""Opens the OTLP backend that a URL names."""

import logging
from collections.abc import Mapping

from loopwatch_processor.otlp.batch import Batch
from loopwatch_processor.transport.forward.grpc_backend import GrpcBackend
from loopwatch_processor.transport.forward.http_backend import HttpBackend
from loopwatch_processor.transport.forward.target import (
    TIMEOUT_SECONDS,
    Backend,
    ForwardTarget,
    SendStatus,
    Sent,
    TlsFiles,
    parse_target,
)

__all__ = ["Backend", "open_backend"]

logger = logging.getLogger(__name__)


def open_backend(
    url: str,
    protocol: str | None,
    headers: Mapping[str, str],
    ca_file: str | None,
    cert_file: str | None,
    key_file: str | None,
    *,
    timeout: float = TIMEOUT_SECONDS,
) -> Backend:
    """Checks the settings, and raises UsageError if they are bad. It connects only when it first sends."""
    target = parse_target(url, protocol, headers, TlsFiles(ca_file or None, cert_file or None, key_file or None))
    if target.protocol == "grpc":
        return GrpcBackend(target, timeout)
    if target.protocol == "http":
        return HttpBackend(target, timeout)
    return _DetectingBackend(target, timeout)


class _DetectingBackend:
    """For http://host:port, which OpenTelemetry's settings use for both protocols."""

    def __init__(self, target: ForwardTarget, timeout: float) -> None:
        self._http = HttpBackend(target, timeout)
        self._grpc = GrpcBackend(target, timeout)
        self._detected: Backend | None = None

    def __str__(self) -> str:
        return str(self._detected or self._http)

    def send(self, batch: Batch) -> Sent:
        if self._detected:
            return self._detected.send(batch)
        sent = self._http.send(batch)
        if sent.status is SendStatus.DELIVERED:
            self._detected = self._http
        elif self._http.looks_like_grpc:
            return self._try_grpc(batch) or sent
        return sent

    def close(self) -> None:
        self._http.close()
        self._grpc.close()

    def _try_grpc(self, batch: Batch) -> Sent | None:
        sent = self._grpc.send(batch)
        if not self._grpc.has_answered:
            self._grpc.close()  # or it would keep redialling what may be an HTTP server
            return None
        logger.info("%s speaks only gRPC, so forwarding goes to %s.", self._http, self._grpc)
        self._http.close()
        self._detected = self._grpc
        return sent
