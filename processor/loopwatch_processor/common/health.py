"""The health figures. A rate always comes with its coverage, and no data is never 100%."""

from collections.abc import Mapping
from typing import Final, NamedTuple

from loopwatch_core.model.steps import Signal

RETURN_RATE_FLOOR: Final = 0.60
TOOL_SUCCESS_FLOOR: Final = 0.80
MEMORY_WRITE_FLOOR: Final = 0.97


class Figure(NamedTuple):
    """One health figure: the counts behind its rate and its coverage."""

    good: int
    counted: int  # what the rate is a share of
    judged: int  # what was neither `unverified` nor `unknown`
    total: int
    floor: float

    @property
    def rate(self) -> float | None:
        return self.good / self.counted if self.counted and self.judged else None

    @property
    def coverage(self) -> float | None:
        return self.judged / self.total if self.total else None


def is_expected(signal: Signal, rules: frozenset[str]) -> bool:
    """Whether one of those guardrail rules, which are meant to block, is why it was dropped."""
    return signal.delivery == "dropped" and signal.step.blocked_by in rules


def return_rate(deliveries: Mapping[str, int], missing: int, expected: int = 0) -> Figure:
    """`expected` of the dropped signals were blocked by a rule that is meant to."""
    total = sum(deliveries.values()) + missing
    judged = total - deliveries.get("unknown", 0)
    counted = judged - deliveries.get("quarantined", 0) - expected
    return Figure(deliveries.get("delivered", 0), counted, judged, total, RETURN_RATE_FLOOR)


def success_rate(outcomes: Mapping[str, int], floor: float) -> Figure:
    total = sum(count for outcome, count in outcomes.items() if outcome not in ("paused", "blocked"))
    return Figure(total - outcomes.get("failed", 0), total, total - outcomes.get("unverified", 0), total, floor)


Counts = Mapping[str, int]


def health_figures(
    deliveries: Counts, missing: int, expected: int, *, tools: Counts, memory_writes: Counts
) -> dict[str, Figure]:
    """The health figures by name. `tools` and `memory_writes` are counted by outcome."""
    return {
        "feedback_return_rate": return_rate(deliveries, missing, expected),
        "tool_success_rate": success_rate(tools, TOOL_SUCCESS_FLOOR),
        "memory_write_success_rate": success_rate(memory_writes, MEMORY_WRITE_FLOOR),
    }


def figures_json(figures: Mapping[str, Figure]) -> dict[str, dict[str, float | None]]:
    return {name: {"rate": each.rate, "coverage": each.coverage, "total": each.total} for name, each in figures.items()}
