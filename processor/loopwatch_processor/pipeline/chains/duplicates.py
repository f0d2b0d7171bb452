"""Two spans that describe one action: a client's and a server's, or those of two instrumentors."""

from collections.abc import Sequence

from msgspec.structs import replace

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.model.replies import is_unusable
from loopwatch_core.vocabulary import UNKNOWN
from loopwatch_processor.pipeline.chains.same_call import ids_differ, is_same_request, mostly_overlap, request_of
from loopwatch_processor.pipeline.dialects.spans import judge_record, read_deferred
from loopwatch_processor.pipeline.record import Record

MAX_MERGED = 500
_NEIGHBOURS = 16
_CALLS_SEARCHED = 1024


def has_room(kept: Record) -> bool:
    """Each merged span costs as much as all before it. Past the limit, a span is a step of its own."""
    return len(kept.merged.span_ids) < MAX_MERGED


def is_inner_duplicate(outer: Record, inner: Record) -> bool:
    if not has_room(outer):
        return False
    if inner.kind == "model":
        # A second call inside one span is a retry or a further turn, which the outer span does not describe.
        return not outer.merged.span_ids or inner.parent in outer.merged.span_ids
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    if (outer.kind == "tool") != (inner.kind == "tool") and "handoff" not in (outer.kind, inner.kind):
        return False
    # Clients of MCP servers put the server's name before the tool's.
    return outer.name == inner.name or outer.name.endswith(("_" + inner.name, "." + inner.name, "/" + inner.name))


def merge(kept: Record, other: Record, rules: Rules) -> None:
    """`kept` gains what only `other` knows. Of several attempts inside one call, the last decides."""
    read_deferred(kept)
    read_deferred(other)
    is_retry = bool(kept.merged.span_ids) and other.parent == kept.span_id and kept.merged.gave_exception
    kept.merged = replace(kept.merged, span_ids=(*kept.merged.span_ids, other.span_id, *other.merged.span_ids))
    kept.call_id = kept.call_id or other.call_id
    kept.arguments = kept.arguments or other.arguments
    kept.feedback_to = kept.feedback_to or other.feedback_to
    kept.conversation = kept.conversation or other.conversation
    kept.finish_reason = other.finish_reason or kept.finish_reason
    kept.tokens = kept.tokens or other.tokens
    kept.prompt = other.prompt or kept.prompt  # the inner span is nearer to what was really sent
    kept.reply = other.reply or kept.reply
    kept.attempts = kept.attempts or other.attempts
    kept.stated_findings += _findings_to_keep(kept, other)
    if other.signal_count is not None:
        kept.signal_count = (kept.signal_count or 0) + other.signal_count
    if kept.result is None or kept.result.content_verdict.state == "opaque":
        kept.result = other.result or kept.result
    if kept.raised is None or is_retry:
        kept.raised, kept.merged = other.raised, replace(kept.merged, gave_exception=other.raised is not None)
    _merge_verdict(kept, other, rules)


def _findings_to_keep(kept: Record, other: Record) -> tuple[tuple[str, str], ...]:
    """A server may word a finding better than its caller, who has the last word on whether there is one."""
    if not kept.resolves_itself:
        return other.stated_findings
    codes = dict(kept.stated_findings)
    return tuple(finding for finding in other.stated_findings if finding[0] in codes)


def _merge_verdict(kept: Record, other: Record, rules: Rules) -> None:
    if kept.resolves_itself and other.resolves_itself:  # a caller has heard its server's verdict already
        return
    knows_more = not kept.trusted or (kept.verdict.outcome == "ok" and not kept.resolves_itself)
    if other.resolves_itself or (other.trusted and knows_more):
        kept.verdict, kept.trusted, kept.shape = other.verdict, True, other.shape
        kept.resolves_itself |= other.resolves_itself
    elif not kept.trusted:
        if kept.verdict.outcome == "unverified" or (other.kind == "model" and is_unusable(other)):
            kept.verdict = other.verdict
        judge_record(kept, rules)


def fold_remark(remark: Record, earlier: Sequence[Record], rules: Rules) -> bool:
    """False if the call that it is about is not there, so that the remark has to stand for it."""
    calls = (step for step in earlier[-_CALLS_SEARCHED:] if step.parent == remark.parent and step.name == remark.name)
    call = max((step for step in calls if step.start <= remark.start), key=lambda step: step.end, default=None)
    if call is None or not has_room(call):
        return False
    merge(call, remark, rules)
    return True


def merge_siblings(steps: list[Record], rules: Rules) -> list[Record]:
    """Instrumentors that do not see each other's spans describe one action side by side."""
    kept: list[Record] = []
    for step in sorted(steps, key=lambda step: (step.start, step.end, step.span_id)):
        original = next((other for other in reversed(kept[-_NEIGHBOURS:]) if _are_side_by_side(other, step)), None)
        if original is None:
            kept.append(step)
        else:
            merge(original, step, rules)
            original.merged = replace(original.merged, has_sibling=True)
    return kept


def _are_side_by_side(first: Record, second: Record) -> bool:
    if first.kind != second.kind or first.kind == "agent" or first.merged.has_sibling:
        return False
    if not mostly_overlap(first, second):
        return False
    if first.kind == "model" and first.agent != UNKNOWN == second.agent:  # the framework's span, and its client's
        return is_same_request(request_of(first), request_of(second))
    if first.origin.scope == second.origin.scope:
        return False
    if first.kind == "model":
        return first.agent == second.agent and first.inner == second.inner
    return first.name == second.name and not ids_differ(first, second)
