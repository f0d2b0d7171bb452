"""Signals that the agent, or another processor, has resolved and sent as spans."""

from copy import copy

from loopwatch_core.findings import DELIVERY_FINDINGS, findings_of_signal
from loopwatch_core.steps import Finding, Signal
from loopwatch_processor.chains.judged import Judged
from loopwatch_processor.record import Record


def take_stated_signals(records: list[Record], steps: list[Record], out: Judged) -> None:
    """A signal that comes resolved is trusted over what the spans around it suggest."""
    by_span = {span_id: step for step in steps if not step.inferred for span_id in (step.span_id, *step.twins)}
    by_signal = {step.signal_id: step for step in steps if step.inferred}
    stated: list[Signal] = []
    findings: list[Finding] = []
    for record in records:
        source = by_signal.get(record.span_id) or by_span.get(record.parent) or _source_of(record)
        assert record.stated_signal is not None
        source.blocked_by, source.withheld = record.blocked_by or source.blocked_by, record.withheld
        signal = Signal(source, record.feedback_to or source.feedback_to or source.agent, *record.stated_signal)
        stated.append(signal)
        told = dict(source.stated_findings)  # in the agent's own words, which may say more
        findings += (finding for finding in findings_of_signal(signal) if finding.code not in told)
        findings += (Finding(code, source, message) for code, message in record.stated_findings if message)
    sources = {signal.step.signal_id for signal in stated}
    out.signals = [signal for signal in out.signals if signal.step.signal_id not in sources]
    sources -= {step.signal_id for step in steps if step.resolves_itself}
    out.findings = [f for f in out.findings if f.code not in DELIVERY_FINDINGS or f.step.signal_id not in sources]
    out.findings += findings
    out.stated_signals = stated


def _source_of(signal: Record) -> Record:
    """A signal's span repeats enough of its step to stand in for it."""
    source = copy(signal)
    source.span_id, source.stated_findings = signal.parent or signal.span_id, ()
    return source
