"""Endpoints as people write them: `host:port`, or a grpc://, grpcs://, http:// or https:// URL."""

from collections.abc import Mapping
from typing import Final, NamedTuple
from urllib.parse import SplitResult, urlsplit

_PROCESSOR_PORTS: Final = {"": 4317, "grpc": 4317, "http": 4317, "grpcs": 443, "https": 443}


class Endpoint(NamedTuple):
    """A server to connect to. Its `str()` is `host:port`, and is safe to log."""

    host: str
    port: int
    tls: bool = False

    def __str__(self) -> str:
        return authority(self.host, self.port)


def authority(host: str, port: int) -> str:
    """`host:port`, with an IPv6 address in brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def parse_endpoint(text: str) -> Endpoint:
    """A processor's endpoint. Raises ValueError, whose message may quote a password."""
    return (as_http(text) or split_endpoint(text, _PROCESSOR_PORTS))[0]


def as_http(text: str) -> tuple[Endpoint, str] | None:
    """The server and the path for traces, if it can only mean OTLP over HTTP: gRPC has no paths, and another port."""
    try:
        endpoint, url = split_endpoint(text.strip(), {"": 4317, "http": 80, "https": 443})
    except ValueError:  # it is gRPC's, or whoever connects will complain of it
        return None
    path = url.path.rstrip("/")
    if endpoint.port == 4318 or (path and endpoint.port != 4317):
        return endpoint, path.removesuffix("/v1/traces") + "/v1/traces"
    return None


def split_endpoint(text: str, ports: Mapping[str, int | None]) -> tuple[Endpoint, SplitResult]:
    """An endpoint with the rest of its URL. `ports` has each allowed scheme's default port. Raises ValueError."""
    url = urlsplit(text if "://" in text else f"//{text}")
    if url.scheme not in ports or not url.hostname or " " in url.hostname:
        raise ValueError("no host, or an unknown scheme")
    if not (port := ports[url.scheme] if url.port is None else url.port):
        raise ValueError("no port")
    return Endpoint(url.hostname, port, url.scheme in ("grpcs", "https")), url
