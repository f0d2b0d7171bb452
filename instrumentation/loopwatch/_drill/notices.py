"""Follows the notice that a guardrail leaves in place of a result.

To the rules a blocked result is `dropped`, and that is the end of it. A drill also asks whether the model was told
so, and what it did then: the same questions as for a failure, so the notice is watched as one.
"""

from collections.abc import Callable
from time import time_ns

from msgspec.structs import replace

from loopwatch._runtime.steps.calls import Call
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.reasons import failure
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.shared.drill import Told
from loopwatch_core.signals.trail import SignalTrail
from loopwatch_core.vocabulary import Delivery


class _NoticeTrail(SignalTrail, gc=True):
    tell: Callable[[Told], None] | None = None

    def see_prompt(self, call: Step, rule: ToolRule, can_prove_absence: bool) -> None:
        super().see_prompt(call, rule, can_prove_absence)
        in_prompt = call.prompt.result_of(self.step.call_id) if call.prompt is not None and self.step.call_id else None
        if self.delivery == "dropped" and in_prompt is not None and in_prompt.summary.size:
            self.delivery = "delivered"  # a placeholder in the app's own words is a notice too

    def final_delivery(self, complete: bool) -> Delivery:
        """It tells the drill, and leaves the tracker nothing to report: the call has its signal already."""
        delivery = super().final_delivery(complete)
        if self.tell is not None:
            self.tell(Told(self.step.span_id, delivery, self.final_response(delivery, complete)))
        self.is_signal = False
        return "delivered"


def follow(call: Call, notice: str, tell: Callable[[Told], None]) -> None:
    """As the call ends."""
    run = call.run
    result: ResultSummary = replace(run.read(notice), content_verdict=failure(notice))
    failed = Verdict("failed", "error_result")
    step = replace(call.step, end=time_ns(), verdict=failed, result=result, raised=None, blocked_by="")
    with run.lock:
        if run.tracking is not None:
            run.tracking.trails.append(
                _NoticeTrail(step, "", step.invocation, tell=tell)
            )  # no addressee, so in no inbox
