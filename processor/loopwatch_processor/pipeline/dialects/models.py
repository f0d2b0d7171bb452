"""The spans of model calls."""

from collections.abc import Sequence

import msgspec

from loopwatch_core.checks.claims import has_digit
from loopwatch_core.checks.grounding import figures_in
from loopwatch_core.outcome import verdicts
from loopwatch_processor.pipeline.dialects import conventional, messages, values
from loopwatch_processor.pipeline.dialects.events import event_messages
from loopwatch_processor.pipeline.dialects.flattened import flat_messages
from loopwatch_processor.pipeline.dialects.layout import Layout, Numbered
from loopwatch_processor.pipeline.dialects.result_cache import ResultCache
from loopwatch_processor.pipeline.dialects.values import Attributes, content
from loopwatch_processor.pipeline.record import Record
from loopwatch_proto import otlp_view_pb2 as view

LONGEST_KEPT = 16 * 1024

_encode = msgspec.json.Encoder().encode


def read_messages(
    record: Record, events: Sequence[view.Event], attributes: Attributes, layout: Layout, result_cache: ResultCache
) -> None:
    sent = _messages(attributes, layout.input, layout.flat_input, layout.other_input)
    received = _messages(attributes, layout.output, layout.flat_output, layout.other_output)
    if sent is None and events:
        sent, also_received = event_messages(events)
        received = received or also_received
    record.prompt = messages.read_prompt(sent, result_cache.of_data, name_calls=not record.parent)
    record.reply = messages.read_reply(received)
    if record.reply is not None:
        record.verdict = verdicts.OK
    prompt = record.prompt
    if prompt is not None and not (prompt.has_history and prompt.opening and record.reply and record.reply.requests):
        record.shown, record.said = _encode(sent), _encode(received)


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
    record.reply = conventional.read_reply(received) or messages.read_reply(values.json_data(received))


def _messages(attributes: Attributes, place: int, flat_keys: Numbered, other_place: int) -> object:
    if place and (data := values.json_data(content(attributes[place]))) is not None:
        return data
    if flat_keys:
        return flat_messages(attributes, flat_keys)
    if not other_place:
        return None
    other = content(attributes[other_place])
    return values.json_data(other) if other.startswith((b"{", b"[", b'"')) else other.decode("utf-8", "replace")
