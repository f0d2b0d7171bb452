"""The target of forwarding (its URL, headers and TLS files), and what one attempt to send there can come to.

No message here repeats a URL or a header's value, since either can hold a secret.
"""

import re
import ssl
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import SplitResult, unquote_to_bytes

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from loopwatch_core.config.endpoints import authority, split_endpoint
from loopwatch_core.errors import UsageError
from loopwatch_processor.otlp.batch import Batch

TIMEOUT_SECONDS = 10.0


class SendStatus(Enum):
    DELIVERED = "delivered"
    RETRY = "retry"  # the same batch may succeed later
    TOO_LARGE = "too_large"  # its parts may succeed
    REFUSED = "refused"  # it never will
    UNWANTED = "unwanted"  # the backend takes no logs at all


class Sent(NamedTuple):
    status: SendStatus
    retry_after: float | None = None  # seconds, if the backend named a delay
    rejected: int = 0  # spans or log records that the backend left out of a delivered batch
    message: str = ""  # one line, safe to log


class Backend(Protocol):
    """Several threads may send at once, after the first answer. Its `str()` is safe to log."""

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


_GRPC_PORT = 4317
_HTTP_PORT = 4318
_DEFAULT_PORTS = {"": None, "grpc": _GRPC_PORT, "grpcs": 443, "http": 80, "https": 443}
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f.]*:[0-9a-f:.]+", re.ASCII)
_HEADER_NAME = re.compile(r"[0-9a-z_.-]+")  # what both gRPC and HTTP allow
_HEADER_VALUE = re.compile(r"[ -~]*")
_OWN_HEADERS = {"content-encoding", "content-length", "content-type", "te", "transfer-encoding"}
_MIN_SECRET_LENGTH = 6
_MAX_MESSAGE_LENGTH = 400


class TlsFiles(NamedTuple):
    ca: str | None
    cert: str | None
    key: str | None

    def ssl_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        if self.cert:
            context.load_cert_chain(self.cert, self.key, password="")  # without one, OpenSSL would prompt
        return context


@dataclass(frozen=True)
class ForwardTarget:
    protocol: str | None  # None if only trying can tell
    host: str
    port: int
    path: str  # what comes before /v1/traces
    tls: TlsFiles | None
    query: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @property
    def authority(self) -> str:
        return authority(self.host, self.port)

    def safe_to_log(self, sent: Sent) -> Sent:
        """Backends and client libraries quote what they were sent, tokens included."""
        if not sent.message:
            return sent
        message = sent.message
        words = re.split(r"[ &=]", " ".join([*self.headers.values(), self.query]))
        for secret in sorted(words, key=len, reverse=True):
            if len(secret) >= _MIN_SECRET_LENGTH:
                message = message.replace(secret, "***")
        printable = "".join(each if each.isprintable() else " " for each in message[:_MAX_MESSAGE_LENGTH])
        return sent._replace(message=printable.strip())


def parse_target(url: str, protocol: str | None, headers: Mapping[str, str], files: TlsFiles) -> ForwardTarget:
    parts, port = _split(url.strip())
    protocol = _choose_protocol(parts, port, protocol)
    if protocol == "grpc" and (parts.path.strip("/") or parts.query):
        raise UsageError("A gRPC --forward URL takes no path or query. Remove it, or forward over HTTP.")
    is_secure = parts.scheme in ("grpcs", "https") or (not parts.scheme and any(files))
    _check_tls_files(files, is_secure)
    return ForwardTarget(
        protocol=protocol,
        host=parts.hostname or "",
        port=port,
        path=parts.path.rstrip("/").removesuffix("/v1/traces"),
        tls=files if is_secure else None,
        query=parts.query,
        headers=_basic_auth(parts) | _checked_headers(headers),
    )


def _split(url: str) -> tuple[SplitResult, int]:
    bad_url = UsageError(
        "The --forward URL is not valid. Write HOST:PORT, grpc://HOST:PORT, grpcs://HOST:PORT, "
        "http://HOST:PORT or https://HOST:PORT, with special characters percent-encoded."
    )
    try:
        endpoint, parts = split_endpoint(url, _DEFAULT_PORTS)
    except ValueError:
        raise bad_url from None
    # An "@" in the path is the end of a password with a "/" in it.
    is_encoded = re.fullmatch(r"[!-~]+", url) and "@" not in parts.path + parts.query + parts.fragment
    if not (is_encoded and _HOST.fullmatch(endpoint.host)):
        raise bad_url
    return parts, endpoint.port


def _choose_protocol(parts: SplitResult, port: int, asked: str | None) -> str | None:
    if asked:
        if asked not in ("grpc", "http"):
            raise UsageError(f"The forwarding protocol must be grpc or http, not {asked!r}.")
        return asked
    if parts.scheme not in ("http", "https"):
        return "grpc"
    if parts.path.strip("/") or parts.query:
        return "http"
    return {_GRPC_PORT: "grpc", _HTTP_PORT: "http"}.get(port)


def _basic_auth(parts: SplitResult) -> dict[str, str]:
    if parts.username is None:
        return {}
    credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return {"authorization": f"Basic {b64encode(credentials).decode()}"}


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    checked = {name.strip().lower(): value.strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name):
            raise UsageError("A forwarding header's name may hold only letters, digits, '-', '_' and '.'.")
        if name in _OWN_HEADERS:
            raise UsageError(f"loopwatch sets the forwarding header {name} itself. Remove it.")
        if not _HEADER_VALUE.fullmatch(value):
            raise UsageError(f"The value of the forwarding header {name} must be one line of printable ASCII.")
    return checked


def _check_tls_files(files: TlsFiles, is_secure: bool) -> None:
    """Loads them now: gRPC would only fail each handshake later."""
    if not any(files):
        return
    if not is_secure:
        raise UsageError("TLS files are set, but the --forward URL is not encrypted. Use grpcs:// or https://.")
    if files.key and not files.cert:
        raise UsageError("A client key for forwarding needs its certificate too.")
    paths = [path for path in files if path]
    try:
        for path in paths:
            Path(path).read_bytes()  # the ssl module does not say which file is missing
        files.ssl_context()
    except ssl.SSLError as error:
        raise UsageError(
            f"Cannot use {', '.join(paths)} for forwarding: {error}. "
            "They must be PEM, and the key must be unencrypted and belong to the certificate."
        ) from error
    except OSError as error:
        raise UsageError(f"Cannot read the TLS file {error.filename}: {error.strerror}.") from error
