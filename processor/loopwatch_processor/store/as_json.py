"""Stored rows as JSON, for the commands and the API. A field may be added; none is ever removed.

Where `analyze --format json` has the same field, it has the same name and value. Times are RFC 3339, in UTC.
"""

from typing import Any

from loopwatch_processor.common.codes import finding_type
from loopwatch_processor.common.periods import rfc3339
from loopwatch_processor.store.corrections import correction
from loopwatch_processor.store.rows import Review, RuleRecord, StoredChain, StoredFinding, StoredSignal, StoredStep

Json = dict[str, Any]


def finding(found: StoredFinding) -> Json:
    labels = found.labels
    rule, setting = correction(found)
    return {
        "trace_id": found.trace_id,
        "span_id": found.span_id,
        "step_id": found.step_id,
        "time": rfc3339(found.at),
        "code": labels.code,
        "severity": finding_type(labels.code).severity,
        "root": found.root,
        "agent": labels.agent,
        "step": labels.step,
        "kind": labels.kind,
        "outcome": labels.outcome,
        "reason": labels.reason or None,
        "message": found.message,
        "rule": rule or labels.code,
        "setting": setting or None,
        "service": labels.service,
        **_optional(labels, "environment", "version", "policy"),
        "conversation": found.conversation or None,
    }


def chain(stored: StoredChain) -> Json:
    """It holds no blocked content, so it needs no more care than a finding. `step_id` joins its lists."""
    return {
        "schema": 1,
        "trace_id": stored.trace_id,
        "service": stored.service,
        **_optional(stored, "environment", "version", "policy", "conversation", "state"),
        "steps_left_out": stored.left_out,
        "steps": [_step(step) for step in stored.steps],
        "signals": [_signal(signal) for signal in stored.signals],
        "findings": [finding(found) for found in stored.findings],
        "reviews": [
            {"id": item.id, "step_id": item.step_id, "kind": item.kind, "state": item.state, "rule": item.rule}
            for item in stored.reviews
        ],
    }


def review(item: Review) -> Json:
    """With the blocked content, which is for reviewers alone."""
    return {
        **_required(item, "id", "kind", "state", "rule", "trace_id", "span_id", "step_id"),
        "time": rfc3339(item.at),
        **_required(item, "agent", "step", "feedback_to", "summary", "content", "service"),
        **_optional(item, "environment", "version", "conversation"),
        "decided_at": _time(item.decided_at),
        "who": item.decided_by or None,
        "why": item.note or None,
    }


def rule(record: RuleRecord) -> Json:
    return {
        **_required(record, "rule", "kind", "service"),
        **_optional(record, "environment"),
        **_required(record, "pending", "released", "confirmed", "expected", "false_share"),
        "waiting_since": _time(record.waiting_since),
    }


def _step(step: StoredStep) -> Json:
    return {
        **_required(step, "span_id", "step_id", "kind", "name", "agent"),
        "start": rfc3339(step.start),
        "end": rfc3339(step.end),
        **_required(step, "outcome", "silent", "inferred"),
        **_optional(step, "reason", "error_code"),
        "invocation": step.invocation or None,
    }


def _signal(signal: StoredSignal) -> Json:
    labels = signal.labels
    return {
        **_required(signal, "span_id", "step_id"),
        "time": rfc3339(signal.at),
        **_required(labels, "agent", "step", "outcome", "feedback_to", "delivery", "response"),
        **_optional(labels, "rule"),
        **_optional(signal, "heard_by", "evidence"),
        "consumer_span_id": signal.consumer or None,
    }


def _required(row: object, *names: str) -> Json:
    return {name: getattr(row, name) for name in names}


def _optional(row: object, *names: str) -> Json:
    return {name: getattr(row, name) or None for name in names}


def _time(time: int | None) -> str | None:
    return None if time is None else rfc3339(time)
