"""Gives model calls the prompts and replies that came as log records."""

from bisect import bisect_right
from collections import defaultdict
from operator import attrgetter
from typing import Final

from msgspec.structs import replace

from loopwatch_core.model.prompts import Prompt
from loopwatch_processor.pipeline.record import Record

_NEIGHBOURS: Final = 16

_start = attrgetter("start")


def attach_messages(steps: list[Record], remarks: list[Record]) -> None:
    """What a span holds itself is kept."""
    calls = sorted((step for step in steps if step.kind == "model"), key=_start)
    by_span = {span_id: call for call in calls for span_id in (call.span_id, *call.merged.span_ids)}
    of_call: dict[bytes, list[Record]] = defaultdict(list)
    for remark in sorted(remarks, key=_start):
        if (call := by_span.get(remark.parent) or _only_call_at(remark, calls)) is not None:
            of_call[call.span_id].append(remark)
    for span_id, its_remarks in of_call.items():
        if not (call := by_span[span_id]).trusted:
            _attach(call, its_remarks)


def _only_call_at(remark: Record, calls: list[Record]) -> Record | None:
    """Some emitters log under the span that is around the call."""
    at = bisect_right(calls, remark.end, key=_start)
    found = [call for call in calls[max(0, at - _NEIGHBOURS) : at] if call.end >= remark.start]
    return found[0] if len(found) == 1 and found[0].origin.service == remark.origin.service else None


def _attach(call: Record, remarks: list[Record]) -> None:
    reply = next((remark for remark in reversed(remarks) if remark.prompt is None), None)
    if reply is None:  # it is logged last, so without it a part of the prompt may be missing too
        return
    if call.prompt is None:
        for remark in remarks:
            if remark.prompt is not None:
                call.prompt = remark.prompt if call.prompt is None else _joined(call.prompt, remark.prompt)
                call.shown += remark.shown
    if call.reply is None and not call.unread and call.raised is None and reply.reply is not None:
        call.reply, call.said = reply.reply, reply.said
        if call.verdict.outcome == "unverified" or reply.verdict.outcome == "failed":
            call.verdict, call.finish_reason = reply.verdict, reply.finish_reason or call.finish_reason


def _joined(head: Prompt, tail: Prompt) -> Prompt:
    """The exporter's batch ended in the middle of a prompt."""
    earlier = [replace(each, fresh=False) for each in head.results] if tail.has_history else head.results
    return replace(
        tail,
        results=earlier + tail.results,
        has_all_results=head.has_all_results and tail.has_all_results,
        prose_size=head.prose_size + tail.prose_size,
        opening=head.opening,
        opens_with_system=head.opens_with_system,
        has_history=head.has_history or tail.has_history,
        asked=head.asked + tail.asked,
    )
