"""The CPU that loopwatch adds to a LangGraph agent, beside two other instrumentors, and its memory over many calls.

    python -m benchmarks.agent_overhead

It needs requirements/frameworks.txt, and Linux. Each instrumentor has a process of its own and its default settings.
They take turns on one core, so that whatever else slows the machine slows all. The time includes export: the same
SDK provider, batch processor and OTLP exporter for each, to a receiver on loopback. It exits with 1 on a regression.
"""

import argparse
import gc
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.sink import Sink

BARE, OURS, OURS_DIRECT = "no instrumentor", "loopwatch", "loopwatch, LOOPWATCH_ENDPOINT"
OFFICIAL, OPENINFERENCE = "official GenAI", "OpenInference"
MODULES = {
    OFFICIAL: "opentelemetry.instrumentation.genai.langchain",
    OPENINFERENCE: "openinference.instrumentation.langchain",
}
# Times what the others add: the figures of docs/benchmarks.md, with room for the noise of a run.
RUN_CEILINGS = {OURS: {OFFICIAL: 1.0, OPENINFERENCE: 0.35}, OURS_DIRECT: {OFFICIAL: 0.8, OPENINFERENCE: 0.3}}
CALL_CEILINGS = {OURS: {OFFICIAL: 1.4, OPENINFERENCE: 0.7}, OURS_DIRECT: {OFFICIAL: 0.8, OPENINFERENCE: 0.4}}
GROWTH_CEILING_MB = 5.0
CALLS_PER_GRAPH = 100


class Subject:
    """The agent, in a process with one instrumentor."""

    def __init__(self, instrumentor: str, endpoint: str) -> None:
        from langchain_core.tools import tool

        from tests.support.langgraph_agents import QUESTION, call, pipeline, prebuilt_agent, scripted

        @tool
        def get_weather(city: str) -> dict[str, Any]:
            """The weather in a city."""
            if city.endswith("!"):
                return {"status": "error", "message": f"the station in {city} timed out"}
            return {"city": city, "temperature": 3.5, "wind": {"speed": 12, "from": "NW"}, "sky": "overcast"}

        script = [call("get_weather", city=city) for city in ("Oslo", "Bergen", "Tromsø")]
        self.agent = prebuilt_agent(scripted(*script, "It is 3.5 degrees.", by_history=True), [get_weather])
        self.tool, self.question, self.graph_of = get_weather, QUESTION, pipeline
        self.flush = instrument(instrumentor, endpoint)

    def in_a_node(self, work: Callable[[], None]) -> None:
        self.graph_of(worker=lambda state: work()).invoke(self.question)

    def call_tool(self, numbers: range, failing: bool = False) -> None:
        for number in numbers:
            self.tool.invoke({"city": f"City {number}{'!' if failing and number % 10 == 0 else ''}"})


def instrument(instrumentor: str, endpoint: str) -> Callable[[], object]:
    """Returns the function that sends what is waiting."""
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    import loopwatch

    if instrumentor == OURS_DIRECT:
        os.environ["LOOPWATCH_ENDPOINT"] = endpoint
        loopwatch.instrument()
        return lambda: loopwatch.flush(60)
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, insecure=True), max_queue_size=65_536))
    trace.set_tracer_provider(provider)
    if instrumentor == OURS:
        loopwatch.instrument()
    elif instrumentor in MODULES:
        import_module(MODULES[instrumentor]).LangChainInstrumentor().instrument(tracer_provider=provider)
    return provider.force_flush


# These run in the subjects' processes.

subject: Subject


def start_subject(instrumentor: str, endpoint: str) -> None:
    global subject
    subject = Subject(instrumentor, endpoint)
    gc.freeze()  # a full collection of all that was imported would land on one round in many


def time_tool_calls(count: int) -> float:
    began = time.process_time()
    subject.in_a_node(lambda: subject.call_tool(range(count)))
    subject.flush()
    return (time.process_time() - began) / count


def time_runs(count: int) -> float:
    began = time.process_time()
    for _ in range(count):
        subject.agent.invoke(subject.question)
    subject.flush()
    return (time.process_time() - began) / count


def memory_growth(calls: int, in_one_run: bool) -> float:
    """Megabytes, from the first fifth of the calls to the last. A tenth of them fail."""
    sizes = []

    def work() -> None:
        for first in range(0, calls, CALLS_PER_GRAPH):
            numbers = range(first, first + CALLS_PER_GRAPH)
            if in_one_run:
                subject.call_tool(numbers, failing=True)
            else:
                subject.in_a_node(lambda numbers=numbers: subject.call_tool(numbers, failing=True))
            sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6)

    subject.in_a_node(work) if in_one_run else work()
    return sizes[-1] - sizes[len(sizes) // 5]


# These run in the benchmark's own.


@contextmanager
def subjects(sink: Sink) -> Iterator[dict[str, ProcessPoolExecutor]]:
    context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(ProcessPoolExecutor(1, context, start_subject, (name, sink.address)))
            for name in (BARE, OURS, OURS_DIRECT, OFFICIAL, OPENINFERENCE)
        }


def added_seconds(
    processes: dict[str, ProcessPoolExecutor], sink: Sink, timer: Callable[[int], float], count: int, rounds: int
) -> dict[str, float]:
    """The median of what each adds within a round. For `BARE`, its whole time. A first round only warms up."""
    names, times = list(processes), {name: [] for name in processes}
    for number in range(rounds + 1):
        shift = number % len(names)
        for name in names[shift:] + names[:shift]:
            before = sink.received
            times[name].append(processes[name].submit(timer, count).result())
            if (sink.received > before) == (name == BARE):
                raise RuntimeError(f"The spans that arrived do not fit {name}.")
    bare = times.pop(BARE)[1:]
    added = {name: [own - base for own, base in zip(each[1:], bare, strict=True)] for name, each in times.items()}
    return {name: statistics.median(each) for name, each in {BARE: bare, **added}.items()}


def report(title: str, ceilings: dict[str, dict[str, float]], added: dict[str, float]) -> bool:
    print(f"{title}: {added.pop(BARE) * 1e6:,.0f} µs of CPU with no instrumentor")
    met = True
    for name, seconds in added.items():
        ratios = {other: seconds / added[other] for other in ceilings.get(name, ())}
        missed = any(added[other] <= 0 or ratio > ceilings[name][other] for other, ratio in ratios.items())
        shown = ", ".join(f"{ratio:.2f} x {other}" for other, ratio in ratios.items())
        print(f"  {name:<30} {seconds * 1e6:>+8,.0f} µs  {shown}{'  WORSE' if missed else ''}".rstrip())
        met = met and not missed
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--calls", type=int, default=100_000, help="tool calls for the memory check; 0 skips it")
    args = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("LOOPWATCH_", "OTEL_", "LANGCHAIN_", "LANGSMITH_"))]:
        del os.environ[name]
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    sink = Sink()
    with subjects(sink) as processes:
        met = [
            report("a tool call", CALL_CEILINGS, added_seconds(processes, sink, time_tool_calls, 500, args.rounds)),
            report(
                "a run of 4 model and 3 tool calls",
                RUN_CEILINGS,
                added_seconds(processes, sink, time_runs, 30, args.rounds),
            ),
        ]
        for in_one_run in (False, True) if args.calls else ():
            growth = processes[OURS_DIRECT].submit(memory_growth, args.calls, in_one_run).result()
            met.append(growth < GROWTH_CEILING_MB)
            shape = "in one run" if in_one_run else f"in runs of {CALLS_PER_GRAPH}"
            print(f"memory over {args.calls:,} calls {shape}: {growth:+.1f} MB{'' if met[-1] else '  WORSE'}")
    sink.server.stop(None)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
