"""The agent's gRPC channel to the processor, with its TLS and its token. Importing this loads no gRPC."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal

from loopwatch._export.backlog import SendError
from loopwatch_core.config import Settings
from loopwatch_core.config.endpoints import Endpoint, as_http

if TYPE_CHECKING:
    import grpc

Cause = Literal["silent", "token", "certificate", "ca_file", "not_tls", "not_grpc"]

_WORTH_RETRYING: Final = frozenset({"ABORTED", "CANCELLED", "DEADLINE_EXCEEDED", "UNAVAILABLE"})
_HOLD_OFF_SECONDS: Final = 60.0
_TOKEN: Final = re.compile(r"[ -~]+")
# gRPC says why a connection failed only in words.
_BAD_CERTIFICATE: Final = re.compile(r"CERTIFICATE_VERIFY_FAILED|certificate verif", re.IGNORECASE)
_WRONG_NAME: Final = re.compile(r"not in peer certificate|hostname verification", re.IGNORECASE)
_NO_HANDSHAKE: Final = re.compile(r"WRONG_VERSION_NUMBER|handshake", re.IGNORECASE)
_SPEAKS_HTTP: Final = re.compile(r"http1|Expected SETTINGS frame", re.IGNORECASE)
_HUNG_UP: Final = re.compile(r"socket closed|connection reset|end of tcp stream|broken pipe", re.IGNORECASE)


class ChannelError(SendError):
    """Its message is for the user, and never holds the token.

    With a `hold_off`, close the channel for that many seconds: gRPC prints each failed handshake to the app's stderr.
    """

    def __init__(self, cause: Cause, message: str, retry: bool = False, hold_off: float = 0.0) -> None:
        super().__init__(message, retry, cause)
        self.hold_off = hold_off


@dataclass(frozen=True)
class ChannelFactory:
    """Opens channels to one endpoint, and explains their errors."""

    address: Endpoint
    token: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    http_path: str | None = None  # set if the endpoint is the processor's HTTP port

    @classmethod
    def of(cls, address: Endpoint, settings: Settings) -> "ChannelFactory":
        """`tls_ca` turns TLS on, unless the endpoint's scheme says otherwise."""
        if settings.tls_ca and "://" not in (settings.endpoint or ""):
            address = address._replace(tls=True)
        _, http_path = as_http(settings.endpoint or "") or (None, None)
        return cls(address, (settings.token or "").strip() or None, settings.tls_ca, http_path)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        """For every call."""
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def check_token(self) -> None:
        if self.token and not _TOKEN.fullmatch(self.token):  # a library's own error would quote it
            raise ChannelError("token", "the token must be one line of printable ASCII; check LOOPWATCH_TOKEN")

    def refusal(self) -> ChannelError:
        what = "it refused the token" if self.token else "it asks for a token"
        return ChannelError("token", f"{what}; set LOOPWATCH_TOKEN to the processor's")

    def open(self) -> "grpc.Channel":
        """It connects at the first call. Raises ChannelError if the token or `tls_ca` cannot be used."""
        import grpc

        self.check_token()
        options = [
            ("grpc.max_reconnect_backoff_ms", 2000),  # the default is two minutes
            ("grpc.max_receive_message_length", 64 * 1024**2),  # a service's policies and lessons come as one message
            ("grpc.use_local_subchannel_pool", 1),  # no connection of the app, or of a parent process
            ("grpc.enable_http_proxy", int(self.address.host not in ("localhost", "127.0.0.1", "::1"))),
        ]
        if self.address.tls:
            return grpc.secure_channel(str(self.address), grpc.ssl_channel_credentials(self.trusted()), options)
        return grpc.insecure_channel(str(self.address), options)

    def explain(self, error: "grpc.RpcError") -> ChannelError:
        code, details = error.code().name, error.details() or ""
        if code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
            return self.refusal()
        if code == "UNAVAILABLE" and self.address.tls and (failure := self._tls_failure(details)):
            return failure
        question = "is `loopwatch serve` running there?"
        if _SPEAKS_HTTP.search(details):
            message = "it speaks HTTP and not gRPC; name the gRPC port, or end the endpoint in /v1/traces"
            return ChannelError("not_grpc", message, retry=True)
        if not self.address.tls and _HUNG_UP.search(details):
            question += " If it uses TLS, write the endpoint as https://HOST:PORT"
        return ChannelError("silent", f"{code}; {question}", retry=code in _WORTH_RETRYING)

    def _tls_failure(self, details: str) -> ChannelError | None:
        """Each is worth a retry, as it can be put right at the processor."""
        if _WRONG_NAME.search(details):
            message = f"its TLS certificate is not for {self.address.host}; use a name that the certificate holds"
            return ChannelError("certificate", message, retry=True, hold_off=_HOLD_OFF_SECONDS)
        if _BAD_CERTIFICATE.search(details):
            message = "its TLS certificate is not trusted, or has expired; set LOOPWATCH_TLS_CA to its issuer's"
            return ChannelError("certificate", message, retry=True, hold_off=_HOLD_OFF_SECONDS)
        if _NO_HANDSHAKE.search(details):
            message = (
                "the TLS handshake failed; if the processor has no tls_cert, write the endpoint as grpc://HOST:PORT"
            )
            is_lasting = "WRONG_VERSION_NUMBER" in details  # a restart can break one handshake too
            return ChannelError("not_tls", message, retry=True, hold_off=_HOLD_OFF_SECONDS if is_lasting else 0.0)
        return None

    def trusted(self) -> bytes | None:
        """None stands for the public authorities."""
        if not self.ca_file:
            return None
        try:
            certificates = Path(self.ca_file).expanduser().read_bytes()
        except OSError as error:
            message = f"cannot read {self.ca_file}: {error.strerror}; check LOOPWATCH_TLS_CA"
            raise ChannelError("ca_file", message) from error
        if b"-----BEGIN CERTIFICATE-----" not in certificates:
            raise ChannelError("ca_file", f"{self.ca_file} holds no PEM certificate; check LOOPWATCH_TLS_CA")
        return certificates.removeprefix(b"\xef\xbb\xbf")
