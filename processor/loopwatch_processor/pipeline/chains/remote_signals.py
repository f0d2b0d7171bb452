"""Joins what the processes of one trace each said of a signal, since each of them saw only its own part."""

from msgspec.structs import replace

from loopwatch_core.model.findings import findings_of_signal
from loopwatch_core.model.steps import Signal
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.record import Record


def join_remote_signals(steps: list[Record], out: Judged) -> None:
    """Changes the stated signals of a trace in which one process called another, and their findings."""
    if sum(step.signal_count is not None for step in steps) < 2:
        return
    by_span = {step.span_id: step for step in steps if not step.inferred}
    fates = {span_id: response for step in steps for span_id, response in step.reported.reports}
    own = {signal.step.span_id: signal for signal in out.stated_signals}
    for at, signal in enumerate(out.stated_signals):
        step, joined, teller = signal.step, signal, ""
        call = by_span.get(_root_of(step.span_id, by_span).outer) if step.span_id in by_span else None
        if signal.delivery in ("misrouted", "lost") and _addressee_ran_elsewhere(signal, steps, by_span):
            joined = Signal(step, signal.feedback_to, "unknown", "unknown")
        elif call is not None and signal.delivery == "unknown" and signal.feedback_to == call.agent:
            if (outer := own.get(call.span_id)) is not None:  # the call failed with it, and has the findings
                out.stated_signals[at] = replace(outer, step=step) if outer.delivery == "delivered" else signal
            elif call.span_id in fates:
                joined = Signal(step, signal.feedback_to, "delivered", fates[call.span_id])
        elif call is not None and signal.response == "escalated" and fates.get(call.span_id) == "ignored":
            joined, teller = replace(signal, response="ignored"), call.agent
        if joined is not signal:
            out.stated_signals[at] = joined
            out.findings = [f for f in out.findings if f.code != "FDB-006" or f.step.signal_id != step.signal_id]
            out.findings += findings_of_signal(joined, relayed_to=teller)


def _root_of(span_id: bytes, by_span: dict[bytes, Record]) -> Record:
    """The outermost step of the process that made this one."""
    step = by_span[span_id]
    for _ in by_span:  # parents may form a cycle
        if step.signal_count is not None or step.parent not in by_span:
            break
        step = by_span[step.parent]
    return step


def _addressee_ran_elsewhere(signal: Signal, steps: list[Record], by_span: dict[bytes, Record]) -> bool:
    """Whether a process that this one called later holds the addressee. Neither can see if it was told."""
    step = signal.step
    agents = (other for other in steps if other.kind == "agent" and other.agent == signal.feedback_to)
    roots = (_root_of(agent.span_id, by_span) for agent in agents if agent.span_id in by_span)
    called = (by_span.get(root.outer or root.parent) for root in roots)
    return any(call is not None and call.origin == step.origin and call.start >= step.end for call in called)
