"""How fast `loopwatch serve` is beside the read-all baseline, where its CPU goes, and how it scales.

    python -m benchmarks.serve
    python -m benchmarks.serve --rows small forward --rounds 1

Linux only. It prints the tables of docs/benchmarks.md, and exits with 1 if a target is missed.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.serve import phoenix, tables
from benchmarks.serve.loads import Load, Skipped, real, seeded
from benchmarks.serve.processor import Costs, idle_megabytes, measure

SPEED_FLOOR = 0.4
GROWTH_CEILING = 1.5  # CPU per span, at ten times the size
IDLE_CEILING_MB = 100


class SpeedRow(NamedTuple):
    title: str
    load: Callable[[int], Load]  # from a number of runs
    measure: Callable[[Load], Costs] = measure
    has_floor: bool = False
    is_repeated: bool = True


class Check(NamedTuple):
    title: str
    figure: str
    is_met: bool


def _small(runs: int) -> Load:
    return seeded(runs // 4, size=8)


def _growth(title: str, small: Load, large: Load) -> Check:
    ratio = measure(small).ratio / measure(large).ratio
    return Check(f"{title} ({large.spans:,} spans)", f"{ratio:.2f} times", ratio <= GROWTH_CEILING)


def _idle() -> Check:
    megabytes = idle_megabytes()
    return Check("idle memory", f"{megabytes:.0f} MB", megabytes < IDLE_CEILING_MB)


_forwarding = partial(measure, forwards=True)
SPEED_ROWS = {
    "bare": SpeedRow("model spans hold no messages", partial(seeded, prompts="absent"), has_floor=True),
    "history": SpeedRow("they hold the whole history", partial(seeded, prompts="whole"), has_floor=True),
    "new": SpeedRow("they hold the messages that are new", seeded, has_floor=True),
    "gzip": SpeedRow("`new`, over HTTP with gzip", seeded, partial(measure, http=True)),
    "forward": SpeedRow("`new`, with forwarding on", seeded, _forwarding),
    "phoenix": SpeedRow("`new`, stored by Arize Phoenix", seeded, phoenix.measure, is_repeated=False),
    "small": SpeedRow("`new`, in requests of 8 spans, 8 at a time", _small, partial(measure, at_once=8)),
    "small-forward": SpeedRow("`small`, with forwarding on", _small, partial(_forwarding, at_once=8)),
    "real": SpeedRow("the public agent runs", lambda runs: real(at_least=5 * runs)),
}
CHECKS = {
    "many": lambda: _growth("CPU per span with ten times the spans", seeded(2_048), seeded(20_480)),
    "long": lambda: _growth("CPU per span in one trace ten times as long", seeded(1, 5_000), seeded(1, 50_000)),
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
    missed = [each.row for each in speeds if SPEED_ROWS[each.row].has_floor and each.costs.ratio < SPEED_FLOOR]
    missed += [check.title for check in checks if not check.is_met]
    if missed:
        _tell(f"missed the target: {'; '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
