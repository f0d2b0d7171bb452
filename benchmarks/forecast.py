"""The forecast's error and lead time against "no change", on simulated histories: python -m benchmarks.forecast

The method is chosen on four weeks and then judged on a fifth, which it has not seen.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Final, NamedTuple

import numpy as np

from loopwatch_processor.common.nanoseconds import HOUR
from loopwatch_processor.common.terminal import table
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.learning.forecast.forecasting import Method, choose, compare_weeks
from loopwatch_processor.learning.forecast.model import DAY, HORIZON, LOW_PERIODS_TO_ALERT, WEEK, History, Tally

FLOOR: Final = 0.8
_HEALTHY: Final = 0.88
_DROP: Final = 0.26
_LEARNT: Final = 4 * WEEK
_CALLS: Final = 300  # an hour
_NEAR: Final = 12  # hours between an alert and the drop that it counts for


class Scenario(NamedTuple):
    evaluations: int = 40  # an hour
    lag: tuple[int, int] | None = None  # hours from a tool's fault to the drop; None for no drops
    warns: bool = True  # whether the tool's fault has anything to do with the drop
    wander: float = 0.0  # the hourly step of a random walk


NOTHING_TO_PREDICT: Final = {
    "steady": Scenario(),
    "steady, 5 evaluations an hour": Scenario(evaluations=5),
    "random walk": Scenario(wander=0.005),
}
SCENARIOS: Final = {
    "faults 5 to 8 h before drops": Scenario(lag=(5, 8)),
    "the same, 5 evaluations an hour": Scenario(evaluations=5, lag=(5, 8)),
    "faults 1 to 3 h before drops": Scenario(lag=(1, 3)),
    "drops with no warning": Scenario(lag=(0, 0), warns=False),
    **NOTHING_TO_PREDICT,
}


class Simulated(NamedTuple):
    history: History
    truth: list[float]  # each hour's chance of passing
    drops: list[int]  # the hours in which they began


class Score(NamedTuple):
    squared_error: float  # the mean, against the truth
    leads: list[int | None]  # hours from the alert to each drop; None if it was missed
    false_alerts: int


def simulate(scenario: Scenario, seed: int, hours: int = _LEARNT + WEEK) -> Simulated:
    random = np.random.default_rng(seed)
    truth = np.clip(_HEALTHY + np.cumsum(random.normal(0, scenario.wander, hours)), 0.05, 0.99)
    failing, drops = np.full(hours, 0.04), []
    for start, length in _incidents(random, hours):
        failing[start : start + length] = random.uniform(0.15, 0.35)
    for start, length in _incidents(random, hours) if scenario.lag else ():
        drops.append(start + int(random.integers(*scenario.lag or (), endpoint=True)))
        truth[drops[-1] : drops[-1] + length] -= _DROP
        if scenario.warns:
            failing[start : start + length] = random.uniform(0.5, 0.7)
    totals = random.poisson(scenario.evaluations, hours)
    passes = [Share(int(random.binomial(total, rate)), int(total)) for total, rate in zip(totals, truth, strict=True)]
    return Simulated(History(hours * HOUR, passes, [_tally(random, each) for each in failing]), list(truth), drops)


def method_for(history: History, hours: int = _LEARNT) -> Method:
    return choose(History(hours * HOUR, history.passes[:hours], history.tallies[:hours]))


def no_change(history: History, hour: int) -> float:
    return history.level(hour).rate


def score(predict: Callable[[History, int], float], simulated: Simulated) -> Score:
    history, truth, drops = simulated
    hours = range(_LEARNT, history.last + 1 - HORIZON)
    predicted = {hour: predict(history, hour) for hour in range(hours.start - _NEAR, hours.stop)}
    low = {hour for hour, rate in predicted.items() if rate < FLOOR}
    firing = {hour for hour in low if all(hour - back in low for back in range(LOW_PERIODS_TO_ALERT))}
    began = sorted(hour for hour in firing if hour - 1 not in firing)
    # An alert is raised at the end of its hour, and a drop begins at the start of its own.
    leads = [
        next((drop - hour - 1 for hour in began if abs(drop - hour) <= _NEAR), None)
        for drop in drops
        if hours.start <= drop < hours.stop - _NEAR
    ]
    false_alerts = sum(min(truth[hour - _NEAR : hour + _NEAR]) >= FLOOR for hour in began if hour in hours)
    return Score(fmean((predicted[hour] - truth[hour + HORIZON]) ** 2 for hour in hours), leads, false_alerts)


def _incidents(random: np.random.Generator, hours: int) -> list[tuple[int, int]]:
    """One every two or three days, at no regular time, for 8 to 16 hours."""
    found, start = [], 0
    while (start := start + 30 + int(random.exponential(30))) < hours:
        found.append((start, int(random.integers(8, 17))))
    return found


def _tally(random: np.random.Generator, failing: float) -> Tally:
    calls = int(random.poisson(_CALLS))
    failed = int(random.binomial(calls, failing))
    delivered, empty = int(random.binomial(failed, 0.9)), int(random.binomial(calls - failed, 0.1))
    outcomes = Counter(ok=calls - failed - empty, failed=failed, empty=empty)
    runs = Counter(completed=int(random.poisson(_CALLS / 3)))
    deliveries = +Counter(delivered=delivered, lost=failed - delivered)
    return {"tool": outcomes, "call": outcomes, "run": runs, "delivery": deliveries}


def _row(name: str, seeds: int) -> list[str]:
    histories = [simulate(SCENARIOS[name], seed) for seed in range(seeds)]
    methods = [method_for(each.history) for each in histories]
    ours = _cells([score(method.predict, each) for method, each in zip(methods, histories, strict=True)])
    theirs = _cells([score(no_change, each) for each in histories])
    chosen = sum(method.name == "model" for method in methods)
    changed = sum(compare_weeks(each.history)[0].verdict in ("better", "worse") for each in histories)
    return [name, f"{chosen}/{seeds}", *map("{} ({})".format, ours, theirs), f"{changed}/{seeds}"]


def _cells(scores: Sequence[Score]) -> list[str]:
    leads = [lead for each in scores for lead in each.leads]
    caught = [lead for lead in leads if lead is not None]
    return [
        f"{100 * math.sqrt(fmean(each.squared_error for each in scores)):.1f}",
        f"{len(caught) / len(leads):.0%}" if leads else "-",
        f"{fmean(caught):+.1f}" if caught else "-",
        f"{fmean(each.false_alerts for each in scores) * WEEK / (WEEK - HORIZON):.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="histories of each kind (default: 40)")
    seeds = parser.parse_args().seeds
    heading = ["history", "model chosen", "error, points", "drops caught", "lead, h", "false alerts a week"]
    print(f'Simulated, {_LEARNT // DAY} days each. In brackets: "no change".')
    print("\n".join(table([[*heading, "weeks differ"], *(_row(name, seeds) for name in SCENARIOS)], "<>>>>>>")))


if __name__ == "__main__":
    main()
