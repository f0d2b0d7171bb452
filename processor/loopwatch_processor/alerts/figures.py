"""The six health figures and their coverage, as loopwatch_core.health defines them. No data gives no series."""

from collections.abc import Iterator
from typing import Final

from loopwatch_processor.alerts.counts import MISSING, SIGNALS, STEPS, select, signals_that_count, total
from loopwatch_processor.alerts.rules import SERVICE, RecordingRule
from loopwatch_processor.metrics import catalogue

POLICY_CHANGES: Final = "loopwatch:policy_changes:count"
POLICY_EFFECTIVENESS: Final = "loopwatch:policy_effectiveness:ratio"
EVALUATION_SPREAD: Final = "loopwatch:evaluation_spread:points"
LOOP_LATENCY: Final = "loopwatch:loop_latency:median_seconds"

RATED: Final = 'outcome!~"paused|blocked"'
_MEDIUM: Final = 'window="medium"'


def from_counts() -> Iterator[RecordingRule]:
    delivered = total(SIGNALS, _MEDIUM, 'delivery="delivered"')
    yield RecordingRule("loopwatch:feedback_return:ratio", _share(delivered, signals_that_count(_MEDIUM)))
    missing = select(MISSING, _MEDIUM)
    judged = total(select(SIGNALS, _MEDIUM, 'delivery!="unknown"') + f" or {missing}")
    every = total(f"{select(SIGNALS, _MEDIUM)} or {missing}")
    yield RecordingRule("loopwatch:feedback_return_coverage:ratio", _share(judged, every))
    for kind in ("tool", "memory_write"):
        steps = _MEDIUM, f'kind="{kind}"', RATED
        worked, every = total(STEPS, *steps, 'outcome!="failed"'), total(STEPS, *steps)
        judged = total(STEPS, *steps, 'outcome!="unverified"')
        yield RecordingRule(
            f"loopwatch:{kind}_success:ratio", f"{_share(worked, every)}\nand ignoring (window) {judged} > 0"
        )
        yield RecordingRule(f"loopwatch:{kind}_success_coverage:ratio", _share(judged, every))


def from_the_store() -> Iterator[RecordingRule]:
    """Replicas share the store and report the same values, so `max` comes before any sum."""
    changes = f"sum by ({SERVICE}) (max by ({SERVICE}, policy, result) ({catalogue.POLICY_CHANGES.name}%s))"
    yield RecordingRule(POLICY_CHANGES, changes % "")
    improved = changes % '{result="improved"}'
    yield RecordingRule(POLICY_EFFECTIVENESS, f"({improved} or 0 * {POLICY_CHANGES})\n/ ({POLICY_CHANGES} > 0)")
    yield RecordingRule(
        EVALUATION_SPREAD, f"max by ({SERVICE}, version, evaluation) ({catalogue.EVALUATION_SPREAD.name})"
    )
    buckets = f"sum by ({SERVICE}, le) (max by ({SERVICE}, policy, le) ({catalogue.LOOP_LATENCY.name}_bucket))"
    yield RecordingRule(LOOP_LATENCY, f"histogram_quantile(0.5, {buckets}) >= 0")  # an empty histogram gives NaN


def _share(part: str, whole: str) -> str:
    # Counts are extrapolated, so a difference of equal ones is near 0 rather than 0.
    return f"max without (window) (clamp_max(\n  ({part}\n    or 0 * {whole})\n  / ({whole} > 0.5),\n1))"
