"""Measures Arize Phoenix, from its first request until its spans are in its SQLite database."""

import multiprocessing
import os
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.serve import cpu
from benchmarks.serve.baseline import ReadAll
from benchmarks.serve.loads import Load, Skipped
from benchmarks.serve.network import enter_own_network
from benchmarks.serve.processor import Costs
from benchmarks.serve.senders import over_grpc
from benchmarks.workload import BATCH

PROGRAM = Path(__file__).resolve().parents[2] / ".venv-phoenix" / "bin" / "phoenix"
_BATCHES = 2
_GRPC_PORT, _WEB_PORT = 4317, 6006  # always free in a new namespace
_PATIENCE = 300
_SETTINGS = {
    "PHOENIX_GRPC_PORT": str(_GRPC_PORT),
    "PHOENIX_PORT": str(_WEB_PORT),
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
}


def measure(load: Load) -> Costs:
    """On the load's first batches only, as all of them would take minutes."""
    if not PROGRAM.exists():
        raise Skipped("Phoenix is not installed; `make .venv-phoenix/.ready` installs it")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        return fresh_process.submit(_measure, load.batches[: 1 + _BATCHES]).result()


def _measure(batches: list[bytes]) -> Costs:
    read_all = ReadAll()
    with (
        tempfile.TemporaryDirectory() as directory,
        _in_own_network(Path(directory)) as phoenix,
        over_grpc(f"127.0.0.1:{_GRPC_PORT}") as export,
    ):
        warm_up, *timed = batches
        export(warm_up)
        phoenix.wait(lambda: phoenix.stored_spans() >= BATCH, "store its first batch")
        before = cpu.seconds(phoenix.process.pid)
        for batch in timed:
            export(batch)
            read_all(batch)
        spans = read_all.spans

        def is_stored() -> bool:
            read_all(warm_up)  # the baseline is taken all along
            return phoenix.stored_spans() >= BATCH + spans

        phoenix.wait(is_stored, "store every span")
        return Costs(read_all.seconds / read_all.spans, {"all": (cpu.seconds(phoenix.process.pid) - before) / spans})


class _Phoenix:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        own = {"PATH": os.defpath, "HOME": str(directory), "PHOENIX_WORKING_DIR": str(directory)}
        with (directory / "log").open("wb") as log:
            self.process = subprocess.Popen([PROGRAM, "serve"], env=own | _SETTINGS, stdout=log, stderr=log)

    def stored_spans(self) -> int:
        with closing(sqlite3.connect(f"file:{self._directory}/phoenix.db?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM spans").fetchone()[0]

    def wait(self, is_done: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not is_done():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Phoenix did not {what}. Its log:\n{(self._directory / 'log').read_text()}")
            time.sleep(0.25)


@contextmanager
def _in_own_network(directory: Path) -> Iterator[_Phoenix]:
    """Its gRPC port listens on every interface, whatever its settings say. This process joins it there, to send."""
    try:
        enter_own_network()
    except OSError as error:
        raise Skipped(f"Phoenix needs a network namespace, and none can be made here ({error.strerror})") from None
    phoenix = _Phoenix(directory)
    try:
        phoenix.wait(lambda: _listens(_GRPC_PORT) and _listens(_WEB_PORT), "start")
        yield phoenix
    finally:
        phoenix.process.kill()
        phoenix.process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
