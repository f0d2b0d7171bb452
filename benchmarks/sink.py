"""An OTLP receiver on loopback that acknowledges every request and keeps nothing."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc


class Sink:
    def __init__(self) -> None:
        self.received = 0  # bytes
        methods = {"Export": grpc.unary_unary_rpc_method_handler(self._export)}
        handlers = [
            grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{service}", methods)
            for service in ("trace.v1.TraceService", "metrics.v1.MetricsService")
        ]
        self.server = grpc.server(ThreadPoolExecutor(1), handlers, options=[("grpc.max_receive_message_length", -1)])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def _export(self, request: bytes, _context: object) -> bytes:
        self.received += len(request)
        return b""


@contextmanager
def running_sink() -> Iterator[str]:
    """The URL of one in a process of its own, which ends when its input does."""
    command = sys.executable, "-m", __name__
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield f"grpc://{process.stdout.readline().strip()}"


if __name__ == "__main__":
    sink = Sink()
    print(sink.address, flush=True)
    sys.stdin.read()
    sink.server.stop(0).wait()
