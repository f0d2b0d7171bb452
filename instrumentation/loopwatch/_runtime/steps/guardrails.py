"""Guardrails: steps that may keep another step's result from the model.

Frameworks do not say whether the app's hook around a tool is a guardrail, a cache or a formatter, so its effect
decides.
"""

from collections.abc import Sequence
from typing import NamedTuple

from loopwatch._faults import guarded
from loopwatch._runtime import session as sessions
from loopwatch._runtime.runs.run import note_answer
from loopwatch._runtime.steps.agents import Agent
from loopwatch._runtime.steps.calls import Call
from loopwatch._runtime.steps.operation import Operation, open_parent
from loopwatch._runtime.steps.waiting_loops import driven_loop
from loopwatch_core import attributes as names
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.verdicts import BLOCKED, OK, Verdict
from loopwatch_core.signals.delivery import compare
from loopwatch_core.signals.guardrails import judge_filter, judge_filter_error, source_of
from loopwatch_core.text import masking


class Guardrail(Call):
    """A check of something that is on its way to a model. Its own result is not judged as a tool's is."""

    __slots__ = ("_checked", "_inferred", "_source", "_value")

    def __init__(self, session: sessions.Session, name: str, parent: Operation | None) -> None:
        super().__init__(session, "guardrail", name, parent, None)
        self._checked: ResultSummary | None = None
        self._source: Step | None = None  # the call that returned what it checks
        self._value: object = None  # what it checks, where that may be quarantined
        self._inferred = OK
        if self.parent is not None:
            self.step.invocation = self.parent.step.invocation

    @guarded
    def filtered(self, returned: object, passes_on: bool) -> None:
        """For a function that gives no verdict: what it returned, and whether it returns what it lets through."""
        self.returned(returned)
        if self._checked is not None and self.step.result is not None:
            self._inferred = judge_filter(self.step.name, self._checked, self.step.result, passes_on)

    def find_source(self, values: Sequence[object], call_id: str | None) -> None:
        read = [(self.run.read(value), value) for value in values if value is not None]
        recent = self.run.recent_calls()
        sources = ((source_of(reading, call_id or "", recent), reading, value) for reading, value in read)
        found = next((each for each in sources if each[0] is not None), None)
        if found is None:
            largest = max(read, key=lambda pair: pair[0].size, default=(None, None))
            self._source, (self._checked, value) = source_of(None, call_id, recent) if call_id else None, largest
        else:
            self._source, self._checked, value = found
        self._value = value if self.run.quarantine is not None else None

    def _judge(self) -> Verdict:
        step = self.step
        if step.blocked_by:
            step.verdict = BLOCKED
        else:
            step.verdict = self._inferred if step.raised is None else judge_filter_error(step.raised)
        if step.verdict.outcome not in ("ok", "paused"):
            self._apply()
        return step.verdict

    def _apply(self) -> None:
        step, around = self.step, self.parent
        refusal = step.blocked_by or step.name, step.result.digest if step.result else None
        is_block = step.verdict.outcome == "blocked"
        if is_block:
            self.run.withhold(self._source)
            note_answer(self.run, "")
        if not isinstance(around, Call) or around.ended:
            call, is_signal = self._source, self.run.see_guardrail(step, self.span, self._source)
            if isinstance(around, Agent) and call is None and is_block:
                around.refusal = refusal
        else:
            call, is_signal = around.step, bool(step.blocked_by) or None
            if is_block and self._value is not None:
                self.run.keep_for_review(call, self._value)
            if step.blocked_by:
                around.blocked(step.blocked_by)
            elif is_block:  # it may have had one record of many, so the call's result decides
                around.refusal = refusal
        if is_block:
            self._describe_block(refusal[0], call, is_signal)

    def _describe_block(self, rule: str, call: Step | None, is_signal: bool | None) -> None:
        """`is_signal` is None where that is yet to be seen. The store keeps one item for one signal id."""
        attributes = self.span.attributes
        attributes[names.GUARDRAIL_RULE] = rule
        if call is not None and is_signal is not False:
            attributes[names.SIGNAL_ID] = call.signal_id.hex()
        if not is_signal and self._value is not None:
            attributes[names.QUARANTINE_CONTENT] = masking.render(self._value)


@guarded
def begin_guardrail(
    rule: str, checked_value: object, *, call_id: str | None = None, parent: Operation | None = None
) -> Guardrail | None:
    """Begins a check of a value that is on its way to a model.

    `blocked` on this step applies to the call that returned `checked_value`, or to the one with `call_id`.

    Inside a call it applies to that call. Where no call fits, as for a user's input, it makes no signal.
    """
    return begin_filter(rule, [checked_value], call_id, parent)


def begin_filter(
    rule: str, values: Sequence[object], call_id: str | None = None, parent: Operation | None = None
) -> Guardrail | None:
    """For a function of several arguments, any of which may be what it checks."""
    session, above = sessions.active(), open_parent(parent)
    if session is None or (isinstance(above, Guardrail) and above.step.name == rule):
        return None
    guardrail = Guardrail(session, rule, parent or (driven_loop(session) if above is None else None))
    guardrail.find_source(values, call_id)
    guardrail.start()
    return guardrail


@guarded
def see_rewrite(rule: str, call_id: str, content: object) -> None:
    """Middleware passed on `content` as a call's result. It is a guardrail only if that keeps nothing of it."""
    around = open_parent(None)
    call = source_of(None, call_id, around.run.recent_calls()) if around is not None else None
    if around is None or call is None or call.blocked_by:
        return
    is_dropped = compare(call, around.run.read(content), around.run.rules.for_tool(call.name)) == "dropped"
    if is_dropped and (guardrail := begin_guardrail(rule, None, call_id=call_id)):
        guardrail.blocked(rule)
        guardrail.end()


class Rewrite(NamedTuple):
    """A result that one of the app's hooks has changed."""

    rule: str
    result: object  # as the hook passed it on


def name_of(hook: object) -> str:
    hook = getattr(hook, "func", hook)  # a partial, or a framework's holder of a function
    name = getattr(hook, "__name__", None)
    return name if isinstance(name, str) else type(hook).__name__


def answered_instead(call: Call, rule: str, answer: object) -> None:
    """A hook answered, and the tool never ran. A refusal blocks the call. Anything else is its result, as if cached."""
    call.returned(answer)
    if call.step.result is not None and call.step.result.content_verdict.state in ("failed", "withheld"):
        call.flagged()
        call.blocked(rule)


def end_with_rewrites(call: Call, rewrites: list[Rewrite]) -> None:
    """The call keeps its own verdict. The first hook that kept nothing of its result is named as the guardrail."""
    call.is_filtered = bool(rewrites)
    call.end()
    for rule, result in rewrites:
        see_rewrite(rule, call.step.call_id, result)
