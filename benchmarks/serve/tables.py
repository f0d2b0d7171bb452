"""The results, as the Markdown tables of docs/benchmarks.md."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmarks.serve.cpu import STAGES
from benchmarks.serve.processor import Costs


class Speed(NamedTuple):
    row: str
    title: str
    request_bytes: float
    costs: Costs


def speeds(results: Sequence[Speed]) -> str:
    rows = [
        (f"`{row}`", title, f"{size / 1000:,.0f} KB", f"{float(f'{1 / costs.total:.2g}'):,.0f}", f"{costs.ratio:#.2g}")
        for row, title, size, costs in results
    ]
    return table(("row", "load", "request", "spans per CPU-second", "times the baseline"), rows)


def threads(results: Sequence[Speed]) -> str:
    rows = [
        (f"`{row}`", *(f"{cost * 1e6:.1f}" for cost in (*map(costs.stages.get, STAGES), costs.total, costs.baseline)))
        for row, _, _, costs in results
        if tuple(costs.stages) == STAGES
    ]
    return table(("µs of CPU per span", *STAGES, "all", "the baseline"), rows)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(head)} |", "|---" * len(head) + "|", *lines]) if lines else ""
