"""Each gives a function that exports one request, and returns once it is acknowledged."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import grpc
import urllib3

Export = Callable[[bytes], object]

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_PATIENCE = 120
_compressed = cache(partial(gzip.compress, compresslevel=6))  # once for all rounds; 6 is the Collector's level


@contextmanager
def over_grpc(address: str) -> Iterator[Export]:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield partial(channel.unary_unary(EXPORT), timeout=_PATIENCE)


@contextmanager
def over_http_with_gzip(address: str) -> Iterator[Export]:
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    with urllib3.connection_from_url(f"http://{address}", timeout=_PATIENCE, retries=False) as pool:

        def export(batch: bytes) -> None:
            response = pool.urlopen("POST", "/v1/traces", _compressed(batch), headers)
            if response.status != 200:
                raise RuntimeError(f"The request was refused with HTTP {response.status}: {response.data!r}")

        yield export
