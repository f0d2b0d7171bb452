"""Counts of runs, estimated from counts of calls, for the time before a store had observations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from loopwatch_processor.common.codes import is_tag
from loopwatch_processor.compare.rates import burst_size
from loopwatch_processor.pipeline.counts import ESTIMATED, Amount, Place, Snapshot
from loopwatch_processor.pipeline.details import facts_of_shape
from loopwatch_processor.pipeline.observations import facts_of_signal, facts_of_verdict
from loopwatch_processor.store.rows import Count, Labels

_LEAST_CAP: Final = 2
_ASSUMED_CLUSTER: Final = 3.0  # a run that meets a failure tends to meet it again


def place_of(labels: Labels) -> Place:
    return Place(labels.service, labels.environment, labels.agent, labels.kind, labels.step)


class Worth(NamedTuple):
    """How many of a step's calls are worth one run."""

    of_good: float = _ASSUMED_CLUSTER
    of_others: float = _ASSUMED_CLUSTER  # more, where a few stuck runs made most of them


def troubles_by_run(findings: Iterable[tuple[bytes, bytes, Labels]]) -> dict[Place, list[int]]:
    """How many calls went wrong in each run that had any. Such a call has a finding, and that names its trace."""
    steps: dict[Place, set[tuple[bytes, bytes]]] = defaultdict(set)
    for trace_id, step_id, labels in findings:
        steps[place_of(labels)].add((trace_id, step_id))
    return {place: list(Counter(trace_id for trace_id, _ in found).values()) for place, found in steps.items()}


def worths_of(
    counts: Iterable[Count], troubles: Mapping[Place, list[int]], every_side: Sequence[Mapping[Place, list[int]]]
) -> dict[Place, Worth]:
    """Each run's troubles are cut down to the number that four runs in five, on all sides, do not exceed."""
    calls: Counter[Place] = Counter()
    runs: Counter[tuple[str, str]] = Counter()
    for count in counts:
        if count.labels.what == "step":
            calls[place_of(count.labels)] += count.total
        elif count.labels.what == "run":
            runs[count.labels.service, count.labels.environment] += count.total
    worths = {}
    for place, total in calls.items():
        usual = sorted(size for side in every_side for size in side.get(place, ()))
        cap = max(_LEAST_CAP, usual[len(usual) * 4 // 5] if usual else 0)
        burst = burst_size(min(size, cap) for size in usual) if usual else _ASSUMED_CLUSTER
        cluster, own = max(burst, total / max(1, runs[place[:2]])), troubles.get(place, [1])
        worths[place] = Worth(cluster, cluster * sum(own) / sum(min(size, cap) for size in own))
    return worths


def snapshot_of(counts: Iterable[Count], worths: Mapping[Place, Worth]) -> Snapshot:
    snapshot = Snapshot()
    for labels, total, at, trace_id, _ in counts:
        place, facts = _meaning(labels)
        runs = total / worths.get(place, Worth())[labels.outcome != "ok"] if place.kind else total
        if facts:
            snapshot.at(place).merge(dict.fromkeys(facts, Amount(total, runs, runs, runs, at, bytes.fromhex(trace_id))))
    return snapshot


@lru_cache(maxsize=8192)
def _meaning(labels: Labels) -> tuple[Place, tuple[str, ...]]:
    return place_of(labels), tuple(_facts_of(labels))


def _facts_of(labels: Labels) -> Iterator[str]:
    if labels.what == "step" and labels.outcome != "paused":
        yield from ("calls", ESTIMATED, *facts_of_verdict(labels.kind, labels.outcome, labels.reason, labels.silent))
        yield from facts_of_shape(labels.shape) if labels.shape else ()
    elif labels.what == "signal":
        yield from facts_of_signal(labels.outcome, labels.delivery, labels.response)
    elif labels.what == "finding" and not is_tag(labels.code):
        yield f"finding:{labels.code}"
    elif labels.what == "missing":
        yield "missing_signals"
    elif labels.what == "run":
        yield from ("runs", "roots") if labels.outcome in ("paused", "unknown") else ("runs", "roots", "ended")
        yield from (f"run_state:{labels.outcome}",) if labels.outcome in ("failed", "timeout") else ()
