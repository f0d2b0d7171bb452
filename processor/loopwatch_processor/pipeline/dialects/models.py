"""The spans of model calls."""

import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from loopwatch_core.checks.claims import has_digit
from loopwatch_core.checks.grounding import figures_in
from loopwatch_core.formats import messages
from loopwatch_core.model.replies import ReplyDetails, asks_for_calls, is_broken, is_ordinary, judge_reply, whole_input
from loopwatch_core.outcome import verdicts
from loopwatch_core.outcome.notices import may_be_written_call
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.events import event_messages
from loopwatch_processor.pipeline.dialects.flattened import FlatHistory, Numbered
from loopwatch_processor.pipeline.dialects.histories import LastPrompts, ListedHistory
from loopwatch_processor.pipeline.dialects.layout import Layout
from loopwatch_processor.pipeline.dialects.values import Attributes, content
from loopwatch_processor.pipeline.record import Record
from loopwatch_proto import otlp_view_pb2 as view

LONGEST_KEPT = 16 * 1024

_MOST_TOKENS = 10**15
_FEW_TOKENS = 16  # that a blank reply may be billed for
_LIMIT = re.compile(rb'"max_?(?:completion_|output_?|new_)?tokens": ?"?(\d{1,9})', re.IGNORECASE)
_FINISH = re.compile(rb'"(?:finish|stop)_reason": ?"(\w{1,64})"')
_TOOL_LISTS = ("gen_ai.tool.definitions", "llm.tools.", "ai.prompt.tools")
_TOOL_NAME = re.compile(rb'"name\\?": ?\\?"([\w.-]{1,128})')

_encode = msgspec.json.Encoder().encode


def read_messages(
    record: Record,
    trace_id: bytes,
    events: Sequence[view.Event],
    attributes: Attributes,
    layout: Layout,
    histories: LastPrompts,
) -> None:
    sent = _messages(attributes, layout.input, layout.flat_input, layout.other_input)
    received = _spelled_out(_messages(attributes, layout.output, layout.flat_output, layout.other_output))
    if sent is None and events:
        sent, also_received = event_messages(events)
        received = received or also_received
    history = sent if isinstance(sent, FlatHistory) else ListedHistory(messages.messages_in(sent))
    record.prompt = histories.read(trace_id, history) if record.parent else histories.read_alone(history)
    judge_model(record, received, attributes, layout)
    prompt = record.prompt
    if prompt is not None and not (prompt.has_history and prompt.opening and record.reply and record.reply.requests):
        record.shown, record.said = _encode(_spelled_out(sent)), _encode(received)


def uncounted_cache(attributes: Attributes, layout: Layout) -> int:
    """The cached tokens, where the emitter's count of the input leaves them out."""
    cached = sum(values.COUNTS[attributes[place]] for place in (layout.cache_read, layout.cache_write) if place)
    counted = values.COUNTS[attributes[layout.input_tokens]]
    return whole_input(counted, cached) - counted


def tokens_in(usage: bytes) -> int:
    """Without a total, the counts are taken as Langfuse defines them: none includes another."""
    data = values.json_data(content(usage))
    counts = {key: count for key, count in data.items() if type(count) is int} if type(data) is dict else {}
    return min(max(counts.get("total") or counts.get("total_tokens") or sum(counts.values()), 0), _MOST_TOKENS)


def shrink_context(record: Record) -> None:
    """Of a long prompt only the figures are kept, and none if it is all that an answer without figures had."""
    prompt = record.prompt
    if record.unread:
        read_reply(record)
    is_whole = prompt is not None and prompt.has_history and prompt.opening
    if is_whole and (record.reply is None or not has_digit(record.reply.answer)):
        record.shown = record.said = b""
    else:
        record.shown, record.said = figures_in(record.shown) or b"", figures_in(record.said) or b""


def read_reply(record: Record) -> None:
    received, record.unread = content(record.unread), b""
    record.reply = messages.read_reply(values.json_data(received))


def judge_model(record: Record, received: object, attributes: Attributes, layout: Layout) -> None:
    """Gives a model call its reply and its verdict. Its prompt has been read."""
    written = messages.read_written(received)
    details = written.details if written is not None else ReplyDetails()
    if not details.finish_reason or not is_ordinary(record.finish_reason):
        details.finish_reason = record.finish_reason or details.finish_reason
    if not details.finish_reason and layout.flat_output and layout.other_output:  # the raw reply may have it
        found = _FINISH.search(attributes[layout.other_output])
        details.finish_reason = found[1].decode() if found else ""
    record.finish_reason = details.finish_reason
    details.ends_in_call = True  # a framework may have repaired the arguments before the emitter saw them
    if layout.output_tokens:
        details.output_tokens = values.COUNTS[attributes[layout.output_tokens]]
    if not is_ordinary(details.finish_reason):
        details.max_tokens = _max_tokens(attributes, layout)
    if written is not None and (written.text or written.calls or _is_really_blank(record, details)):
        record.reply = messages.as_reply(written)
        if may_be_written_call(record.reply.answer):
            details.tools = () if written.calls else _tools_on_offer(attributes, layout)
    arguments = [call.arguments for call in written.calls] if written is not None else []
    if layout.flat_output and any(map(is_broken, arguments)):
        arguments = _without_cut_ones(record, arguments, attributes)
    verdict = judge_reply(record, details, arguments)
    if record.reply is not None or verdict is not verdicts.OK:
        record.verdict = verdict


def _without_cut_ones(record: Record, arguments: list[object], attributes: Attributes) -> list[object]:
    """A limit on lengths leaves no mark. But what it cut is the span's longest value, and seldom the only such."""
    lengths = [len(values.text(raw)) for raw in attributes]
    limit = max(lengths)
    if lengths.count(limit) == 1 and limit % 100 and limit % 128:
        return arguments
    for request, given in zip(record.reply.requests if record.reply is not None else (), arguments, strict=False):
        if type(given) is str and len(given) == limit and request.arguments is not None:
            request.arguments = replace(request.arguments, comparable=False)
    return [given for given in arguments if type(given) is not str or len(given) < limit]


def _is_really_blank(record: Record, details: ReplyDetails) -> bool:
    """Emitters leave out content that they were told to hide or do not know, and write a blank message for it."""
    prompt = record.prompt
    if prompt is None or not details.finish_reason or not (prompt.prose or any(e.summary.size for e in prompt.results)):
        return False
    if not is_ordinary(details.finish_reason) or details.hosted:
        return True
    return (
        not (details.has_other or asks_for_calls(details.finish_reason)) and (details.output_tokens or 0) <= _FEW_TOKENS
    )


def _max_tokens(attributes: Attributes, layout: Layout) -> int | None:
    if layout.max_tokens:
        return values.count(attributes[layout.max_tokens])
    found = _LIMIT.search(attributes[layout.parameters]) if layout.parameters else None
    return int(found[1]) if found else None


def _tools_on_offer(attributes: Attributes, layout: Layout) -> set[str] | None:
    """None where the span does not list them."""
    listed = (attributes[place] for key, place in layout.places.items() if key.startswith(_TOOL_LISTS))
    return {name.decode() for raw in listed for name in _TOOL_NAME.findall(content(raw))} or None


def _spelled_out(found: object) -> object:
    return found.messages() if isinstance(found, FlatHistory) else found


def _messages(attributes: Attributes, place: int, flat_keys: Numbered | None, other_place: int) -> object:
    if place and (data := values.json_data(content(attributes[place]))) is not None:
        return data
    if flat_keys:
        return FlatHistory(attributes, flat_keys)
    if not other_place:
        return None
    other = content(attributes[other_place])
    return values.json_data(other) if other.startswith((b"{", b"[", b'"')) else other.decode("utf-8", "replace")
