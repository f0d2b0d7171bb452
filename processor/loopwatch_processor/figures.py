"""The health figures that traces alone give, under the names that every report uses."""

from collections.abc import Mapping

from loopwatch_core import health
from loopwatch_core.health import Figure

Counts = Mapping[str, int]


def health_figures(
    deliveries: Counts, missing: int, expected: int, *, tools: Counts, memory_writes: Counts
) -> dict[str, Figure]:
    """`tools` and `memory_writes` are counted by outcome."""
    return {
        "feedback_return_rate": health.return_rate(deliveries, missing, expected),
        "tool_success_rate": health.success_rate(tools, health.TOOL_SUCCESS_FLOOR),
        "memory_write_success_rate": health.success_rate(memory_writes, health.MEMORY_WRITE_FLOOR),
    }


def figures_json(figures: Mapping[str, Figure]) -> dict[str, dict[str, float | None]]:
    return {name: {"rate": each.rate, "coverage": each.coverage, "total": each.total} for name, each in figures.items()}
