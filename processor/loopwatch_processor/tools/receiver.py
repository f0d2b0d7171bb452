"""A private OTLP receiver on loopback, for the spans of a program that a command runs."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Final

import grpc

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.receive.refusals import MAX_REQUEST_BYTES

_SERVICE: Final = "opentelemetry.proto.collector.trace.v1.TraceService"


@contextmanager
def receiving(take: Callable[[Batch], object]) -> Iterator[str]:
    """Yields its endpoint. `take` gets one batch at a time."""
    lock = threading.Lock()

    def export(request: bytes, _context: grpc.ServicerContext) -> bytes:
        with lock:
            take(Batch(BatchKind.TRACES, request))
        return b""

    service = grpc.method_handlers_generic_handler(_SERVICE, {"Export": grpc.unary_unary_rpc_method_handler(export)})
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_REQUEST_BYTES)]
    with ThreadPoolExecutor(2) as workers:
        server = grpc.server(workers, [service], options=options)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"grpc://127.0.0.1:{port}"  # the scheme keeps TLS off, whatever `tls_ca` says
        finally:
            server.stop(grace=5).wait()
