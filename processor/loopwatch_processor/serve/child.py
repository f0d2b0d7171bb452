"""`loopwatch serve` as a child process on free loopback ports, for the demo, the benchmarks and the tests."""

import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Final

import urllib3
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

log = logging.getLogger(__name__)

_READY: Final = re.compile(r"OTLP/gRPC on (\S+), OTLP/HTTP on (\S+), metrics at (\S+)/metrics")
_ANY_PORT: Final = "127.0.0.1:0"
_PATIENCE: Final = 60.0


class Scrape:
    """The parsed answer of /metrics."""

    def __init__(self, text: str) -> None:
        self.samples: list[Sample] = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def select(self, name: str, **labels: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.name == name and labels.items() <= sample.labels.items()]

    def total(self, name: str, **labels: str) -> float:
        return sum(sample.value for sample in self.select(name, **labels))


def clean_environment() -> dict[str, str]:
    """The environment without the user's own settings, which would send a child's spans to their real backends."""
    ours = ("LOOPWATCH_", "OTEL_", "LANGSMITH_", "LANGCHAIN_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | {"LANGSMITH_TRACING": "false", "no_grpc_proxy": "127.0.0.1,localhost"}


class ChildProcessor:
    """A running `loopwatch serve`.

    Keeps its data and its log in `directory`. Later flags override the free ports and the quick timing.
    """

    def __init__(self, directory: Path, *flags: str, environment: Mapping[str, str] | None = None) -> None:
        self._log = directory / "serve.log"
        ports = "--grpc", _ANY_PORT, "--http", _ANY_PORT, "--web", _ANY_PORT
        command = sys.executable, "-m", "loopwatch_processor", "serve", *ports, "--settle", "0.3", "--warmup", "0"
        with self._log.open("wb") as output:
            self.process = subprocess.Popen(
                [*command, *flags], cwd=directory, env=clean_environment() | dict(environment or {}), stderr=output
            )
        try:
            self._wait(lambda: _READY.search(self.log) is not None, "start")
        except BaseException:
            self.kill()
            raise
        self.grpc, self.http, self.web = _READY.findall(self.log)[0]

    def __enter__(self) -> "ChildProcessor":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def scrape(self) -> Scrape:
        return Scrape(urllib3.request("GET", f"{self.web}/metrics", timeout=_PATIENCE).data.decode())

    def wait_for(self, condition: Callable[[Scrape], object], every: float = 0.05) -> Scrape:
        """The first scrape that meets the condition."""
        scrapes: list[Scrape] = []

        def is_met() -> bool:
            scrapes[:] = [self.scrape()]
            return bool(condition(scrapes[0]))

        self._wait(is_met, "show the expected metrics", every)
        return self.scrape()  # afresh: the one that met it may have caught a trace half counted

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(_PATIENCE)
        except subprocess.TimeoutExpired:
            log.error("the processor did not stop when asked, and is killed")
            return self.kill()

    def kill(self) -> int:
        self.process.kill()
        return self.process.wait()

    def _wait(self, is_done: Callable[[], bool], what: str, every: float = 0.05) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not is_done():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The processor did not {what}. Its log:\n{self.log}")
            time.sleep(every)
