"""Shows a run's steps to the rules about how replies and runs end, and puts their findings on spans."""

from loopwatch._export.span import Span
from loopwatch._runtime.runs import spans
from loopwatch_core.checks.endings import Endings
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.steps import Step


class RunEndings(Endings):
    """An unusable reply's span waits until it is known whether a later one makes up for it. Callers hold the lock."""

    __slots__ = ("_held",)

    def __init__(self) -> None:
        super().__init__()
        self._held: dict[bytes, tuple[Step, Span]] = {}

    def judge(self, step: Step, span: Span, owner: bytes, rules: Rules, answer: str, is_last: bool) -> list[Span]:
        """May correct the step's verdict. Gives the spans that need wait no longer."""
        findings = self.see(step, owner, rules, answer)
        for finding in [*findings, *self.finish()] if is_last else findings:
            spans.add_finding(self._held.get(finding.step.span_id, (step, span))[1], finding)
        due = self._held and [span_id for span_id, (call, _) in self._held.items() if not self.waits_for(call)]
        return [self._held.pop(span_id)[1] for span_id in due] if due else []

    def hold(self, step: Step, span: Span) -> bool:
        """Whether the span has to wait."""
        if step.kind != "model" or step.verdict.outcome != "failed" or not self.waits_for(step):
            return False
        self._held[step.span_id] = step, span
        return True
