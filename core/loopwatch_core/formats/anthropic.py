"""Anthropic's Messages."""

from collections.abc import Mapping
from typing import Any

from loopwatch_core.formats.exchange import Assembly, MessageSink, ProviderReply, RequestOptions, WrittenCall
from loopwatch_core.formats.fields import count, error_of, field, items, result_of, text_field, text_of
from loopwatch_core.model.replies import ReplyDetails


def read_request(body: Mapping[str, Any]) -> RequestOptions:
    tools = [text_field(tool, "name") for tool in items(body.get("tools"))]
    wants_data = len(tools) == 1 and field(body, "tool_choice", "type") == "tool"
    has_messages = bool(items(body.get("messages")))
    return RequestOptions(text_field(body, "model"), tools, count(body, "max_tokens"), has_messages, wants_data)


def read_messages(body: Mapping[str, Any], sink: MessageSink) -> None:
    if system := text_of(body.get("system")):
        sink.prose(system, from_user=False)
    for message in items(body.get("messages")):
        role, content = field(message, "role"), field(message, "content")
        if role == "assistant":
            sink.assistant(text_of(content), _calls_in(content))
            continue
        for block in items(content):
            if field(block, "type") == "tool_result":
                result = result_of(field(block, "content"))
                sink.result(text_field(block, "tool_use_id"), result, field(block, "is_error") is True)
        if text := text_of(content):
            sink.prose(text, from_user=role == "user")


def read_reply(message: object) -> ProviderReply:
    content = field(message, "content")
    details = ReplyDetails(text_field(message, "stop_reason"), model=text_field(message, "model"))
    if error := field(message, "error"):
        details.error = error_of(error)
    _note_usage(field(message, "usage"), details)
    for block in items(content):
        details.note_part(text_field(block, "type"))
    calls = [call.as_text() for call in _calls_in(content)]
    # The API closes the arguments that it cuts, so only their place tells.
    details.ends_in_call = bool(calls) and field(items(content)[-1], "type") == "tool_use"
    return ProviderReply(text_of(content), calls, details)


def _calls_in(content: object) -> list[WrittenCall]:
    blocks = (block for block in items(content) if field(block, "type") == "tool_use")
    return [WrittenCall(text_field(block, "id"), text_field(block, "name"), field(block, "input")) for block in blocks]


def _note_usage(usage: object, details: ReplyDetails) -> None:
    """Its `input_tokens` leaves out those that were read from the cache or written to it."""
    details.output_tokens = count(usage, "output_tokens")
    if (uncached := count(usage, "input_tokens")) is not None:
        read = details.cache_read_tokens = count(usage, "cache_read_input_tokens") or details.cache_read_tokens
        written = details.cache_write_tokens = count(usage, "cache_creation_input_tokens") or details.cache_write_tokens
        details.input_tokens = uncached + (read or 0) + (written or 0)


class MessagesStream(Assembly):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: dict[object, tuple[WrittenCall, list[str]]] = {}  # by the block's index
        self._details = ReplyDetails()

    def add(self, event: dict[str, Any]) -> ProviderReply | None:
        kind, index, details = event.get("type"), event.get("index"), self._details
        if kind == "content_block_delta":
            delta = event.get("delta") or {}
            parts, key = (self._calls[index][1], "partial_json") if index in self._calls else (self._text, "text")
            parts.append(delta.get(key) or "")
        elif kind == "message_start":
            details.model = text_field(event, "message", "model")
            _note_usage(field(event, "message", "usage"), details)
        elif kind == "content_block_start":
            details.note_part(text_field(event, "content_block", "type"))
            self._calls.update((index, (call, [])) for call in _calls_in([event.get("content_block")]))
        elif kind == "message_delta" and (stop_reason := text_field(event, "delta", "stop_reason")):
            self.is_over, details.finish_reason = True, stop_reason
            _note_usage(event.get("usage"), details)
            calls = [call._replace(arguments="".join(parts) or call.arguments) for call, parts in self._calls.values()]
            return ProviderReply("".join(self._text), calls, details)
        return None
