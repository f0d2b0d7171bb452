"""What the pipeline hands to its sinks: how runs ended, and the signals and findings of a trace."""

from copy import copy

from msgspec import Struct
from msgspec.structs import replace

from loopwatch_core.model.findings import DELIVERY_FINDINGS, findings_of_signal
from loopwatch_core.model.steps import Finding, Signal
from loopwatch_core.outcome import verdicts
from loopwatch_core.signals.tracker import Resolved
from loopwatch_core.vocabulary import RunState
from loopwatch_processor.pipeline.chains.tree import Tree
from loopwatch_processor.pipeline.dialects.spans import read_deferred
from loopwatch_processor.pipeline.record import Record


def settle_agents(tree: Tree) -> None:
    """An agent's own span seldom says that it paused, or that its answer was seen. Its last step does."""
    for step in tree.steps:
        if step.verdict is not verdicts.OK and step.verdict.outcome in ("paused", "unverified"):
            return _settle(tree)
    return None


def _settle(tree: Tree) -> None:
    last: dict[bytes, Record] = {}
    for step in tree.steps:
        if step.kind != "agent":
            for key in (step.invocation, step.run):
                if key not in last or step.start >= last[key].start:
                    last[key] = step
    for agent in (*(step for step in tree.steps if step.kind == "agent"), *tree.runs):
        final = last.get(agent.span_id) or last.get(agent.invocation)
        if final is None or agent.resolves_itself or agent.verdict.outcome not in ("ok", "unverified"):
            continue
        if final.verdict.outcome == "paused":
            agent.verdict = verdicts.PAUSED
        elif final.kind == "model" and agent.verdict.outcome == "unverified":
            read_deferred(final)
            if final.reply is not None and final.reply.answer:
                agent.verdict = verdicts.OK


def state_of(run: Record) -> RunState:
    outcome = run.verdict.outcome
    if outcome in ("failed", "blocked"):
        return "timeout" if run.verdict.reason == "timeout" else "failed"
    return "paused" if outcome == "paused" else "completed"


class JudgedRun(Struct, frozen=True):
    record: Record
    state: RunState
    turns: int  # model calls
    tokens: int
    conversation: str = ""
    question: str = ""  # the user's, where it can be seen


class Judged(Resolved, kw_only=True):
    """A part of one trace's verdicts. A long run gives several, and each item stands in exactly one."""

    trace_id: bytes
    is_early: bool = False  # its steps are only counted, and come again as the `context` of a later part
    tenant: str = ""
    steps: list[Record] = []
    context: list[Record] = []  # the steps around its signals and findings, whichever part counts them
    blocks: list[Record] = []  # guardrails that blocked something that no signal tells of
    stated_signals: list[Signal] = []  # unlike `signals`, resolved before they came, so they already have a span
    breakers: list[Record] = []  # steps that tripped a breaker or met an open one; their `breaker` says how
    runs: list[JudgedRun] = []
    missing_signals: list[tuple[Record, int]] = []  # a run, and how many of its signals never arrived


def was_blocked(signal: Signal) -> bool:
    step = signal.step
    return bool(step.blocked_by) or step.verdict.reason == "guardrail" or signal.delivery == "quarantined"


def take_stated_signals(records: list[Record], steps: list[Record], out: Judged) -> None:
    """A signal that comes resolved is trusted over what the spans around it suggest."""
    by_span = {
        span_id: step for step in steps if not step.inferred for span_id in (step.span_id, *step.merged.span_ids)
    }
    by_signal = {step.signal_id: step for step in steps if step.inferred}
    stated: list[Signal] = []
    findings: list[Finding] = []
    for record in records:
        source = by_signal.get(record.span_id) or by_span.get(record.parent) or _source_of(record)
        assert record.reported.signal is not None
        source.blocked_by = record.blocked_by or source.blocked_by
        source.reported = replace(source.reported, withheld=record.reported.withheld)
        signal = Signal(source, record.feedback_to or source.feedback_to or source.agent, *record.reported.signal)
        stated.append(signal)
        told = dict(source.stated_findings)  # in the agent's own words, which may say more
        findings += (finding for finding in findings_of_signal(signal) if finding.code not in told)
        findings += (Finding(code, source, message) for code, message in record.stated_findings if message)
    _replace_own_verdicts(stated, findings, steps, out)


def _replace_own_verdicts(stated: list[Signal], findings: list[Finding], steps: list[Record], out: Judged) -> None:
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
