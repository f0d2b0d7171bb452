"""What goes into spans: the GenAI conventions, and our own attributes."""

from functools import lru_cache
from time import time_ns
from typing import Any, Final

from loopwatch._export.span import Attributes, Event, Span
from loopwatch._runtime.runs import profiles
from loopwatch._runtime.session import Session
from loopwatch_core import attributes as names
from loopwatch_core.checks.drift import hide_field_names
from loopwatch_core.checks.loops import result_digest
from loopwatch_core.model.replies import ReplyDetails
from loopwatch_core.model.steps import Finding, Signal, Step
from loopwatch_core.text import masking
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.text.names import UNKNOWN_TOOL, masked_name

_MAX_NAME: Final = 128
_MAX_REPORTS: Final = 32
_AGENT: Final = "gen_ai.agent.name"
_RESULT: Final = "gen_ai.tool.call.result"
_KINDS_WITH_OWN_OPERATION: Final = frozenset({"agent", "model", "tool", "retrieval"})

# For each kind, its operation and the attribute that holds the step's name.
_CONVENTIONS: Final = {
    "agent": ("invoke_agent", _AGENT),
    "model": ("chat", "gen_ai.request.model"),
    "tool": ("execute_tool", "gen_ai.tool.name"),
    "retrieval": ("retrieval", "gen_ai.data_source.id"),
    "memory_read": ("search_memory", "gen_ai.memory.store.id"),
    "memory_write": ("upsert_memory", "gen_ai.memory.store.id"),
}

_hidden_shape: Final = lru_cache(maxsize=512)(hide_field_names)


def as_name(name: object) -> str:
    return str(name)[:_MAX_NAME]


def as_conversation(conversation: object) -> str:
    """A long id ends in a hash of the whole, or two that begin alike would share their lessons."""
    whole = str(conversation)
    if len(whole) <= _MAX_NAME:
        return whole
    return f"{whole[: _MAX_NAME - 17]}~{digest(whole):016x}"


def of_step(step: Step) -> Span:
    operation, name_attribute = _CONVENTIONS.get(step.kind) or (step.kind, names.STEP)
    attributes: Attributes = {"gen_ai.operation.name": operation, _AGENT: step.agent, name_attribute: step.name}
    if step.kind not in ("agent", "model", "tool"):
        attributes[names.STEP] = step.name
    if step.kind in ("memory_read", "memory_write"):
        store, _, method = step.name.rpartition(".")
        attributes[name_attribute] = store or step.name
        if step.kind == "memory_write" and method.removeprefix("a").startswith(("delete", "remove")):
            operation = attributes["gen_ai.operation.name"] = "delete_memory"
    if step.call_id and not step.inner:
        # Some ids hold the name that the model wrote, as in `functions.send_email:0`.
        attributes["gen_ai.tool.call.id"] = (
            f"{digest(step.call_id):016x}" if step.name == UNKNOWN_TOOL else step.call_id
        )
    if step.conversation:
        attributes["gen_ai.conversation.id"] = step.conversation
    return Span(f"{operation} {step.name}", attributes, step.start, is_client=step.kind == "model")


def rename(span: Span, step: Step) -> None:
    named = of_step(step)
    span.name, span.is_renamed = named.name, True
    span.attributes.update(named.attributes)


def add_verdict(span: Span, step: Step, session: Session) -> None:
    attributes, verdict = span.attributes, step.verdict
    attributes[names.OUTCOME] = verdict.outcome
    if step.kind not in _KINDS_WITH_OWN_OPERATION:
        attributes[names.KIND] = step.kind
    if verdict.reason:
        attributes[names.REASON] = verdict.reason
    if verdict.rule and verdict.outcome != "ok":
        attributes[names.RULE] = verdict.rule
    if step.blocked_by and step.kind != "guardrail":  # a trace backend is no place for what a guardrail refused
        remove_result(span)
    if verdict.outcome == "failed":
        _add_failure(span, step, session.captures_content)
    if step.arguments is not None and step.kind != "handoff":
        _add_fingerprints(attributes, step, session)
    elif step.kind == "model":
        profiles.add_sizes_in_prompt(attributes, step)


def _add_failure(span: Span, step: Step, captures_content: bool) -> None:
    verdict, raised = step.verdict, step.raised
    span.attributes[names.SILENT] = verdict.silent
    if verdict.code:
        span.attributes[names.ERROR_CODE] = verdict.code
    if verdict.silent:
        return
    span.attributes["error.type"] = raised.type if raised is not None else "tool_error"
    span.error = ""
    if captures_content and raised is not None and raised.message:
        span.error = masking.render(raised.message)
        span.events += (Event("exception", step.end, {"exception.type": raised.type, "exception.message": span.error}),)


def _add_fingerprints(attributes: Attributes, step: Step, session: Session) -> None:
    if step.arguments is not None and step.arguments.comparable:
        attributes[names.ARGUMENTS_FINGERPRINT] = session.fingerprint(step.arguments.digest)
    if (of_result := result_digest(step)) is not None:
        attributes[names.RESULT_FINGERPRINT] = session.fingerprint(of_result)
    if step.verdict.outcome == "ok" and step.result is not None and (shape := step.result.shape):
        attributes[names.RESULT_SHAPE] = shape if session.captures_content else _hidden_shape(shape)
        profiles.add_profile(attributes, step, session.captures_content)


def add_reply(span: Span, details: ReplyDetails) -> None:
    known: dict[str, Any] = {
        "gen_ai.provider.name": details.provider or None,
        "gen_ai.request.max_tokens": details.max_tokens,
        "gen_ai.response.model": as_name(details.model) or None,
        "gen_ai.response.finish_reasons": (as_name(details.finish_reason),) if details.finish_reason else None,
        "gen_ai.usage.input_tokens": details.input_tokens,
        "gen_ai.usage.output_tokens": details.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": details.cache_read_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": details.cache_write_tokens or None,
    }
    span.attributes.update({key: value for key, value in known.items() if value is not None})


def add_arguments(span: Span, arguments: object) -> None:
    span.attributes["gen_ai.tool.call.arguments"] = masking.render(arguments)


def add_result(span: Span, result: object) -> None:
    span.attributes[_RESULT] = masking.render(result)


def has_result(span: Span) -> bool:
    return _RESULT in span.attributes


def remove_result(span: Span) -> None:
    span.attributes.pop(_RESULT, None)


def add_provenance(span: Span, step: Step, source: object, scope: str | None) -> None:
    if source:
        step.memory_source = span.attributes[names.MEMORY_SOURCE] = masked_name(as_name(source))
    if scope:
        step.memory_scope = span.attributes[names.MEMORY_SCOPE] = as_name(scope)


def add_addressee(span: Span, step: Step, addressee: str) -> None:
    span.attributes[names.FEEDBACK_TO] = addressee
    span.attributes[names.SIGNAL_ID] = step.signal_id.hex()


def add_finding(span: Span, finding: Finding) -> None:
    attributes: Attributes = {names.FINDING_CODE: finding.code, names.FINDING_MESSAGE: finding.message}
    span.events += (Event(names.FINDING_EVENT, span.end or finding.step.end or time_ns(), attributes),)


def add_report(root: Span, report: Signal) -> None:
    if report.delivery == "delivered":
        earlier = str(root.attributes.get(names.REPORTS, "")).split(",")[-_MAX_REPORTS:]
        root.attributes[names.REPORTS] = ",".join([*earlier, f"{report.step.span_id.hex()}={report.response}"]).lstrip(
            ","
        )


def of_signal(signal: Signal) -> Span:
    step = signal.step
    at = step.end or time_ns()  # Jaeger warns of clock skew if a child lies beyond its parent's end
    attributes: Attributes = {
        _AGENT: step.agent,
        names.KIND: step.kind,
        names.STEP: step.name,
        names.OUTCOME: step.verdict.outcome,
        names.DELIVERY: signal.delivery,
        names.RESPONSE: signal.response,
    }
    if step.verdict.reason:
        attributes[names.REASON] = step.verdict.reason
    if step.blocked_by and signal.delivery in ("dropped", "quarantined"):
        attributes[names.GUARDRAIL_RULE] = step.blocked_by
    if signal.heard_by:
        attributes[names.HEARD_BY] = signal.heard_by
    if signal.consumer:
        attributes[names.CONSUMER] = signal.consumer.hex()
    start = at - names.INSTANT
    span = Span(
        names.SIGNAL_SPAN,
        attributes,
        start,
        at,
        span_id=step.signal_id,
        parent_id=step.span_id,
        link_id=signal.consumer,
    )
    add_addressee(span, step, signal.feedback_to)
    return span
