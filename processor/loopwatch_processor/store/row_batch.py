"""Rows on their way to the store. They are plain tuples, since there are several for each failed call."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final

from loopwatch_core.model.steps import Step
from loopwatch_processor.store.rows import Labels

Row = tuple[Any, ...]
Mark = tuple[bytes, bytes]  # a trace's id, and the ids of its spans that were counted

CHAIN_COLUMNS: Final = ("trace_id", "part", "stored_at", "outline")
_EVENT_COLUMNS: Final = ("trace_id", "step_id", "series_id", "at", "stored_at", "span_id")
SIGNAL_COLUMNS: Final = (*_EVENT_COLUMNS, "consumer", "conversation", "heard_by", "evidence")
FINDING_COLUMNS: Final = (*_EVENT_COLUMNS, "code", "conversation", "message")
_ROWS: Final = ("chains", "signals", "findings", "reviews", "evaluations", "runs")


def step_id_of(step: Step) -> bytes:
    """One span's messages may tell of several steps."""
    return step.signal_id if step.inferred else step.span_id


class CountTotals(dict[tuple[int, int], tuple[int, int, bytes]]):
    """By a period's start and a series: how many, and the time and the trace of the earliest."""

    def add(self, start: int, series_id: int, amount: int, at: int, trace_id: bytes) -> None:
        total, first_at, first_trace_id = self.get((start, series_id)) or (0, at, trace_id)
        self[start, series_id] = (
            (total + amount, at, trace_id) if at < first_at else (total + amount, first_at, first_trace_id)
        )


@dataclass
class RowBatch:
    """It is written whole or not at all."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    series: dict[int, Labels] = field(default_factory=dict)
    totals: CountTotals = field(
        default_factory=CountTotals
    )  # of steps and runs. The writer counts the rows that prove new
    chains: list[Row] = field(default_factory=list)
    signals: list[Row] = field(default_factory=list)
    findings: list[Row] = field(default_factory=list)
    reviews: list[dict[str, Any]] = field(default_factory=list)
    evaluations: list[dict[str, Any]] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    replaces_marks: bool = False
    bulk: int = 0  # bytes of outlines and blocked content, the only values that can be large

    def __len__(self) -> int:
        return sum(len(getattr(self, name)) for name in (*_ROWS, "totals", "marks")) + self.replaces_marks

    def absorb(self, later: "RowBatch") -> None:
        self.series |= later.series
        self.bulk += later.bulk
        for (start, series_id), total in later.totals.items():
            self.totals.add(start, series_id, *total)
        for name in _ROWS:
            getattr(self, name).extend(getattr(later, name))
        if later.replaces_marks:
            self.marks, self.replaces_marks = [], True
        self.marks += later.marks

    def pieces(self) -> Iterator["RowBatch"]:
        """Smaller parcels that hold the same, or none if it is down to one row.

        The counts come first, in one piece with the marks that keep them from being counted again.
        """
        rows = [(name, row) for name in _ROWS for row in getattr(self, name)]
        if self.totals or self.marks or self.replaces_marks:
            if not rows:
                return
            yield self._piece([], totals=self.totals, marks=self.marks, replaces_marks=self.replaces_marks)
            yield self._piece(rows)
        elif len(rows) > 1:
            yield from map(self._piece, (rows[: len(rows) // 2], rows[len(rows) // 2 :]))

    def used_series(self) -> set[int]:
        return {series_id for _, series_id in self.totals} | {row[2] for row in self.signals + self.findings}

    def _piece(self, rows: list[tuple[str, Any]], **more: Any) -> "RowBatch":
        piece = RowBatch(**more)
        for name, row in rows:
            getattr(piece, name).append(row)
        piece.series = {series_id: self.series[series_id] for series_id in piece.used_series()}
        return piece
