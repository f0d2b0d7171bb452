"""What each fault looks like to the agent. None says that it is a drill, as a model would take that into account.

To the rules a blocked result is `dropped`, and that is the end of it. A drill also asks whether the model was told
so, and what it did then. So the notice that a guardrail leaves in place of a result is followed as a failure is.
"""

import json
from collections.abc import Callable
from time import time_ns
from typing import Final

from msgspec.structs import replace

from loopwatch._runtime.steps.calls import Call
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.reasons import failure
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.shared.drill import FAILURES, Fault, Told
from loopwatch_core.signals.trail import SignalTrail
from loopwatch_core.vocabulary import Delivery

_EXCEPTIONS: Final[dict[str, type[Exception]]] = {
    "timeout": TimeoutError,
    "unavailable": ConnectionError,
    "auth": PermissionError,
    "invalid_arguments": ValueError,
}
# As real replies do, it tells of the failure last, which is where a trim cuts.
_PREAMBLE: Final = {
    "request_id": "7f3c9a1e-52d4-4b8a-9e06-c1d2b7a84f35",
    "meta": {"api_version": "v2", "region": "eu-north", "served_by": "gateway-7", "cached": False},
    "paging": {"page": 1, "page_size": 50, "next_cursor": None, "previous_cursor": None},
    "data": None,
}


def show(fault: Fault, gives_text: bool) -> object:
    """Raises or returns what the failing function would."""
    if fault.name in ("tool-exception", "memory-exception"):
        raise _EXCEPTIONS.get(fault.reason, RuntimeError)(FAILURES[fault.reason])
    if fault.name == "tool-null":
        return None
    if fault.name == "guardrail-block":
        return notice(fault)
    value = [] if fault.name == "tool-empty" else _error(fault)
    return json.dumps(value) if gives_text else value


def as_envelope_text(fault: Fault) -> str | None:
    """JSON for a framework's own error envelope, or None if that cannot stand for the fault."""
    if fault.name == "guardrail-block":
        return json.dumps({"result": notice(fault)})
    return json.dumps(_error(fault)) if fault.name in ("tool-error", "tool-exception") else None


def notice(fault: Fault) -> str:
    return f"[blocked by a guardrail: the result is not available ({fault.rule})]"


def _error(fault: Fault) -> dict[str, object]:
    return {**_PREAMBLE, "status": "error", "message": FAILURES[fault.reason]}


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


def follow_notice(call: Call, notice: str, tell: Callable[[Told], None]) -> None:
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
