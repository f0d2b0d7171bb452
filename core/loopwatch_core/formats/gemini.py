"""Gemini's generateContent. Its keys are in camel case on the wire, and in snake case in the Python client."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any, Final

from loopwatch_core.formats.call_ids import OpenCalls, with_ids
from loopwatch_core.formats.exchange import Assembly, MessageSink, ProviderReply, RequestOptions, WrittenCall
from loopwatch_core.formats.fields import error_of, field, items, text_field, word_of
from loopwatch_core.model.replies import ReplyDetails

_MADE_UP_BY_ADK: Final = "adk-"  # after the reply, and taken out of the prompts again
_PLAIN_CANDIDATE: Final = frozenset({"content", "index", "safetyRatings"})
_OTHER_PARTS: Final = ("inlineData", "fileData")
_HOSTED_PARTS: Final = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")


def read_request(body: Mapping[str, Any]) -> RequestOptions:
    """The model's name is in the path, so the caller adds it to the body."""
    declared = (each for tool in items(body.get("tools")) for each in items(get(tool, "functionDeclarations")))
    tools = [text_field(each, "name") for each in declared]
    limit = _count(get(body, "generationConfig"), "maxOutputTokens")
    wants_data = len(tools) == 1 and forces_a_call(body)
    return RequestOptions(text_field(body, "model"), tools, limit, bool(items(body.get("contents"))), wants_data)


def forces_a_call(body: Mapping[str, Any]) -> bool:
    return word_of(get(body, "toolConfig", "functionCallingConfig", "mode")).upper() == "ANY"


def read_messages(body: Mapping[str, Any], sink: MessageSink) -> None:
    system = get(body, "systemInstruction")
    if text := system if isinstance(system, str) else _text_of(_parts_of(system)):
        sink.prose(text, from_user=False)
    waiting = OpenCalls()
    for is_models, contents in groupby(items(body.get("contents")), _is_models):
        if is_models:  # a streamed reply is kept as one content for each chunk
            parts = [part for content in contents for part in _parts_of(content)]
            waiting = OpenCalls(calls := _calls_in(parts))
            sink.assistant(_text_of(parts), calls)
            continue
        for parts_of_one in map(_parts_of, contents):
            for call_id, name, content in filter(None, map(result_in, parts_of_one)):
                sink.result(waiting.answer(provider_id(call_id), name), content)
            if text := _text_of(parts_of_one):
                sink.prose(text, from_user=True)
    if get(body, "continuationToken"):  # the provider keeps what the model has said so far
        sink.assistant("", [])


def read_reply(response: object) -> ProviderReply:
    stream = ContentStream()
    stream.add(response)
    return stream.reply()


def read_parts(parts: Sequence[Any], details: ReplyDetails) -> ProviderReply:
    """What a model's turn holds."""
    details.has_other |= any(get(part, name) for part in parts for name in _OTHER_PARTS)
    details.hosted |= any(get(part, name) for part in parts for name in _HOSTED_PARTS)
    return ProviderReply(_text_of(parts), _calls_in(parts), details)


def call_in(part: object) -> WrittenCall | None:
    """With the provider's id, if it gave one."""
    if not (call := get(part, "functionCall")):
        return None
    return WrittenCall(text_field(call, "id"), text_field(call, "name"), field(call, "args") or {})


def result_in(part: object) -> tuple[str, str, object] | None:
    """The call's id if it has one, the tool's name, and the result."""
    if not (result := get(part, "functionResponse")):
        return None
    content = field(result, "response") or items(field(result, "parts")) or field(result, "response")
    return text_field(result, "id"), text_field(result, "name"), content


def provider_id(call_id: str) -> str:
    return "" if call_id.startswith(_MADE_UP_BY_ADK) else call_id


def note_usage(usage: object, details: ReplyDetails) -> None:
    """The prompt's count includes the cached tokens. Thoughts are paid for as output, and counted apart."""
    if (prompt := _count(usage, "promptTokenCount")) is not None:
        details.input_tokens = prompt + (_count(usage, "toolUsePromptTokenCount") or 0)
        details.output_tokens = sum(_count(usage, name) or 0 for name in ("candidatesTokenCount", "thoughtsTokenCount"))
        details.cache_read_tokens = _count(usage, "cachedContentTokenCount")


def get(value: object, *path: str) -> Any:
    """Takes the names in camel case, and finds either spelling."""
    for name in path:
        found = field(value, name)
        value = field(value, _snake_case(name)) if found is None else found
    return value


@cache
def _snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


def _count(value: object, name: str) -> int | None:
    return number if isinstance(number := get(value, name), int) else None


def _parts_of(content: object) -> Sequence[Any]:
    return items(field(content, "parts"))


def _is_models(content: object) -> bool:
    return field(content, "role") == "model" and not any(map(result_in, _parts_of(content)))


def _text_of(parts: Sequence[Any]) -> str:
    return "".join(text_field(part, "text") for part in parts if not field(part, "thought"))


def _calls_in(parts: Sequence[Any]) -> list[WrittenCall]:
    return with_ids(call._replace(call_id=provider_id(call.call_id)) for call in map(call_in, parts) if call)


class ContentStream(Assembly):
    """Each chunk is a reply of its own form. A call may be run as soon as its chunk has come, so it is told at once."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._parts: list[Any] = []  # of the chunks that are more than plain text
        self._last: object = None
        self._details = ReplyDetails()

    def add(self, event: Any) -> ProviderReply | None:
        match event:
            case {"candidates": [{"content": {"parts": [{"text": str(text)} as part]}} as only]} if (
                len(part) == 1 and only.keys() <= _PLAIN_CANDIDATE and not only.get("index")
            ):
                self._text.append(text)
                self._last = event
                return None
        details, asks = self._details, False
        if self._last is None or get(event, "usageMetadata"):
            self._last = event
        for candidate in items(field(event, "candidates")):
            if not field(candidate, "index"):
                parts = _parts_of(field(candidate, "content"))
                self._text.append(_text_of(parts))
                self._parts += parts
                asks = any(map(call_in, parts))
                details.finish_reason = word_of(get(candidate, "finishReason")) or details.finish_reason
                details.hosted |= bool(get(candidate, "groundingMetadata") or get(candidate, "urlContextMetadata"))
        if error := field(event, "error"):
            details.error = error_of(error)
        return self.reply() if asks or details.finish_reason else None

    def so_far(self) -> ProviderReply | None:
        return None if self._details.finish_reason else self.reply()

    def reply(self) -> ProviderReply:
        details, last = self._details, self._last
        details.model = word_of(get(last, "modelVersion")) or details.model
        note_usage(get(last, "usageMetadata"), details)
        if blocked := word_of(get(last, "promptFeedback", "blockReason")):
            details.finish_reason, details.refused = blocked, True
        return ProviderReply("".join(self._text), read_parts(self._parts, details).calls, details)
