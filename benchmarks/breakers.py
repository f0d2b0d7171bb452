"""How soon a fleet breaker protects another process, and what feeding it costs the processor.

    python -m benchmarks.breakers

It exits with 1 if the 99th percentile, from the tripping call's end to the block, is a second or more.
"""

import argparse
import math
import random
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.fleet_agent import AgentProcess
from benchmarks.workload import Workload
from loopwatch_core.config import Settings
from loopwatch_processor.fleet.breakers.fleet import Fleet
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.store.database import Database

CEILING_SECONDS = 1.0
DEFAULTS = Settings()


def time_to_block(failing: AgentProcess, other: AgentProcess, tool: str) -> float:
    """The other process calls every 10 ms with bad arguments, which count neither for nor against the tool."""
    for _ in range(DEFAULTS.fleet_failures_running - 1):
        failing.call(tool, "down")
    other.begin(tool, "misused", until_blocked=True)
    time.sleep(random.uniform(0.05, 0.3))  # out of step with the processor's timers
    tripped, blocked = failing.call(tool, "down"), other.outcome()
    if blocked.ran or not tripped.ran:
        raise RuntimeError(f"The breaker for {tool} did not open at the expected call.")
    return blocked.ended - tripped.ended


def times_to_block(trips: int) -> list[float]:
    with (
        tempfile.TemporaryDirectory() as directory,
        ChildProcessor(Path(directory), "--settle", f"{DEFAULTS.settle}s") as processor,
        AgentProcess(processor.grpc) as failing,
        AgentProcess(processor.grpc) as other,
    ):
        for agent in (failing, other):
            agent.call("warm_up", "up")
        processor.wait_for(lambda scrape: scrape.total("loopwatch_processor_watchers") == 2)
        return sorted(time_to_block(failing, other, f"tool_{number}") for number in range(trips))


def feeding_cost() -> float:
    """CPU seconds per span, with every tool healthy. Two spans in five are tool calls."""
    arrivals = []
    pipeline = Pipeline(DEFAULTS.rules, NO_HURRY, [])
    pipeline.on_arrival = lambda trace_id, records, _: arrivals.append((trace_id, records))
    for payload in Workload(1, 4, "absent").batches(2_048):
        pipeline.add(Batch(BatchKind.TRACES, payload), 0)
    now = time.time()
    for _, records in arrivals:
        records[:] = [record for record in records if record.verdict.outcome != "failed"]
        for record in records:
            record.start, record.end = int((now - 2) * 1e9), int((now - 1) * 1e9)
    on_arrival, costs = Fleet(DEFAULTS, Database.in_memory(), lambda: now).on_arrival, []
    for _ in range(9):
        began = time.thread_time()
        for trace_id, records in arrivals:
            on_arrival(trace_id, records, now)
        costs.append(time.thread_time() - began)
    return sorted(costs)[len(costs) // 2] / sum(len(records) for _, records in arrivals)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trips", type=int, default=200)
    trips = parser.parse_args().trips
    print(f"feeding the breakers: {feeding_cost() * 1e6:.2f} µs a span")
    times = times_to_block(trips)
    median, p99 = (times[math.ceil(share * trips) - 1] for share in (0.5, 0.99))
    print(
        f"from the tripping call's end to the block in another process, over {trips} trips: "
        f"median {median * 1000:.0f} ms, p99 {p99 * 1000:.0f} ms, slowest {times[-1] * 1000:.0f} ms"
    )
    return 0 if p99 < CEILING_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
