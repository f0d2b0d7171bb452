"""Keeps a run's latest results, so that one which a guardrail blocks can be sent for review."""

from typing import Final

from msgspec.structs import replace

from loopwatch._export.span import Span, SpanWriter
from loopwatch._runtime.runs import spans
from loopwatch_core import attributes as names
from loopwatch_core.bounded import put_bounded
from loopwatch_core.model.steps import Signal, Step
from loopwatch_core.text import masking

_MAX_KEPT: Final = 128


class Quarantine:
    """Only for a run that goes straight to the processor. Callers hold the run's lock."""

    def __init__(self, writer: SpanWriter) -> None:
        self._writer = writer
        self._contents: dict[bytes, str] = {}  # by span id
        self.held: list[Span] = []

    def keep(self, call: Step, content: object) -> None:
        put_bounded(self._contents, call.span_id, masking.render(content), _MAX_KEPT)

    def span_of(self, signal: Signal) -> Span:
        """A blocked result whose content has been kept is `quarantined`, and not `dropped`."""
        is_blocked = signal.delivery == "dropped" and signal.step.blocked_by
        if not is_blocked or (content := self._contents.get(signal.step.span_id)) is None:
            return spans.of_signal(signal)
        span = spans.of_signal(replace(signal, delivery="quarantined"))
        span.attributes[names.QUARANTINE_CONTENT] = content
        return span

    def hold(self, step: Step, span: Span) -> bool:
        """A span with a captured result waits for the guardrails. A failure or a probe is for the fleet, at once."""
        is_urgent = step.verdict.outcome == "failed" or names.BREAKER_PROBE in span.attributes
        if is_urgent or not spans.has_result(span) or len(self.held) >= _MAX_KEPT:
            return False
        self.held.append(span)
        return True

    def release(self) -> None:
        held, self.held = self.held, []
        for span in held:
            self._writer.end(span)
