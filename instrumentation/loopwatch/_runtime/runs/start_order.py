"""Parallel calls end in any order, and a loop shows only in the order of their start. This puts them back in it."""

from typing import Final

from loopwatch._export.span import Span
from loopwatch_core.model.steps import Step

_MAX_CALLS: Final = 128

Entry = tuple[Step, Span]


class StartOrder:
    """A run's calls in the order of their start.

    Callers hold the run's lock. A span has its `end` once its call has ended.
    """

    __slots__ = ("calls",)

    def __init__(self) -> None:
        self.calls: list[Entry] = []  # not yet taken, in the order of their start

    def add(self, call: Step, span: Span) -> None:
        if len(self.calls) < _MAX_CALLS:
            self.calls.append((call, span))

    def due_after(self, step: Step, span: Span) -> list[Entry]:
        """What is to be tracked, now that this step has ended. It may have to wait itself."""
        calls = self.calls
        if not calls or (len(calls) == 1 and calls[0][1] is span):  # nothing runs beside it
            self.calls = []
            return [(step, span)]
        is_listed = any(span is listed for _, listed in calls)
        # Neither a failure nor the next prompt waits for a slow call.
        due = self.take_ended(in_order=step.verdict.outcome != "failed" and (is_listed or step.inner))
        return due if is_listed else [*due, (step, span)]

    def take_ended(self, in_order: bool = False) -> list[Entry]:
        """`in_order` leaves those behind a call of the same invocation that is still under way."""
        calls, self.calls = self.calls, []
        busy_invocations, due = set(), []
        for step, span in calls:
            if span.end and not (in_order and step.invocation in busy_invocations):
                due.append((step, span))
            else:
                busy_invocations.add(step.invocation)
                self.calls.append((step, span))
        return due
