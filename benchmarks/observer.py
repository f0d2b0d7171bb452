"""A processor at its default settings, forwarding to a backend that takes everything, and watched from outside."""

import logging
import math
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import grpc
import urllib3

from loopwatch_core.config import Settings
from loopwatch_processor.serve.child import ChildProcessor, Scrape

log = logging.getLogger(__name__)

TRACES = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
MEMORY_CEILING_MB = 500
ANSWER_WITHIN = 1.0

_AS_PROMETHEUS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}
_OWN_LINE = re.compile(r"^(?:loopwatch_processor_|process_).*\n", re.MULTILINE)
_PATIENCE = 30.0


class Look(NamedTuple):
    """A time is infinite if there was no good answer."""

    at: float  # on the monotonic clock
    megabytes: float
    peak_megabytes: float  # since the start, by the kernel's count, so that no spike between two looks is missed
    scrape_seconds: float
    health_seconds: float
    lines: int
    self_metrics: Scrape  # the processor's metrics about itself

    def total(self, name: str, **labels: str) -> float:
        return self.self_metrics.total(f"loopwatch_processor_{name}", **labels)


class Observer:
    def __init__(self, processor: ChildProcessor, backend_answers: threading.Event) -> None:
        self.processor = processor
        self.backend_answers = backend_answers  # while it is clear, the backend hangs
        self.looks: list[Look] = []

    def look(self) -> Look:
        scrape_seconds, text = self._get("/metrics")
        health_seconds, _ = self._get("/healthz")
        if self.processor.process.poll() is not None:
            raise RuntimeError(f"The processor has died. Its log:\n{self.processor.log}")
        status = Path(f"/proc/{self.processor.process.pid}/status").read_text()
        now, peak = (int(re.findall(rf"{name}:\s*(\d+) kB", status)[0]) * 1024 / 1e6 for name in ("VmRSS", "VmHWM"))
        self_metrics = Scrape("".join(_OWN_LINE.findall(text)))
        look = Look(time.monotonic(), now, peak, scrape_seconds, health_seconds, text.count("\n"), self_metrics)
        self.looks.append(look)
        return look

    def look_until(self, end: float, every: float) -> Look:
        while True:
            time.sleep(max(0, min(every, end - time.monotonic())))
            if (look := self.look()).at >= end:
                return look

    def _get(self, path: str) -> tuple[float, str]:
        began, url = time.perf_counter(), self.processor.web + path
        try:
            answer = urllib3.request("GET", url, headers=_AS_PROMETHEUS, timeout=_PATIENCE, retries=False)
        except urllib3.exceptions.HTTPError as error:
            log.error("%s did not answer: %s", path, error)
            return math.inf, ""
        return time.perf_counter() - began if answer.status == 200 else math.inf, answer.data.decode()


class _TakesEverything(grpc.GenericRpcHandler):
    def __init__(self) -> None:
        self.answers = threading.Event()
        self.answers.set()

    def service(self, _call: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[bytes, bytes]":
        return grpc.unary_unary_rpc_method_handler(self._export)

    def _export(self, _request: bytes, _context: grpc.ServicerContext) -> bytes:
        self.answers.wait()
        return b""


@contextmanager
def observed(*flags: str) -> Iterator[Observer]:
    """Linux only: memory is read from /proc."""
    handler = _TakesEverything()
    backend = grpc.server(ThreadPoolExecutor(2), [handler])
    forward = "--forward", f"grpc://127.0.0.1:{backend.add_insecure_port('127.0.0.1:0')}"
    timing = "--settle", str(Settings().settle), "--warmup", str(Settings().warmup)  # a child's own are quick
    backend.start()
    try:
        with (
            tempfile.TemporaryDirectory(prefix="loopwatch-bench-") as directory,
            ChildProcessor(Path(directory), *timing, *forward, *flags) as processor,
        ):
            yield Observer(processor, handler.answers)
    finally:
        handler.answers.set()
        backend.stop(0)


def beats(every: float, stopping: threading.Event) -> Iterator[None]:
    """Beats that were missed are made up at once."""
    due = time.monotonic()
    while not stopping.wait(due - time.monotonic()):
        yield
        due += every


def conclude(checks: dict[str, bool]) -> int:
    """Prints each claim with whether it holds, and gives the exit status."""
    print("", *(f"{'ok    ' if holds else 'FAILED'}  {claim}" for claim, holds in checks.items()), sep="\n")
    return int(not all(checks.values()))
