"""Another process's CPU time, in all and by what its threads do. Linux only."""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

# For a child's environment, so that its threads have names.
_STARTUP = str(Path(__file__).with_name("startup"))
NAMED_THREADS = {"PYTHONPATH": os.pathsep.join(filter(None, (_STARTUP, os.environ.get("PYTHONPATH"))))}

# How the names of each stage's threads begin. A request's own thread also writes it to the journal.
_THREADS = {
    "gRPC": ("event_engine", "grpc", "default-exec", "lifeguard", "timer", "Thread-"),
    "receive and journal": ("otlp-grpc", "CP Server", "http "),
    "judge": ("judge",),
    "store": ("store",),
    "forward": ("forward",),
}
STAGES = (*_THREADS, "other")


def seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wait_until_idle(pid: int) -> None:
    """Until it takes under a tenth of a core."""
    before = 0.0
    while (now := seconds(pid)) - before > 0.02:
        before = now
        time.sleep(0.25)


def seconds_by_stage(pid: int) -> Counter[str]:
    """What threads that have ended took is under `other`."""
    stages: Counter[str] = Counter()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            name, nanoseconds = (thread / "comm").read_text(), int((thread / "schedstat").read_text().split()[0])
            for stage, beginnings in _THREADS.items():
                if name.startswith(beginnings):
                    stages[stage] += nanoseconds / 1e9
    stages["other"] = seconds(pid) - stages.total()
    return stages
