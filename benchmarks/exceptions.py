"""The CPU that watching handlers and clients adds to the app's own code, outside any run and inside a tool.

    python -m benchmarks.exceptions

Handlers are watched on Python 3.12 and later. Pairs of a plain and an instrumented process take turns on one core. Each
figure is the median of the turns' ratios. Inside a tool, it includes all that the call itself costs. It exits with 1 on
a regression.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import sqlite3
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache

CEILING = 1.15  # the figures of docs/benchmarks.md, with room for the noise of a run


def missing_keys() -> None:
    known: dict[int, int] = {}
    for key in range(150_000):
        try:  # noqa: SIM105
            known[key]
        except KeyError:
            pass


def parsing_cells() -> None:
    for cell in ["kettle", "12", "n/a", "1.5"] * 10_000:
        try:
            int(cell)
        except ValueError:
            with contextlib.suppress(ValueError):
                float(cell)


def parsing_json() -> None:
    for line in ['{"id": 1}', "a remark"] * 9_000:
        try:
            json.loads(line)
        except ValueError:
            continue


def deep_raises() -> None:
    def descend(depth: int) -> None:
        if not depth:
            raise ValueError
        descend(depth - 1)

    for _ in range(25_000):
        try:
            descend(10)
        except ValueError:
            continue


def now_and_then() -> None:
    """Too seldom for a site to rest at once: a raise for each thousand missing keys."""
    known: dict[int, int] = {}
    for key in range(120_000):
        try:
            if key % 1000 == 0:
                raise ValueError
            known[key]
        except (KeyError, ValueError):
            continue


def rare_exceptions() -> None:
    for _ in range(150):
        sum(number * number for number in range(5000))
        try:
            int("kettle")
        except ValueError:
            continue


def closed_generators() -> None:
    for _ in range(80_000):
        any(number > 1 for number in (1, 2, 3))


def small_queries() -> None:
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        for number in range(25_000):
            connection.execute("SELECT ?", (number,)).fetchone()


WORKLOADS = [
    missing_keys,
    parsing_cells,
    parsing_json,
    deep_raises,
    now_and_then,
    rare_exceptions,
    closed_generators,
    small_queries,
]
WATCHED_IN_A_TOOL = [small_queries]  # each query is evidence there, so the ceiling is not for it


@cache
def as_tool(work: Callable[[], None]) -> Callable[[], None]:
    import loopwatch

    return loopwatch.tool(work)


def start(core: int, is_instrumented: bool) -> None:
    os.sched_setaffinity(0, {core})
    # As in any app that exports spans. Once a process has a second thread, the C library's locks cost more.
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    if is_instrumented:
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        import loopwatch

        trace.set_tracer_provider(TracerProvider())
        loopwatch.instrument()
        as_tool(closed_generators)()  # the first step starts the watch


def cpu_of(work: Callable[[], None], in_a_tool: bool) -> float:
    run = as_tool(work) if in_a_tool else work
    began = time.thread_time()
    run()
    return time.thread_time() - began


def take_turns(turns: int) -> dict[Callable[[], None], list[list[float]]]:
    """For each workload and turn: its CPU plain, outside any run, and in a tool."""
    core, context = max(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")
    plain, watched = (ProcessPoolExecutor(1, context, start, (core, way)) for way in (False, True))
    ways = ((plain, False), (watched, False), (watched, True))
    with plain, watched:
        return {
            work: [[pool.submit(cpu_of, work, inside).result() for pool, inside in ways] for _ in range(turns)]
            for work in WORKLOADS
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=7, help="two equal processes can differ by a tenth")
    pairs = [take_turns(3) for _ in range(parser.parse_args().pairs)]
    print(f"Python {sys.version.split()[0]}\n{'':20}{'plain':>8}{'outside':>9}{'in a tool':>11}")
    misses = 0
    for work in WORKLOADS:
        took = [turn for pair in pairs for turn in pair[work]]
        outside, inside = (statistics.median(turn[way] / turn[0] for turn in took) for way in (1, 2))
        misses += outside > CEILING or (inside > CEILING and work not in WATCHED_IN_A_TOOL)
        milliseconds = statistics.median(turn[0] for turn in took) * 1e3
        print(f"{work.__name__:20}{milliseconds:5.0f} ms{outside:9.2f}{inside:11.2f}")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
