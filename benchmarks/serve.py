"""How fast `loopwatch serve` is beside the read-all baseline, how it scales, and what it takes when idle.

    python -m benchmarks.serve

Linux only: the processor's CPU time and memory come from its own /metrics. It exits with 1 if a floor is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.workload import Prompts, Workload
from loopwatch_processor.serve.child import ChildProcessor

SPEED_FLOOR = 0.4
GROWTH_CEILING = 1.5  # CPU per span, at ten times the size
IDLE_CEILING_MB = 100
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class Load(NamedTuple):
    batches: list[bytes]
    spans: int


def load(runs: int, tool_calls: int = 4, prompts: Prompts = "new") -> Load:
    return Load(Workload(1, tool_calls, prompts).batches(runs), runs * (2 * tool_calls + 2))


class Costs(NamedTuple):
    """CPU seconds per span."""

    baseline: float
    serve: float

    @property
    def ratio(self) -> float:
        return self.baseline / self.serve


class ReadAll:
    """The baseline: parse with the stock classes, and read every attribute."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.spans = 0

    def __call__(self, batch: bytes) -> None:
        began = time.thread_time()
        for resource_spans in ExportTraceServiceRequest.FromString(batch).resource_spans:
            for scope_spans in resource_spans.scope_spans:
                for span in scope_spans.spans:
                    _ = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
                self.spans += len(scope_spans.spans)
        self.seconds += time.thread_time() - began


def measure(work: Load) -> Costs:
    """The processor is timed from its first request until it has counted every step.

    The baseline reads each batch between two sends, so that whatever else slows the machine slows both.
    """
    read_all = ReadAll()
    with (
        tempfile.TemporaryDirectory() as directory,
        ChildProcessor(Path(directory), "--settle", "1s") as processor,
        grpc.insecure_channel(processor.grpc) as channel,
    ):
        export = channel.unary_unary(EXPORT)
        export(b"")
        before = processor.scrape().total("process_cpu_seconds_total")
        for batch in work.batches:
            export(batch)
            read_all(batch)
            read_all(batch)  # twice, to take about as long as the processor does
        done = processor.wait_for(lambda scrape: scrape.total("loopwatch_steps_total") == work.spans, every=1.5)
        if not done.total("loopwatch_signals_total") or done.total("loopwatch_processor_errors_total"):
            raise RuntimeError(f"The processor did not judge the load properly:\n{processor.log}")
        return Costs(read_all.seconds / read_all.spans, (done.total("process_cpu_seconds_total") - before) / work.spans)


def idle_megabytes() -> float:
    with tempfile.TemporaryDirectory() as directory, ChildProcessor(Path(directory)) as processor:
        time.sleep(2)
        return processor.scrape().total("process_resident_memory_bytes") / 1e6


def speed(name: str, work: Load, rounds: int) -> bool:
    costs = sorted((measure(work) for _ in range(rounds)), key=lambda each: each.ratio)
    median = costs[len(costs) // 2]
    ratio, baseline, ours = median.ratio, 1 / median.baseline, 1 / median.serve
    print(
        f"{name} ({len(work.batches[0]) / 1000:.0f} KB a batch): {ratio:.2f} x the baseline "
        f"({ours / 1000:.1f}k and {baseline / 1000:.1f}k spans per CPU-second)"
    )
    return ratio >= SPEED_FLOOR


def growth(name: str, small: Load, large: Load) -> bool:
    ratio = measure(small).ratio / measure(large).ratio
    print(f"{name} ({small.spans:,} to {large.spans:,} spans): {ratio:.2f} x the CPU per span")
    return ratio <= GROWTH_CEILING


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=6_144, help="agent runs of 10 spans in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--speed-only", action="store_true")
    args = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the processor inherits it: one core for both
    met = [
        speed("tool results alone", load(args.runs, prompts="absent"), args.rounds),
        speed("prompts hold what is new", load(args.runs), args.rounds),
        speed("prompts hold the whole history", load(args.runs, prompts="whole"), args.rounds),
    ]
    if not args.speed_only:
        met.append(growth("ten times the spans", load(2_048), load(20_480)))
        met.append(growth("one trace, ten times longer", load(1, tool_calls=10_000), load(1, tool_calls=100_000)))
        idle = idle_megabytes()
        print(f"idle: {idle:.0f} MB resident")
        met.append(idle < IDLE_CEILING_MB)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
