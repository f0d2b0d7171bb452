"""Steps that take no time: a user's feedback, a decision and a reflection."""

import json
import math
import re
from collections.abc import Iterable
from itertools import islice
from time import time_ns
from typing import Any, Final

from loopwatch._faults import guarded, log, warn_once
from loopwatch._lifecycle import start_runtime
from loopwatch._runtime import Operation, begin_call, remote
from loopwatch._runtime import session as sessions
from loopwatch._runtime.runs import spans
from loopwatch._runtime.steps.operation import current, current_operation
from loopwatch_core import attributes as names
from loopwatch_core.model.steps import Finding
from loopwatch_core.text import masking
from loopwatch_core.text.names import masked_name, safe_label
from loopwatch_core.vocabulary import Kind

_TRACE_ID: Final = re.compile(r"(?:00-)?(?!0{32})([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?")
_MAX_ALTERNATIVES: Final = 32


@guarded
def feedback(
    score: float | None = None,
    *,
    label: str | None = None,
    name: str = "user_feedback",
    trace_id: str | None = None,
    conversation: str | None = None,
) -> None:
    """A user's reaction to the run with that trace id or to that conversation, and by default to the current run."""
    given: dict[str, Any] = {"gen_ai.evaluation.name": masked_name(spans.as_name(name))}
    if score is not None and (number := _as_score(score)) is not None:
        given["gen_ai.evaluation.score.value"] = number
    if label is not None:
        given["gen_ai.evaluation.score.label"] = safe_label(spans.as_name(label))
    named = _TRACE_ID.fullmatch(str(trace_id).strip().lower())
    if named is not None:
        step = _begin_elsewhere(name, remote.of_trace(int(named[1], 16)), conversation)
    else:
        step = _begin("user_feedback", name, conversation)
    if step is None:
        return
    step.span.attributes.update(given)
    has_trace = named is not None or (trace_id is None and (current() or remote.current()) is not None)
    if not has_trace and not conversation:
        step.span.end = time_ns()
        spans.add_finding(
            step.span, Finding("FDB-017", step.step, f"{step.step.name} names no valid trace and no conversation")
        )
    step.end()


def _as_score(score: Any) -> float | None:
    try:
        if math.isfinite(number := float(score)):
            return number
    except (TypeError, ValueError, OverflowError) as error:
        log.debug("loopwatch: a score cannot be read: %s", type(error).__name__)
    warn_once("the score of a feedback is left out, as it is no finite number; give words as label=")
    return None


@guarded
def decision(name: str, *, chosen: str, alternatives: Iterable[str] = (), reason: str | None = None) -> None:
    """A real choice. `chosen` and `alternatives` are exported if they are names, and all else only with capture."""
    listed = [alternatives] if isinstance(alternatives, str) else islice(alternatives, _MAX_ALTERNATIVES + 1)
    others = [spans.as_name(each) for each in listed if each != chosen][:_MAX_ALTERNATIVES]
    if (step := _begin("decision", name)) is None:
        return
    shown = masked_name if step.run.session.captures_content else safe_label
    step.span.attributes[names.DECISION_CHOSEN] = shown(spans.as_name(chosen))
    step.span.attributes[names.DECISION_ALTERNATIVES] = json.dumps(list(map(shown, others)))
    if reason and step.run.session.captures_content:
        step.span.attributes[names.DECISION_REASON] = masking.render(reason)
    step.end()


@guarded
def reflection(
    text: str = "", *, goal: str = "", result: str = "", gap: str = "", change: str = "", name: str = "reflection"
) -> None:
    """What the agent made of an attempt, as its own text or in parts. It is exported only with content capture."""
    parts = {"Goal": goal, "Result": result, "Gap": gap, "Change": change}
    lines = [str(text or ""), *(f"{label}: {part}" for label, part in parts.items() if part)]
    if start_runtime() and (step := begin_call("reflection", name, None)) is not None:
        step.returned("\n".join(filter(None, lines)))
        step.end()


def _begin(kind: Kind, name: str, conversation: str | None = None) -> Operation | None:
    session = sessions.active() if start_runtime() else None
    if session is None:
        return None
    step = Operation(session, kind, name, None)
    step.conversation = spans.as_conversation(conversation) if conversation else step.conversation
    step.start()
    return step


def _begin_elsewhere(name: str, trace: remote.Remote, conversation: str | None) -> Operation | None:
    """Feedback on an earlier run often comes in during a later one."""
    outside, there = current_operation.set(None), remote.variable.set(trace)
    try:
        return _begin("user_feedback", name, conversation)
    finally:
        remote.variable.reset(there)
        current_operation.reset(outside)
