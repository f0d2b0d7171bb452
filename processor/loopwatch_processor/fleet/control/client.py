"""The commands' client of the control service. It does not load the store, so that a command starts quickly."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, NamedTuple

import grpc

from loopwatch_core.breakers.fleet.policy import BreakerId
from loopwatch_core.config import Settings
from loopwatch_core.config.endpoints import Endpoint, parse_endpoint
from loopwatch_core.errors import UsageError
from loopwatch_processor.transport.listen.sockets import ListenAddress
from loopwatch_proto import control_pb2 as pb
from loopwatch_proto.control import ControlStub


def name_in(message: pb.BreakerId) -> BreakerId:
    return BreakerId(message.service, message.environment, message.tool, message.key)


TIMEOUT: Final = 15.0
_LOOPBACK: Final = ("localhost", "127.0.0.1", "::1")


class Client(NamedTuple):
    stub: ControlStub
    metadata: tuple[tuple[str, str], ...]


class ControlChannel(NamedTuple):
    channel: grpc.Channel
    metadata: tuple[tuple[str, str], ...]
    address: Endpoint


@contextmanager
def connect(settings: Settings) -> Iterator[Client]:
    """A failed call raises UsageError."""
    endpoint, token = settings.control_endpoint or settings.endpoint, settings.admin_token or settings.token
    channel, metadata, address = open_channel(settings, endpoint, token)
    with channel:
        try:
            yield Client(ControlStub(channel), metadata)
        except grpc.RpcError as error:
            raise UsageError(_explained(error, address)) from error


def open_channel(settings: Settings, endpoint: str | None, token: str | None) -> ControlChannel:
    """With no endpoint, to where `serve` listens with these settings."""
    address = _target(settings, endpoint)
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):  # gRPC's own error would quote it
        raise UsageError("The token must be one line of printable ASCII.")
    options = [("grpc.enable_http_proxy", int(address.host not in _LOOPBACK)), ("grpc.max_receive_message_length", -1)]
    if address.tls:
        channel = grpc.secure_channel(str(address), grpc.ssl_channel_credentials(_trusted(settings)), options)
    else:
        channel = grpc.insecure_channel(str(address), options)
    return ControlChannel(channel, (("authorization", f"Bearer {token}"),) if token else (), address)


def _target(settings: Settings, text: str | None) -> Endpoint:
    if not text:
        host, port = ListenAddress.parse(settings.grpc)
        return Endpoint("localhost" if host in ("0.0.0.0", "::") else host, port, bool(settings.tls_cert))
    try:
        endpoint = parse_endpoint(text)
    except ValueError:  # its message could quote a password
        raise UsageError("The endpoint must be HOST:PORT, or a grpc://, grpcs://, http:// or https:// URL.") from None
    return endpoint if "://" in text else endpoint._replace(tls=bool(settings.tls_ca))


def _trusted(settings: Settings) -> bytes | None:
    """None stands for the public authorities."""
    if not settings.tls_ca:
        return None
    try:
        return Path(settings.tls_ca).expanduser().read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise UsageError(f"Cannot read {settings.tls_ca} (tls_ca): {error.strerror}.") from error


def _explained(error: grpc.RpcError, address: Endpoint) -> str:
    code, details = error.code().name, error.details() or ""
    if code in ("INVALID_ARGUMENT", "FAILED_PRECONDITION"):
        return details
    if code == "UNAUTHENTICATED":
        return f"{details} Set LOOPWATCH_ADMIN_TOKEN, or LOOPWATCH_TOKEN to list."
    if code == "PERMISSION_DENIED":
        return f"{details} Set LOOPWATCH_ADMIN_TOKEN to the processor's."
    if code == "UNIMPLEMENTED":
        return f"{address} answers, but is no loopwatch processor. Give --endpoint the processor's own gRPC address."
    if code == "DEADLINE_EXCEEDED":
        return f"The processor at {address} did not answer within {TIMEOUT:g} s. A change may yet be made."
    tls = (
        "Does it use TLS, and does LOOPWATCH_TLS_CA name" if address.tls else "If it uses TLS, set LOOPWATCH_TLS_CA to"
    )
    return (
        f"Cannot reach a processor at {address} ({code}). Start `loopwatch serve`, or give --endpoint its gRPC "
        f"address. {tls} its certificate's issuer{'?' if address.tls else '.'}"
    )
