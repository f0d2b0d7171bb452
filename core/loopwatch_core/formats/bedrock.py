"""Amazon Bedrock's Converse."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from loopwatch_core.formats.exchange import Assembly, MessageSink, ProviderReply, RequestOptions, WrittenCall
from loopwatch_core.formats.fields import count, field, items, result_of, text_field, text_of
from loopwatch_core.model.replies import ReplyDetails

_OTHER_BLOCKS: Final = ("image", "video", "audio", "document")


def read_request(body: Mapping[str, Any]) -> RequestOptions:
    offered = items(field(body, "toolConfig", "tools"))
    tools = [name for tool in offered if (name := text_field(tool, "toolSpec", "name"))]  # others mark a cache point
    limit, has_messages = count(body, "inferenceConfig", "maxTokens"), bool(items(body.get("messages")))
    wants_data = len(tools) == 1 and forces_a_call(body)
    return RequestOptions(_model_in(text_field(body, "modelId")), tools, limit, has_messages, wants_data)


def _model_in(model_id: str) -> str:
    """An ARN begins with the account's number."""
    return model_id.partition("/")[2] or model_id if model_id.startswith("arn:") else model_id


def forces_a_call(body: Mapping[str, Any]) -> bool:
    return any(field(body, "toolConfig", "toolChoice", mode) is not None for mode in ("any", "tool"))


def read_messages(body: Mapping[str, Any], sink: MessageSink) -> None:
    if system := _text_of(items(body.get("system"))):
        sink.prose(system, from_user=False)
    for message in items(body.get("messages")):
        role, blocks = field(message, "role"), items(field(message, "content"))
        if role == "assistant":
            sink.assistant(_text_of(blocks), list(filter(None, map(call_in, blocks))))
            continue
        for result in filter(None, map(result_in, blocks)):
            sink.result(*result)
        if text := _text_of(blocks):
            sink.prose(text, from_user=role == "user")


def read_reply(response: object) -> ProviderReply:
    blocks = items(field(response, "output", "message", "content"))
    details = ReplyDetails(text_field(response, "stopReason"))
    _note_metadata(response, details)
    for block in blocks:
        _note_block(block, details)
    calls = [call.as_text() for call in map(call_in, blocks) if call]
    details.ends_in_call = bool(calls) and call_in(blocks[-1]) is not None
    return ProviderReply(_text_of(blocks), calls, details)


def call_in(block: object) -> WrittenCall | None:
    """None for a tool that the provider runs itself."""
    if not (use := field(block, "toolUse")) or field(use, "type") == "server_tool_use":
        return None
    return WrittenCall(text_field(use, "toolUseId"), text_field(use, "name"), field(use, "input"))


def result_in(block: object) -> tuple[str, object, bool] | None:
    """The call's id, the result, and whether it is marked as an error."""
    if not (result := field(block, "toolResult")):
        return None
    content = field(result, "content")
    is_data = len(items(content)) == 1 and isinstance(content[0], Mapping) and "json" in content[0]
    value = content[0]["json"] if is_data else result_of(content)
    return text_field(result, "toolUseId"), value, field(result, "status") == "error"


def _text_of(blocks: Sequence[Any]) -> str:
    return "".join(
        text_field(block, "text")
        or text_field(block, "guardContent", "text", "text")
        or text_of(field(block, "citationsContent", "content"))
        for block in blocks
    )


def _note_block(block: object, details: ReplyDetails) -> None:
    details.has_other |= any(field(block, name) for name in _OTHER_BLOCKS)
    details.hosted |= field(block, "toolUse", "type") == "server_tool_use" or bool(field(block, "toolResult"))


def _note_metadata(metadata: object, details: ReplyDetails) -> None:
    """Its `inputTokens` leaves out those that were read from the cache or written to it, if its total has them."""
    usage = field(metadata, "usage")
    details.model = _model_in(text_field(metadata, "trace", "promptRouter", "invokedModelId"))
    details.output_tokens = count(usage, "outputTokens")
    if (uncached := count(usage, "inputTokens")) is not None:
        read = details.cache_read_tokens = count(usage, "cacheReadInputTokens")
        written = details.cache_write_tokens = count(usage, "cacheWriteInputTokens")
        is_whole = count(usage, "totalTokens") == uncached + (details.output_tokens or 0)
        details.input_tokens = uncached if is_whole else uncached + (read or 0) + (written or 0)


class ConverseStream(Assembly):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[tuple[WrittenCall, list[str]]] = []
        self._arguments: list[str] = []  # of the block that is under way
        self._details = ReplyDetails()

    def add(self, event: dict[str, Any]) -> ProviderReply | None:
        details = self._details
        if (block := event.get("contentBlockDelta")) is not None:
            delta = block.get("delta") or {}
            if type(text := delta.get("text")) is str:
                self._text.append(text)
            else:
                self._arguments.append(text_field(delta, "toolUse", "input"))
            return None
        if start := field(event, "contentBlockStart", "start"):
            _note_block(start, details)
            self._arguments = []
            if call := call_in(start):
                self._calls.append((call, self._arguments))
        details.finish_reason = text_field(event, "messageStop", "stopReason") or details.finish_reason
        if "metadata" in event:
            _note_metadata(event["metadata"], details)
        return self._reply() if details.finish_reason else None

    def so_far(self) -> ProviderReply | None:
        return None if self._details.finish_reason else self._reply()

    def _reply(self) -> ProviderReply:
        calls = [call._replace(arguments="".join(parts) or "{}") for call, parts in self._calls]
        return ProviderReply("".join(self._text), calls, self._details)
