"""Passes a drill's spans on to the real processor."""

from collections.abc import Sequence
from typing import Final

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.fleet.control import client

_EXPORT: Final = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_SPANS_AT_ONCE: Final = 256


def check(settings: Settings) -> None:
    """Before the agent is run for nothing."""
    send(settings, [b""])


def send(settings: Settings, requests: Sequence[bytes]) -> None:
    """With the agent's token, as that is the one to be proved."""
    channel, metadata, address = client.open_channel(settings, settings.endpoint, settings.token)
    with channel:
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_EXPORT)
        for at in range(0, len(requests), _SPANS_AT_ONCE):
            try:  # requests that are joined are one request
                reply = export(b"".join(requests[at : at + _SPANS_AT_ONCE]), timeout=client.TIMEOUT, metadata=metadata)
            except grpc.RpcError as error:
                raise UsageError(_explained(error, str(address), address.tls)) from error
            if rejected := ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans:
                raise UsageError(f"The processor at {address} rejected {rejected} of the drill's spans.")


def _explained(error: grpc.RpcError, address: str, is_secure: bool) -> str:
    code = error.code().name
    if code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
        return f"The processor at {address} refused the drill's spans. Set LOOPWATCH_TOKEN to its token."
    tls = "does LOOPWATCH_TLS_CA name its certificate's issuer" if is_secure else "does it need an https:// endpoint"
    return f"Cannot send to a processor at {address} ({code}). Is `loopwatch serve` running there, and {tls}?"
