"""Raising a signal, reading those that are addressed to the current agent, and asking a person about a blocked tool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from loopwatch._faults import guarded
from loopwatch._lifecycle import start_runtime
from loopwatch._runtime import Operation, current
from loopwatch._runtime import session as sessions
from loopwatch._runtime.breakers import questions
from loopwatch._runtime.runs import spans
from loopwatch_core.breakers.messages import pin
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import ResultSummary
from loopwatch_core.outcome.reasons import as_code, failure
from loopwatch_core.outcome.verdicts import Verdict
from loopwatch_core.text import masking
from loopwatch_core.text.excerpts import clip
from loopwatch_core.text.fingerprints import digest


@dataclass(frozen=True, kw_only=True)
class Notice:
    """A signal, as its addressee gets it."""

    __module__ = "loopwatch"  # a pickle names it, and may outlive this version

    agent: str  # whose step it was
    step: str
    outcome: str
    reason: str | None
    code: str | None
    message: str


class _Signal(Operation):
    __slots__ = ()

    def _judge(self) -> Verdict:
        return self.step.verdict


@guarded
def signal(code: str, *, feedback_to: str | None = None, message: str = "") -> None:
    """Says that an agent has to hear of something: by default the one that a route names, else the current one.

    `code` is a short identifier such as NO_RESULTS, and is exported. `message` stays in the process.
    """
    session = sessions.active() if start_runtime() else None
    if session is None:
        return
    raised = _Signal(session, "evaluation", "signal", None)
    step, evidence = raised.step, str(message or code)
    step.explicit, step.feedback_to = True, spans.as_name(feedback_to or "")
    step.invocation = raised.parent.step.invocation if raised.parent is not None else b""
    step.verdict = Verdict("failed", "error_result", code=as_code(str(code)))
    step.result = ResultSummary(failure(evidence), digest(evidence), clip(evidence, 640, 320), len(evidence))
    raised.start()
    raised.end()


def inbox(agent: str | None = None) -> list[Notice]:
    """Takes the signals of this run that have yet to reach the current agent, or the named one. That delivers them."""
    return _take(agent) or []


def pinned(*, budget_tokens: int = 200) -> str:
    """The current agent's open failures, as a short block for the top of its prompt. It is empty if there are none."""
    return _pin(budget_tokens) or ""


@guarded
def _take(agent: str | None) -> list[Notice]:
    if (reader := current()) is None:
        return []
    addressee = agent or reader.step.agent
    steps = reader.run.hand_over(reader.step, lambda trail: trail.delivery is None and trail.addressee == addressee)
    return list(map(_notice_of, steps))


def _notice_of(step: Step) -> Notice:
    verdict = step.verdict
    return Notice(
        agent=step.agent,
        step=step.name,
        outcome=verdict.outcome,
        reason=verdict.reason,
        code=verdict.code,
        message=step.evidence,
    )


@guarded
def _pin(budget_tokens: int) -> str:
    if (reader := current()) is None:
        return ""
    failures = [step for step, addressee in reader.run.failures if addressee == reader.step.agent]
    # What a guardrail has kept from the model must not reach it this way.
    block, told = pin([step for step in failures if not step.blocked_by], budget_tokens)
    reader.run.hand_over(reader.step, lambda trail: any(trail.step is step for step in told))
    return masking.render(block)


F = TypeVar("F", bound=Callable[[dict[str, Any]], object] | None)


def on_ask(callback: F) -> F:
    """Sets the function that asks a person about a blocked tool with `on_open: ask`. None takes it away.

    It gets the question as a dictionary. True lets the call run, False blocks it, and text blocks it and is given to
    the model as its next step. For async tools it may be a coroutine function.
    """
    questions.callback = callback
    return callback
