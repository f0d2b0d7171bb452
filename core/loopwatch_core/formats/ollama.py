"""Ollama's own API: chat, and generate, which has one prompt and no tools."""

from collections.abc import Mapping
from typing import Any, Final

from loopwatch_core.formats.call_ids import OpenCalls, with_ids
from loopwatch_core.formats.exchange import Assembly, MessageSink, ProviderReply, RequestOptions, WrittenCall
from loopwatch_core.formats.fields import count, error_of, field, items, result_of, text_field, text_of
from loopwatch_core.model.replies import ReplyDetails

CACHED_TOKENS: Final = "prompt_eval_cached_count"  # a part of `prompt_eval_count`


def read_request(body: Mapping[str, Any]) -> RequestOptions:
    tools = [text_field(tool, "function", "name") for tool in items(body.get("tools"))]
    limit = max(count(body, "options", "num_predict") or 0, 0) or None  # one below zero stands for no limit
    has_messages = bool(items(body.get("messages")) or body.get("prompt"))
    return RequestOptions(text_field(body, "model"), tools, limit, has_messages, wants_data=False)


def read_messages(body: Mapping[str, Any], sink: MessageSink) -> None:
    for key in ("system", "prompt"):
        if text := text_field(body, key):
            sink.prose(text, from_user=key == "prompt")
    waiting = OpenCalls()
    for message in items(body.get("messages")):
        role, content = field(message, "role"), field(message, "content")
        if role == "tool":
            call_id = waiting.answer(text_field(message, "tool_call_id"), text_field(message, "tool_name"))
            sink.result(call_id, result_of(content))
        elif role == "assistant":
            waiting = OpenCalls(calls := with_ids(_calls_in(message)))
            sink.assistant(text_of(content), calls)
        else:
            sink.prose(text_of(content), from_user=role != "system")


def read_reply(response: object) -> ProviderReply:
    message = field(response, "message")
    text = text_field(message, "content") or text_field(response, "response")
    return _reply(text, _calls_in(message), response)


def _reply(text: str, calls: list[WrittenCall], last: object) -> ProviderReply:
    details = ReplyDetails(
        text_field(last, "done_reason"),
        error=error_of(error) if (error := field(last, "error")) else None,
        has_other=bool(field(last, "image") or field(last, "message", "images")),
        model=text_field(last, "model"),
        input_tokens=count(last, "prompt_eval_count"),
        output_tokens=count(last, "eval_count"),
        cache_read_tokens=count(last, CACHED_TOKENS),
    )
    written = [call.as_text() for call in calls]
    return ProviderReply(text, with_ids(written), details)


def _calls_in(message: object) -> list[WrittenCall]:
    return [
        WrittenCall(text_field(call, "id"), text_field(call, "function", "name"), field(call, "function", "arguments"))
        for call in items(field(message, "tool_calls"))
    ]


class ChunkStream(Assembly):
    """A call comes whole, and may be run as soon as its chunk has come, so it is told at once."""

    def __init__(self) -> None:
        self.texts: list[str | None] = []
        self._calls: list[WrittenCall] = []

    def add(self, event: dict[str, Any]) -> ProviderReply | None:
        message = event.get("message") or event
        self.texts.append(message.get("content") or event.get("response"))
        if message.get("tool_calls"):
            self._calls += _calls_in(message)
        elif not event.get("done"):
            return None
        self.is_over = bool(event.get("done"))
        return _reply(self._text(), self._calls, event)

    def so_far(self) -> ProviderReply | None:
        return _reply(self._text(), self._calls, None)

    def _text(self) -> str:
        return "".join(filter(None, self.texts))
