"""OpenAI's Chat Completions, which most other providers and gateways offer too."""

from collections.abc import Mapping
from typing import Any

from loopwatch_core.formats.exchange import Assembly, MessageSink, ProviderReply, RequestOptions, WrittenCall
from loopwatch_core.formats.fields import count, error_of, field, items, result_of, text_field, text_of
from loopwatch_core.model.replies import ReplyDetails

_OTHER_CONTENT = ("audio", "images", "function_call")
_HOSTED = ("annotations", "executed_tools")


def read_request(body: Mapping[str, Any]) -> RequestOptions:
    tools = [_name_of(tool) for tool in items(body.get("tools"))]
    limit = count(body, "max_completion_tokens") or count(body, "max_tokens")
    wants_data = len(tools) == 1 and bool(field(body, "tool_choice", "function"))
    return RequestOptions(text_field(body, "model"), tools, limit, bool(items(body.get("messages"))), wants_data)


def read_messages(body: Mapping[str, Any], sink: MessageSink) -> None:
    for message in items(body.get("messages")):
        role, content = field(message, "role"), field(message, "content")
        if role == "tool":
            sink.result(text_field(message, "tool_call_id"), result_of(content))
        elif role == "assistant":
            sink.assistant(text_of(content), calls_in(message))
        else:
            sink.prose(text_of(content), from_user=role not in ("system", "developer"))


def read_reply(completion: object) -> ProviderReply | None:
    """Some gateways send an error with status 200, in place of the choices or inside one."""
    choices, details = items(field(completion, "choices")), _details_of(completion)
    if error := (field(choices[0], "error") if choices else field(completion, "error")):
        details.error = error_of(error)
    if not choices:
        return ProviderReply(details=details) if error or field(completion, "choices") == [] else None
    message = field(choices[0], "message")
    details.finish_reason = text_field(choices[0], "finish_reason")
    _note_extras(message, details)
    return ProviderReply(_said(message), calls_in(message), details)


def _name_of(tool: object) -> str:
    return text_field(tool, "function", "name") or text_field(tool, "custom", "name")


def calls_in(message: object) -> list[WrittenCall]:
    return [
        WrittenCall(
            text_field(call, "id"),
            _name_of(call),
            field(call, "function", "arguments") or field(call, "custom", "input"),
        )
        for call in items(field(message, "tool_calls"))
    ]


def _said(message: object) -> str:
    return text_of(field(message, "content")) or text_field(message, "refusal")


def _note_extras(message: object, details: ReplyDetails) -> None:
    details.refused |= bool(field(message, "refusal"))
    details.has_other |= any(field(message, name) for name in _OTHER_CONTENT)
    details.hosted |= any(field(message, name) for name in _HOSTED)


def _details_of(completion: object) -> ReplyDetails:
    details = ReplyDetails(model=text_field(completion, "model"))
    _note_usage(field(completion, "usage"), details)
    return details


def _note_usage(usage: object, details: ReplyDetails) -> None:
    if usage is not None:
        details.input_tokens, details.output_tokens = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        details.cache_read_tokens = count(usage, "prompt_tokens_details", "cached_tokens")
        details.cache_write_tokens = count(usage, "prompt_tokens_details", "cache_write_tokens") or count(
            usage, "cache_creation_input_tokens"
        )


class ChatStream(Assembly):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[tuple[str, str, list[str]]] = []
        self._arguments: dict[object, list[str]] = {}  # of the latest call with each index
        self._details = ReplyDetails()

    def add(self, event: dict[str, Any]) -> ProviderReply | None:
        details = self._details
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                delta = choice.get("delta") or {}
                if len(delta) == 1 and type(text := delta.get("content")) is str:
                    self._text.append(text)
                else:
                    self._add_delta(delta)
                if choice.get("finish_reason"):
                    details.finish_reason = text_field(choice, "finish_reason")
        if not details.finish_reason:
            return None
        details.model = text_field(event, "model") or details.model
        _note_usage(event.get("usage"), details)
        return self._reply()

    def so_far(self) -> ProviderReply | None:
        return None if self._details.finish_reason else self._reply()

    def _reply(self) -> ProviderReply:
        calls = [WrittenCall(call_id, name, "".join(parts)) for call_id, name, parts in self._calls]
        return ProviderReply("".join(self._text), calls, self._details)

    def _add_delta(self, delta: dict[str, Any]) -> None:
        if type(text := delta.get("content")) is str and text:
            self._text.append(text)
        elif text or delta.get("refusal"):
            self._text.append(_said(delta))
        if any(map(delta.get, ("refusal", *_OTHER_CONTENT, *_HOSTED))):
            _note_extras(delta, self._details)
        for call in delta.get("tool_calls") or ():
            index, call_id = field(call, "index"), field(call, "id")
            # Some providers give every call the same index.
            if index not in self._arguments or (call_id and all(call_id != known for known, *_ in self._calls)):
                self._arguments[index] = []
                self._calls.append((text_field(call, "id"), _name_of(call), self._arguments[index]))
            self._arguments[index].append(text_field(call, "function", "arguments"))
