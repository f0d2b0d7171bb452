"""How soon the detector opens an incident, and how often it opens one for nothing, on seeded, simulated services.

    python -m benchmarks.incidents [--seed N] [--days N] [faults | healthy]

The detector's constants were chosen on seeds below 200.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import median

import msgspec

from benchmarks.simulated_services import CODER, DAY, HOUR, MONDAY, SECOND, SHOP, Service
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common.nanoseconds import MINUTE
from loopwatch_processor.incidents.detector import Detector, Monitors
from loopwatch_processor.incidents.monitor import Monitor
from loopwatch_processor.incidents.render import headline
from loopwatch_processor.pipeline.slices import Slicer

TRAFFIC = 3_000, 3_000_000  # tool calls a day
PAST = 14 * DAY
GIVEN_UP_AFTER = 1_000  # runs of the broken step
# A fault, its step, the step's share of failures, and the most calls that may pass.
FAULTS = (
    ("always fails", "refund", 1.0, 6),
    ("always fails, 8 calls a day", "close_account", 1.0, 6),
    ("15% fail", "refund", 0.15, 100),
)


class Rig:
    """The real slicer and detector, fed as the processor feeds them."""

    def __init__(self, monitors=None):
        self.slicer, self.detector = Slicer(), Detector(Rules(), monitors)

    def feed(self, traces, now):
        for trace in traces:
            self.slicer.add(trace)
        for each in self.slicer.take():
            self.detector.see(each, now)
        self.detector.review(now)

    def fork(self):
        """A copy, by way of what the processor stores."""
        stored = msgspec.msgpack.encode(list(self.detector.monitors.values()))
        return Rig(Monitors({each.subject: each for each in msgspec.msgpack.decode(stored, type=list[Monitor])}))

    def add_up(self, service, start, end, width):
        for at in range(start, end, width):
            self.feed([service.many_runs(at, width)], at + width)


def arrivals(service, at, share=1.0):
    """The times of runs, without end."""
    while True:
        hour_ends = (at // HOUR + 1) * HOUR
        at = min(hour_ends, at + round(service.random.expovariate(service.runs_an_hour(at) * share) * HOUR))
        if at < hour_ends:
            yield at


def sized(steps, calls_a_day, seed):
    """The rare step has 8 calls a day whatever the traffic."""
    runs = Service(steps, calls_a_day, seed).runs_a_day
    return Service(
        tuple(replace(each, share=8 / runs) if each.share < 0.01 else each for each in steps), calls_a_day, seed
    )


def calls_until_open(rig, service, at, step):
    """Only the runs that call the step are played. Also gives how many incidents there are 20 runs later."""
    calls, needed, runs_since = 0, None, 0
    share = next(each.share for each in service.steps if each.name == step)
    for number, now in enumerate(arrivals(service, at, share)):
        rig.feed([trace := service.one_run(now, calling=step)], now)
        calls += next(each.facts["calls"][0] for each in trace.observations if each.place.step == step)
        if needed is None and any(each.step == step for each in rig.detector.incidents.values()):
            needed = calls
        runs_since += needed is not None
        if runs_since > 20 or number > GIVEN_UP_AFTER:
            return needed or float("inf"), len(rig.detector.incidents)
    raise AssertionError


def minutes_until_paged(rig, service, at):
    """From the first run that crashed, and in how many batches. A busy service has one every 2 seconds."""
    if service.runs_an_hour(at) > 3600:
        batches = (
            (now, service.many_runs(now - 2 * SECOND, 2 * SECOND))
            for now in range(at + 2 * SECOND, at + HOUR, 2 * SECOND)
        )
    else:
        batches = ((now, service.one_run(now)) for now in arrivals(service, at))
    first = None
    for runs, (now, trace) in enumerate(batches, 1):
        rig.feed([trace], now)
        first = first or now
        if any(each.severity == "page" for each in rig.detector.incidents.values()) or runs > GIVEN_UP_AFTER:
            return (now - first) / MINUTE, runs
    return float("inf"), float("inf")


def faults(seeds):
    """Each seed's service breaks at 24 moments of its third week, 7 hours apart."""
    for traffic in TRAFFIC:
        results, incidents = defaultdict(list), Counter()
        for seed in seeds:
            service, rig = sized(SHOP, traffic, seed), Rig()
            rig.add_up(service, MONDAY, MONDAY + PAST, HOUR)
            for at in range(MONDAY + PAST, MONDAY + PAST + 7 * DAY, 7 * HOUR):
                for name, step, fails, most in FAULTS:
                    reason = service.random.choice(("not_found", "timeout", "auth", "null_result", "rejected"))
                    broken = replace(service, faults={step: {"fails": fails, "reason": reason}})
                    broken.random.seed(f"{seed} {at} {name}")
                    calls, opened = calls_until_open(rig.fork(), broken, at, step)
                    results[name, "calls", most].append(calls)
                    incidents[opened] += 1
                broken = replace(service, crashes=1.0)
                broken.random.seed(f"{seed} {at}")
                pace = "a run a minute or more" if service.runs_an_hour(at) >= 60 else "fewer runs"
                minutes, runs = minutes_until_paged(rig.fork(), broken, at)
                results[f"every run crashes, {pace}", "minutes", 5].append(minutes)
                if service.runs_an_hour(at) < 60:
                    results[f"every run crashes, {pace}", "runs", 5].append(runs)
                rig.add_up(service, at, at + 7 * HOUR, HOUR)
        for (name, unit, most), found in results.items():
            within = sum(each <= most for each in found)
            figures = (
                f"median {median(found):.3g}, worst {max(found):.3g}; {within} of {len(found)} within {most} {unit}"
            )
            print(f"{traffic:>9,} calls a day  {name:<42}{figures}", flush=True)
        print(f"{traffic:>9,} calls a day  faults by the number of incidents that they opened: {dict(incidents)}")


def healthy_days(service, days):
    """A quiet service is played run by run. A busy one is added up, but for 20 seconds a day in half seconds."""
    rig, end = Rig(), MONDAY + days * DAY
    if service.calls_a_day < 100_000:
        for now in arrivals(service, MONDAY):
            if now >= end:
                break
            rig.feed([service.one_run(now)], now)
        return rig
    for day in range(MONDAY, end, DAY):
        rig.add_up(service, day, day + 12 * HOUR, 15 * MINUTE)
        rig.add_up(service, day + 12 * HOUR, day + 12 * HOUR + 20 * SECOND, SECOND // 2)
        rig.add_up(service, day + 12 * HOUR + 15 * MINUTE, day + DAY, 15 * MINUTE)
    return rig


def healthy(seeds, days):
    for traffic in TRAFFIC:
        for name, steps in (("shop", SHOP), ("coding agent", CODER)):
            news = [each for seed in seeds for each in healthy_days(sized(steps, traffic, seed), days).detector.news]
            told = [each for each in news if each.resolved is None]
            pages = sum(each.severity == "page" for each in told)
            print(f"{traffic:>9,} calls a day  healthy {name}, {days * len(seeds)} days: ", end="")
            print(f"{len(told) - pages} ticket(s), {pages} page(s)", flush=True)
            for each in told:
                print(f"    day {(each.opened - MONDAY) / DAY:.1f}, {each.runs} runs: {headline(each)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("faults", "healthy"))
    parser.add_argument("--seed", type=int, default=200, help="the first")
    parser.add_argument("--seeds", type=int, default=4, help="how many")
    parser.add_argument("--days", type=int, default=92, help="of each healthy service and seed")
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + args.seeds)
    if args.part != "healthy":
        faults(seeds)
    if args.part != "faults":
        healthy(seeds, args.days)


if __name__ == "__main__":
    main()
