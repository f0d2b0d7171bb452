"""Whether the processor's memory levels off, and /metrics stays quick, under a load in which no name comes twice.

    python -m benchmarks.soak [--length 20m] [--rate 2000]

Every run has a trace id, a conversation, an agent and tools of its own, and every request a version of its own. One
call in ten fails, every run is evaluated, and the root of every third run never comes.
It exits with 1 if a check fails.
"""

import argparse
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.observer import ANSWER_WITHIN, LOGS, MEMORY_CEILING_MB, TRACES, Look, beats, conclude, observed
from benchmarks.request_templates import RequestTemplates, Variety
from benchmarks.senders import over_grpc
from loopwatch_core.config import seconds

VARIETY = Variety(services=4, unique_names=True, rootless=1 / 3, evaluated=True)
# Tables that are emptied a half at a time make a saw's teeth, so it is peaks that are compared.
LEVEL = 0.02  # by which the last quarter's peak may exceed the earlier peak
_LOOK_EVERY = 5.0
_ROWS = 10
_ROW = "{:>7}  {:>10}  {:>11}  {:>9}  {:>7}  {:>6}  {:>16}"


def send(address: str, templates: RequestTemplates, rate: float, stopping: threading.Event) -> None:
    traces, logs = over_grpc(address, TRACES), over_grpc(address, LOGS)
    for _ in beats(templates.spans_per_request / rate, stopping):
        request = templates.stamp()
        for attempt, payload in ((traces, request.traces), (logs, request.logs)):
            while (delay := attempt(payload)) is not None and not stopping.wait(delay):
                pass


def _judged(look: Look) -> float:
    return look.total("spans_total", result="accepted")


def _row(looks: list[Look], began: float) -> str:
    last, slowest = looks[-1], max(look.scrape_seconds for look in looks)
    counts = _judged(last), last.total("open_chains"), last.lines, last.megabytes, last.peak_megabytes, slowest * 1000
    return _ROW.format(f"{(last.at - began) / 60:.1f}", *(f"{count:,.0f}" for count in counts))


def checks(looks: list[Look], began: float, offered: float) -> dict[str, bool]:
    last = looks[-1]
    earlier = min(looks, key=lambda look: abs(look.at - began - 0.75 * (last.at - began)))
    growth = last.peak_megabytes / earlier.peak_megabytes - 1
    slowest, taken, errors = max(look.scrape_seconds for look in looks), _judged(last), last.total("errors_total")
    return {
        f"memory peaked at {last.peak_megabytes:.0f} MB (under {MEMORY_CEILING_MB})": (
            last.peak_megabytes < MEMORY_CEILING_MB
        ),
        f"the last quarter raised the peak by {growth:.1%} (at most {LEVEL:.0%})": growth <= LEVEL,
        f"the slowest of {len(looks)} scrapes took {slowest:.2f} s (under {ANSWER_WITHIN:g})": slowest < ANSWER_WITHIN,
        f"it took {taken / offered:.0%} of the planned load (at least 95%, or lower --rate)": taken >= 0.95 * offered,
        f"it counted {errors:.0f} errors of its own": not errors,
    }


def soak(length: float, rate: float) -> dict[str, bool]:
    templates, stopping = RequestTemplates(VARIETY), threading.Event()
    print(_ROW.format("minutes", "spans", "open traces", "lines", "MB", "peak", "slowest scrape, ms"), flush=True)
    with observed() as observer, ThreadPoolExecutor(1) as pool:
        began, sender = time.monotonic(), pool.submit(send, observer.processor.grpc, templates, rate, stopping)
        try:
            for row in range(1, _ROWS + 1):
                shown = len(observer.looks)
                observer.look_until(began + length * row / _ROWS, _LOOK_EVERY)
                print(_row(observer.looks[shown:], began), flush=True)
                if sender.done():
                    sender.result()
        finally:
            stopping.set()
    return checks(observer.looks, began, length * rate)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--length", type=seconds, default="20m", help="a short one ends before memory has levelled off")
    parser.add_argument("--rate", type=float, default=2000, help="spans a second")
    args = parser.parse_args()
    if args.length <= 0 or args.rate <= 0:
        parser.error("--length and --rate must be above 0")
    return conclude(soak(args.length, args.rate))


if __name__ == "__main__":
    sys.exit(main())
