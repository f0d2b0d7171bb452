"""Shows a run's answers to the check of their grounding, and puts its findings on spans."""

from collections.abc import Iterable

from loopwatch._export.span import Span, SpanWriter
from loopwatch._runtime.runs import spans
from loopwatch_core.checks.user_answers import UserAnswers
from loopwatch_core.model.steps import Finding, Step


class RunAnswers:
    """A doubtful answer's span waits until it is known whether the user gets it. Callers hold the run's lock."""

    __slots__ = ("_held", "_writer", "check")

    def __init__(self, writer: SpanWriter) -> None:
        self.check = UserAnswers()
        self._writer = writer
        self._held: Span | None = None

    def see_turn(self, call: Step) -> None:
        self._release(self.check.see_turn(call))

    def see_answer(self, call: Step, context: Iterable[bytes]) -> None:
        self._release(None)  # agents side by side may answer with no turn in between
        self.check.waiting = None
        self.check.see_answer(call, context)

    def hold(self, step: Step, span: Span) -> bool:
        """Whether the span has to wait."""
        waiting = self.check.waiting
        if waiting is None or waiting.step is not step:
            return False
        self._held = span
        return True

    def finish(self) -> None:
        self._release(self.check.finish())
        self.check = UserAnswers(has_acted=True)

    def _release(self, finding: Finding | None) -> None:
        if (span := self._held) is not None:
            self._held = None
            if finding is not None:
                spans.add_finding(span, finding)
            self._writer.end(span)
