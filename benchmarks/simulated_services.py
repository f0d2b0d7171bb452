"""The observations of made-up services, with nights, weekends, deploys, shifts of traffic and stuck runs."""

import math
import random
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import NormalDist

import numpy as np

from loopwatch_core.model.steps import Origin
from loopwatch_processor.pipeline.counts import Observation, Place
from loopwatch_processor.pipeline.details import bucket_of, least_in
from loopwatch_processor.pipeline.slices import ObservedTrace

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR
MONDAY = 19_723 * DAY
ONCE = 1, 1
STUCK = 0.003  # of the runs at a step
STUCK_AGAIN = 0.3  # the chance that its user tries again at once, with the same luck


@dataclass(frozen=True)
class Step:
    kind: str
    name: str
    share: float  # of the runs that call it
    calls: tuple[tuple[int, float], ...] = ((1, 0.88), (2, 0.1), (3, 0.02))  # in a run, each with its chance
    fails: float = 0.0
    reason: str = "not_found"
    empty: float = 0.0
    milliseconds: float = 300
    fields: tuple[str, ...] = ()
    gets_stuck: bool = False


MODEL = Step("model", "model-0", 1.0, ((2, 0.3), (4, 0.5), (6, 0.2)), 0.002, "rate_limited", milliseconds=1500)
AGENT = Step("agent", "agent", 1.0, ((1, 1.0),), milliseconds=8000)
SHOP = (
    MODEL,
    Step("tool", "get_order", 0.9, fails=0.05, fields=("id", "status", "total"), gets_stuck=True),
    Step("retrieval", "search", 0.55, fails=0.004, reason="timeout", empty=0.12, gets_stuck=True),
    Step("tool", "refund", 0.2, fields=("id", "amount")),
    Step("memory_write", "remember", 1.0, ((1, 1.0),), milliseconds=20),
    Step("tool", "close_account", 0.008, ((1, 1.0),)),
)
CODER = (
    replace(MODEL, calls=((8, 0.4), (30, 0.45), (100, 0.14), (300, 0.01))),
    Step("tool", "bash", 1.0, ((5, 0.4), (20, 0.45), (70, 0.15)), 0.33, "error_result", 0.03, gets_stuck=True),
    Step("tool", "edit", 0.8, ((2, 0.5), (8, 0.4), (20, 0.1)), 0.1, "invalid_arguments", gets_stuck=True),
    Step("tool", "run_tests", 0.6, ((1, 0.4), (4, 0.6)), 0.55, "error_result", milliseconds=20_000),
)


class Choice:
    """Sets of facts, one of which holds in each run."""

    def __init__(self, weighted):
        self.facts, weights = zip(*((facts, weight) for facts, weight in weighted if weight > 1e-9), strict=True)
        self.chances = np.array(weights) / sum(weights)
        self.cumulative = list(accumulate(weights))


def spread(word, median, sigma):
    below = NormalDist(math.log(median), sigma).cdf
    buckets = range(max(1, bucket_of(median) - 8), bucket_of(median) + 9)
    return Choice(
        ({f"{word}:{n}": ONCE}, below(math.log(least_in(n + 1))) - below(math.log(least_in(n)))) for n in buckets
    )


def fields_of(step):
    if step.fields:
        always = {f"field:text:{name}": ONCE for name in step.fields} | {"field:object:": ONCE}
        yield Choice([(always | {"field:text:note": ONCE}, 0.97), (always | {"field:null:note": ONCE}, 0.03)])


def outcome(step, calls, failed, empty=0):
    facts = {"calls": (calls, calls), f"repeats:{bucket_of(calls)}": ONCE, "position": (1, 2)}
    if failed:
        facts |= {"failed": (failed, calls), f"reason:{step.reason}": (failed, calls)}
    if empty:
        facts["empty"] = empty, calls
    if (signals := failed + empty) and step.kind not in ("model", "agent"):
        response = "repeated" if failed >= 3 else "escalated" if signals == calls else "recovered"
        facts |= dict.fromkeys(("signals", "delivered", f"response:{response}"), (signals, signals))
        if failed >= 3:
            facts["finding:FDB-011"] = 1, calls
    return facts


def outcomes(step):
    """A run's calls fail together more than chance would have it, as a task is hard or easy."""
    for calls, chance in step.calls:
        for hardness in (0.5, 1.5) if calls > 3 and 0 < step.fails < 0.6 else (1,):
            fails = step.fails * hardness
            for failed in range(calls + 1):
                weight = chance * math.comb(calls, failed) * fails**failed * (1 - fails) ** (calls - failed)
                weight /= 1 if hardness == 1 else 2
                yield outcome(step, calls, failed), weight * (1 - step.empty * (failed < calls))
                yield outcome(step, calls, failed, 1), weight * step.empty * (failed < calls)
    yield outcome(step, 60, 60) | {"finding:FDB-010": (1, 60)}, STUCK * step.gets_stuck


@dataclass
class Service:
    """`faults` replaces fields of steps, by name. `crashes` is the share of runs that fail."""

    steps: tuple[Step, ...]
    calls_a_day: float
    seed: int
    faults: dict = field(default_factory=dict)
    crashes: float = 0.002

    def __post_init__(self):
        self.random, self.numpy = random.Random(self.seed), np.random.default_rng(self.seed)
        calls = sum(each.share * sum(n * chance for n, chance in each.calls) for each in self.steps[1:])
        self.runs_a_day = self.calls_a_day / calls
        self._hour = self._stuck = None

    def runs_an_hour(self, at):
        """Nights have a tenth of noon's traffic, and weekends a third of a weekday's."""
        weekday, hour = divmod((at - MONDAY) // HOUR % 168, 24)
        daily = 1 - 0.82 * math.cos(2 * math.pi * (hour - 2) / 24)
        return self.runs_a_day / 24 * daily * (0.41 if weekday >= 5 else 1.236) * self._era(at, 5).uniform(0.6, 1.4)

    def one_run(self, at, calling=""):
        origin, steps = self._state(at)
        draw, trace_id, found = self.random, self.random.randbytes(16), []
        stuck, self._stuck = self._stuck, None
        conversation = stuck[0] if stuck else trace_id.hex()
        for step, share, choice, *details in steps:
            is_stuck = stuck and stuck[1] == step.name
            if is_stuck or step.name == calling or draw.random() < share:
                facts = dict(
                    choice.facts[-1] if is_stuck else draw.choices(choice.facts, cum_weights=choice.cumulative)[0]
                )
                if "finding:FDB-010" in facts and draw.random() < STUCK_AGAIN:
                    self._stuck = conversation, step.name
                for each in details[: 1 if facts.get("failed") == facts["calls"] else None]:
                    facts |= draw.choices(each.facts, cum_weights=each.cumulative)[0]
                found.append((step.kind, step.name, facts))
        crashed = "failed" in found[0][2]
        found.append(("", "", {"runs": ONCE, "ended": ONCE} | ({"run_state:failed": ONCE} if crashed else {})))
        made = [Observation(self._place(*step), origin, at, trace_id, conversation, facts) for *step, facts in found]
        return ObservedTrace(at, made)

    def many_runs(self, at, length):
        """The runs of a stretch within one hour, added up, as the processor adds up those of a busy service."""
        (origin, steps), found = self._state(at), []
        runs = int(self.numpy.poisson(self.runs_an_hour(at) * length / HOUR))
        for step, share, *choices in steps:
            called = self.numpy.binomial(runs, min(1.0, share))
            for choice in choices:
                drawn = zip(choice.facts, self.numpy.multinomial(called, choice.chances).tolist(), strict=True)
                found += ((step.kind, step.name, facts, times) for facts, times in drawn if times)
        crashed = sum(times for kind, _, facts, times in found if kind == "agent" and "failed" in facts)
        found += [("", "", {"runs": ONCE, "ended": ONCE}, runs), ("", "", {"run_state:failed": ONCE}, crashed)]
        made = [Observation(self._place(*step), origin, at, b"", "", facts, n) for *step, facts, n in found if n]
        return ObservedTrace(at + length - 1, made)

    def _place(self, kind, name):
        return Place("service", "production", "agent", kind, name)

    def _era(self, at, days):
        return random.Random(f"{self.seed} {days} {(at - MONDAY - 11 * HOUR) // (days * DAY)}")

    def _state(self, at):
        """A deploy comes every 2 days, a shift of traffic every 5, and another model every 20."""
        if self._hour != at // HOUR:
            self._hour, deploy, shift = at // HOUR, self._era(at, 2), self._era(at, 5)
            self._origin = Origin("service", "production", f"{deploy.getrandbits(24):06x}")
            noon = math.cos(2 * math.pi * (at // HOUR % 24 - 14) / 24)
            self._steps = []
            for usual in (replace(AGENT, fails=self.crashes), *self.steps):
                share = usual.share if not 0.01 < usual.share < 1 else min(0.97, usual.share * shift.uniform(0.5, 1.6))
                fails = usual.fails * (1 if usual.kind == "agent" else shift.uniform(0.8, 1.2) * (1 - 0.2 * noon))
                name = f"model-{self._era(at, 20).getrandbits(12)}" if usual.kind == "model" else usual.name
                step = replace(usual, **{"name": name, "fails": fails} | self.faults.get(usual.name, {}))
                time = spread("time", step.milliseconds * deploy.uniform(0.8, 1.25) * (1 + 0.2 * noon), 0.6)
                amount = spread("tokens" if step.kind == "model" else "size", 900 * deploy.uniform(0.8, 1.25), 0.8)
                self._steps.append((step, share, Choice(outcomes(step)), time, amount, *fields_of(step)))
        return self._origin, self._steps
