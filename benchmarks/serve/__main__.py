"""How fast `loopwatch serve` is beside the read-all baseline, where its CPU goes, and how it scales.

    python -m benchmarks.serve
    python -m benchmarks.serve --rows turns small --rounds 1

Linux only. It prints the tables of docs/benchmarks.md, and exits with 1 if something has got worse.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.serve import collector, phoenix, tables
from benchmarks.serve.loads import Load, Skipped, coding, real, seeded
from benchmarks.serve.processor import Costs, idle_megabytes, measure

REGRESSED_BELOW = 0.7  # of a row's usual ratio. Ratios move by a fifth from run to run
GROWTH_CEILING = 1.5  # CPU per span, at ten times the size
IDLE_CEILING_MB = 100


class SpeedRow(NamedTuple):
    title: str
    load: Callable[[int], Load]  # from a number of runs
    measure: Callable[[Load], Costs] = measure
    usual: float = 0.0  # times the baseline, as docs/benchmarks.md has it. Other programs have none
    is_repeated: bool = True


class Check(NamedTuple):
    title: str
    figure: str
    is_met: bool


def _turns(runs: int) -> Load:
    return coding(runs // 16)


def _real(runs: int) -> Load:
    return real(at_least=10 * runs)


def _small(runs: int) -> Load:
    return seeded(runs // 4, size=8)


def _growth(title: str, small: Load, large: Load, usual: float = 1.0) -> Check:
    ratio = measure(small).ratio / measure(large).ratio
    return Check(f"{title} ({large.spans:,} spans)", f"{ratio:.2f} times", ratio <= GROWTH_CEILING * usual)


def _idle() -> Check:
    megabytes = idle_megabytes()
    return Check("idle memory", f"{megabytes:.0f} MB", megabytes < IDLE_CEILING_MB)


SPEED_ROWS = {
    "turns": SpeedRow("OpenInference runs of 25 turns, with the history resent", _turns, usual=0.16),
    "turns-collector": SpeedRow("the same, to the Collector", _turns, collector.measure),
    "real": SpeedRow("the public agent runs", _real, usual=0.046),
    "real-collector": SpeedRow("the same, to the Collector", _real, collector.measure),
    "small": SpeedRow("`new`, in requests of 8 spans, 8 at a time", _small, partial(measure, at_once=8), 0.082),
    "small-collector": SpeedRow("the same, to the Collector", _small, partial(collector.measure, at_once=8)),
    "new": SpeedRow("seeded runs in requests of 512 spans", seeded, usual=0.18),
    "gzip": SpeedRow("`new`, over HTTP with gzip", seeded, partial(measure, http=True), 0.18),
    "forward": SpeedRow("`new`, with forwarding on", seeded, partial(measure, forwards=True), 0.15),
    "phoenix": SpeedRow("`new`, stored by Arize Phoenix", seeded, phoenix.measure, is_repeated=False),
}
CHECKS = {
    "many": lambda: _growth("CPU per span with ten times the spans", seeded(2_048), seeded(20_480)),
    "long": lambda: _growth("CPU per span in one trace ten times as long", seeded(1, 2_500), seeded(1, 25_000)),
    "spilled": lambda: _growth("the same, where it outgrows `open_memory`", seeded(1, 5_000), seeded(1, 50_000), 1.7),
    "idle": _idle,
}


def _speed(name: str, runs: int, rounds: int) -> tables.Speed:
    row = SPEED_ROWS[name]
    load = row.load(runs)
    costs = sorted((row.measure(load) for _ in range(rounds if row.is_repeated else 1)), key=lambda each: each.ratio)
    _tell(f"{name}: {', '.join(f'{each.ratio:#.3g}' for each in costs)} times the baseline")
    return tables.Speed(name, row.title, sum(map(len, load.batches)) / len(load.batches), costs[len(costs) // 2])


def _tell(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return int(text)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.serve", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [*SPEED_ROWS, *CHECKS]
    parser.add_argument("--rows", nargs="+", choices=names, default=names, metavar="ROW", help=", ".join(names))
    parser.add_argument("--runs", type=_positive, default=4_096, help="agent runs of 10 spans in each round")
    parser.add_argument("--rounds", type=_positive, default=3)
    arguments = parser.parse_args()
    if arguments.runs < 256:
        parser.error("--runs must be at least 256, or there is too little CPU time to measure")
    return arguments


def main() -> int:
    args = _arguments()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # children inherit it: one core for all
    speeds, checks = [], []
    for name in args.rows:
        try:
            if name in SPEED_ROWS:
                speeds.append(_speed(name, args.runs, args.rounds))
            else:
                checks.append(CHECKS[name]())
                _tell(f"{name}: {checks[-1].figure}")
        except Skipped as reason:
            _tell(f"{name}: skipped, because {reason}")
    others = tables.table(("", ""), [(check.title, check.figure) for check in checks])
    print(*filter(None, (tables.speeds(speeds), tables.threads(speeds), others)), sep="\n\n")
    worse = [each.row for each in speeds if each.costs.ratio < REGRESSED_BELOW * SPEED_ROWS[each.row].usual]
    worse += [check.title for check in checks if not check.is_met]
    if worse:
        _tell(f"worse than it was: {'; '.join(worse)}")
    return 1 if worse else 0


if __name__ == "__main__":
    sys.exit(main())
