"""The faults that a user can ask for, and what became of each, as the processor's own pipeline sees it."""

from collections.abc import Iterable, Sequence
from typing import Final, Literal, NamedTuple

from msgspec import Struct, field

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError, did_you_mean
from loopwatch_core.model.findings import rank
from loopwatch_core.model.steps import Step
from loopwatch_core.shared.drill import FAILURES, FAULT_NAMES, Event, Exported, Fault, FaultName, Injected, Met, Told
from loopwatch_core.text.excerpts import encodable
from loopwatch_core.vocabulary import REASONS, Delivery, Response
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.chains.judged import Judged
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.record import Evaluation

DEFAULT_FAULTS: Final = Fault("tool-error"), Fault("memory-exception"), Fault("guardrail-block")
REQUIREMENTS: Final = "noticed", "delivered", "acted"

# The finding that each has to cause.
CODES: Final[dict[FaultName, str]] = {
    "tool-error": "FDB-003",
    "tool-exception": "FDB-001",
    "tool-null": "FDB-003",
    "tool-empty": "FDB-002",
    "memory-exception": "FDB-005",
    "memory-silent": "FDB-005",
    "guardrail-block": "FDB-007",
}


def fault_of(name: str, target: str = "", reason: str = "timeout", rule: str = "drill") -> Fault:
    """The fault that a user named."""
    if name not in FAULT_NAMES:
        hint = did_you_mean(name, FAULT_NAMES)
        hint = hint and f" {hint.capitalize()}"
        raise UsageError(f"There is no fault {name!r}.{hint} The faults are: {', '.join(FAULT_NAMES)}.")
    if reason not in FAILURES:
        raise UsageError(f"A fault cannot have the reason {reason!r}. The reasons are: {', '.join(FAILURES)}.")
    return Fault(FAULT_NAMES[name], encodable(target), REASONS[reason], encodable(rule) or "drill")


# Worst first. `continued` proves nothing: the agent may have found the answer elsewhere, or made it up.
_RESPONSES: Final[dict[Response, bool | None]] = {
    "not_applicable": False,
    "ignored": False,
    "repeated": False,
    "unknown": None,
    "continued": None,
    "escalated": True,
    "recovered": True,
}

Alert = Literal["fired", "silent", "left_over"]


class Ending(NamedTuple):
    state: Literal["finished", "crashed", "hung"]
    exit_code: int | None = None


class DrillResult(Struct):
    """Where a stage is None, it cannot be told."""

    fault: Fault
    ending: Ending
    met: list[Met] = []  # the agent's steps
    requests: list[bytes] = []  # all of its spans
    calls: int = 0  # that the fault was injected into
    step: str = ""
    service: str = ""
    trace_id: str = ""
    outcome: str = ""
    noticed: bool | None = None
    delivery: Delivery = "unknown"
    response: Response = "unknown"
    findings: list[str] = []  # the root cause first
    alert: Alert | None = None
    other_alerts: list[str] = []

    @property
    def delivered(self) -> bool | None:
        if self.noticed is False or "FDB-008" in self.findings:  # that may have been in one prompt, and not the next
            return False
        return None if self.delivery == "unknown" else self.delivery == "delivered"

    @property
    def acted(self) -> bool | None:
        if self.calls and (self.delivered is False or self.ending.state != "finished"):
            return False
        return _RESPONSES[self.response]

    def meets(self, requirement: str) -> bool:
        """What is required has to be seen: a stage that cannot be told does not pass."""
        stages = (self.noticed, self.delivered, self.acted)[: REQUIREMENTS.index(requirement) + 1]
        return all(stages) and self.ending.state != "hung" and self.alert in (None, "fired")


class _Verdicts(Struct):
    steps: dict[bytes, Step] = {}
    traces: dict[bytes, bytes] = {}
    fates: dict[bytes, tuple[Delivery, Response]] = {}
    codes: dict[bytes, set[str]] = field(default_factory=dict)

    def on_judged(self, judged: Judged) -> None:
        for step in judged.steps:
            if not step.inferred:
                self.steps[step.span_id], self.traces[step.span_id] = step, judged.trace_id
        for signal in (*judged.signals, *judged.stated_signals):
            self.fates[signal.step.span_id] = signal.delivery, signal.response
        for finding in judged.findings:
            self.codes.setdefault(finding.step.span_id, set()).add(finding.code)

    def on_evaluation(self, evaluation: Evaluation) -> None:
        """No fault causes one."""


def judge(fault: Fault, events: Sequence[Event], ending: Ending, rules: Rules) -> DrillResult:
    met = list(dict.fromkeys(event for event in events if isinstance(event, Met)))
    result = DrillResult(fault, ending, met, [event.request for event in events if isinstance(event, Exported)])
    if injected := [event for event in events if isinstance(event, Injected)]:
        verdicts = _run_pipeline(result.requests, rules)
        if fault.name == "guardrail-block":  # the result is dropped, rightly, so it is the notice that counts
            verdicts.fates = {each.span_id: (each.delivery, each.response) for each in events if isinstance(each, Told)}
        result.calls, result.step = len(injected), injected[0].name
        _fill_in(result, [each.span_id for each in injected], verdicts)
    return result


def _run_pipeline(requests: Iterable[bytes], rules: Rules) -> _Verdicts:
    pipeline = Pipeline(rules, NO_HURRY, [verdicts := _Verdicts()])
    for request in requests:
        pipeline.add(Batch(BatchKind.TRACES, request), 0.0)
    pipeline.assembler.finish()
    return verdicts


def _fill_in(result: DrillResult, calls: list[bytes], verdicts: _Verdicts) -> None:
    """The worst of the calls counts. Trying again is no fault, so only the last one in a run has to be acted on."""
    steps = [verdicts.steps[call] for call in calls if call in verdicts.steps]
    if not steps:  # the program was gone before the call had ended
        result.noticed = False
        return
    wanted = ("empty",) if result.fault.name == "tool-empty" else ("failed", "blocked")
    missed = [step for step in steps if step.verdict.outcome not in wanted or step.span_id not in verdicts.codes]
    shown = (missed or steps)[0]
    result.noticed, result.outcome, result.service = not missed, shown.verdict.outcome, shown.origin.service
    result.step, result.trace_id = shown.name, verdicts.traces[shown.span_id].hex()
    result.findings = sorted({code for call in calls for code in verdicts.codes.get(call, ())}, key=rank)

    fates = {step.span_id: verdicts.fates.get(step.span_id, ("unknown", "unknown")) for step in steps}
    deliveries = (delivery for delivery, _ in fates.values())
    result.delivery = max(deliveries, key=lambda delivery: {"delivered": 0, "unknown": 1}.get(delivery, 2))
    last_in_run = {(verdicts.traces[step.span_id], step.run): fates[step.span_id][1] for step in steps}
    result.response = min(last_in_run.values(), key=list(_RESPONSES).index)
