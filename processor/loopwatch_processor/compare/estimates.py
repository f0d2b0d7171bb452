"""Counts of runs, estimated from counts of calls, for the time before a store had observations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Final

from loopwatch_processor.common.codes import is_tag
from loopwatch_processor.compare.rates import burst_size
from loopwatch_processor.pipeline.counts import ESTIMATED, Amount, Place, Snapshot
from loopwatch_processor.pipeline.details import facts_of_shape
from loopwatch_processor.pipeline.observations import facts_of_signal, facts_of_verdict
from loopwatch_processor.store.rows import Count, Labels

_ASSUMED_CLUSTER: Final = 3.0  # a run that meets a failure tends to meet it again


def place_of(labels: Labels) -> Place:
    return Place(labels.service, labels.environment, labels.agent, labels.kind, labels.step)


def cluster_sizes(counts: Iterable[Count], findings: Iterable[tuple[bytes, bytes, Labels]]) -> dict[Place, float]:
    """How many calls of each step are worth one run. A call that went wrong has a finding, and that names its trace."""
    steps: dict[Place, set[tuple[bytes, bytes]]] = defaultdict(set)
    for trace_id, step_id, labels in findings:
        steps[place_of(labels)].add((trace_id, step_id))
    calls: Counter[Place] = Counter()
    runs: Counter[tuple[str, str]] = Counter()
    for count in counts:
        if count.labels.what == "step":
            calls[place_of(count.labels)] += count.total
        elif count.labels.what == "run":
            runs[count.labels.service, count.labels.environment] += count.total
    bursts = {place: burst_size(Counter(trace_id for trace_id, _ in found).values()) for place, found in steps.items()}
    return {
        place: max(bursts.get(place, _ASSUMED_CLUSTER), total / max(1, runs[place[:2]]))
        for place, total in calls.items()
    }


def snapshot_of(counts: Iterable[Count], sizes: Mapping[Place, float]) -> Snapshot:
    snapshot = Snapshot()
    for labels, total, at, trace_id, _ in counts:
        place, facts = _meaning(labels)
        runs = total / sizes.get(place, _ASSUMED_CLUSTER) if place.kind else total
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
