"""A trace backend that acknowledges every request and keeps nothing."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc


@contextmanager
def running_sink() -> Iterator[str]:
    """Its URL. It has a process of its own, so its CPU is not counted."""
    with subprocess.Popen([sys.executable, "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield f"grpc://127.0.0.1:{int(process.stdout.readline())}"


def _serve_until_input_ends() -> None:
    export = {"Export": grpc.unary_unary_rpc_method_handler(lambda *_: b"")}
    service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", export)
    server = grpc.server(ThreadPoolExecutor(1), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    sys.stdin.read()
    server.stop(0).wait()


if __name__ == "__main__":
    _serve_until_input_ends()
