"""What breakers did in these traces, or would have done, so that thresholds can be chosen before they are enforced."""

from dataclasses import dataclass, field

from loopwatch_core.vocabulary import ACTIONS
from loopwatch_processor.pipeline.record import Record
from loopwatch_processor.pipeline.tally import Totals


@dataclass
class Saving:
    level: str
    mode: str
    service: str
    step: str
    trace_id: str  # an example
    causes: list[str] = field(default_factory=list)
    trips: int = 0
    saved_calls: int = 0
    worked: int = 0  # of those calls, the ones that in fact went well


def savings(tally: Totals) -> list[Saving]:
    """What each breaker saved or would have saved, the largest first."""
    found = [*_of_spans(tally), *_of_the_fleet(tally)]
    return sorted(found, key=lambda saving: (-saving.saved_calls, -saving.trips, saving.service, saving.step))


def _of_spans(tally: Totals) -> list[Saving]:
    found: dict[tuple[str, ...], Saving] = {}

    def saving_of(level: str, step: Record, trace_id: bytes) -> Saving:
        key = level, step.breaker.mode, step.origin.service, step.name
        return found.setdefault(key, Saving(*key, trace_id.hex()))

    for trace_id, step in tally.breakers:
        if step.breaker.trip:
            saving = saving_of("run", step, trace_id)
            saving.trips += 1
            saving.causes = sorted({*saving.causes, step.breaker.trip})
        is_replayed = (step.breaker.level, step.breaker.mode) == ("fleet", "observe")
        if step.breaker.level and step.kind in ACTIONS and not is_replayed:
            saving = saving_of(step.breaker.level, step, trace_id)
            saving.saved_calls += 1
            saving.worked += step.verdict.outcome in ("ok", "empty")
    return list(found.values())


def _of_the_fleet(tally: Totals) -> list[Saving]:
    return [
        Saving(
            *("fleet", "observe", outcome.breaker.service, outcome.breaker.tool, outcome.trace_id),
            causes=["outage"],
            trips=outcome.outages,
            saved_calls=outcome.saved_calls + outcome.lost_calls,
            worked=outcome.lost_calls,
        )
        for outcome in tally.fleet
    ]
