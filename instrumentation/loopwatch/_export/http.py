"""Sends spans to a processor's HTTP port."""

import ssl
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Final

from loopwatch._export import otlp
from loopwatch._export.backlog import SendError
from loopwatch._export.channel import ChannelFactory
from loopwatch._export.direct import TIMEOUT_SECONDS, Item

_WORTH_RETRYING: Final = frozenset({408, 429, 502, 503, 504})


class HttpSender:
    """Each request has a connection of its own, so there is none for a forked child to inherit."""

    def __init__(self, channels: ChannelFactory, path: str) -> None:
        self._channels, self._path = channels, path
        self.target = str(channels.address)
        self._tls: ssl.SSLContext | None = None

    def open(self) -> None:
        self._channels.check_token()
        if self._channels.address.tls and self._tls is None:
            trusted = self._channels.trusted()
            self._tls = ssl.create_default_context(cadata=trusted.decode("ascii", "ignore") if trusted else None)

    def send(self, batch: list[Item]) -> int:
        host, port, _ = self._channels.address
        connection = (
            HTTPSConnection(host, port, timeout=TIMEOUT_SECONDS, context=self._tls)
            if self._tls is not None
            else HTTPConnection(host, port, timeout=TIMEOUT_SECONDS)
        )
        headers = {"content-type": "application/x-protobuf", **dict(self._channels.metadata)}
        try:
            connection.request("POST", self._path, otlp.encode(batch), headers)
            response = connection.getresponse()
            reply = response.read()
        except ssl.SSLCertVerificationError as error:
            message = f"its TLS certificate is refused ({error.verify_message}); see LOOPWATCH_TLS_CA"
            raise SendError(message, retry=True, cause="certificate") from error
        except (OSError, HTTPException) as error:
            message = f"{type(error).__name__}; is that the HTTP port of `loopwatch serve`?"
            raise SendError(message, retry=True) from error
        finally:
            connection.close()
        if response.status in (401, 403):
            raise self._channels.refusal()
        if response.status != 200:
            raise SendError(f"it answered with HTTP {response.status}", response.status in _WORTH_RETRYING, "status")
        return otlp.rejected_spans(reply)

    def interrupt(self) -> bool:
        return False

    def close(self) -> None:
        pass
