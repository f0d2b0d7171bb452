"""OpenAI's Chat Completions."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from loopwatch._runtime.raw_clients import Answer, ClientToolCall, ClientTranscript
from loopwatch.frameworks._clients.api import Api, Assembly, Body, count, items, result_of, text_field, text_of
from loopwatch.frameworks._common import field
from loopwatch.frameworks._steering import appended


def _read_request(body: Mapping[str, Any]) -> ClientTranscript:
    tools, choice = items(body.get("tools")), body.get("tool_choice")
    transcript = ClientTranscript(body.get("model"), bool(tools), len(tools) == 1 and bool(field(choice, "function")))
    transcript.is_readable = bool(items(body.get("messages")))
    for message in items(body.get("messages")):
        role, content = field(message, "role"), field(message, "content")
        if role == "tool":
            transcript.result(text_field(message, "tool_call_id"), result_of(content))
        elif role == "assistant":
            transcript.assistant(text_of(content), _calls_in(message))
        else:
            transcript.prose(text_of(content), from_user=role not in ("system", "developer"))
    return transcript


def _calls_in(message: object) -> list[ClientToolCall]:
    return [
        ClientToolCall(
            text_field(call, "id"),
            text_field(call, "function", "name") or text_field(call, "custom", "name"),
            field(call, "function", "arguments") or field(call, "custom", "input"),
        )
        for call in items(field(message, "tool_calls"))
    ]


def _read_reply(completion: object) -> Answer | None:
    if not (choices := items(field(completion, "choices"))):
        return None
    message = field(choices[0], "message")
    return _answer(_said(message), _calls_in(message), field(completion, "usage"))


def _said(message: object) -> str:
    return text_of(field(message, "content")) or text_field(message, "refusal")


def _answer(text: str, calls: list[ClientToolCall], usage: object) -> Answer:
    return Answer(text, calls, count(usage, "prompt_tokens"), count(usage, "completion_tokens"))


class _Chunks(Assembly):
    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._calls: list[tuple[str, str, list[str]]] = []
        self._arguments: dict[object, list[str]] = {}  # of the latest call with each index
        self._is_whole = False

    def add(self, event: Any) -> Answer | None:
        for choice in items(field(event, "choices")):
            if not field(choice, "index"):
                self._add_delta(field(choice, "delta"))
                self._is_whole |= bool(field(choice, "finish_reason"))
        if not self._is_whole:
            return None
        calls = [ClientToolCall(call_id, name, "".join(parts)) for call_id, name, parts in self._calls]
        return _answer("".join(self._text), calls, field(event, "usage"))

    def _add_delta(self, delta: object) -> None:
        self._text.append(_said(delta))
        for call in items(field(delta, "tool_calls")):
            index, call_id = field(call, "index"), text_field(call, "id")
            # Some providers give every call the same index.
            if index not in self._arguments or (call_id and all(call_id != known for known, *_ in self._calls)):
                self._arguments[index] = []
                self._calls.append((call_id, text_field(call, "function", "name"), self._arguments[index]))
            self._arguments[index].append(text_field(call, "function", "arguments"))


def _reply_of(text: str, model: str) -> Body:
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    about = {"id": "chatcmpl-loopwatch", "object": "chat.completion", "created": int(time.time()), "model": model}
    return about | {"choices": [choice], "usage": usage}


def _events_of(reply: Body) -> Iterator[Body]:
    chunk = reply | {"object": "chat.completion.chunk"}
    yield chunk | {"choices": [{"index": 0, "delta": reply["choices"][0]["message"]}], "usage": None}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}


def _pin(body: Body, text: str) -> Body:
    """Into the first system message, as some providers take only one."""
    messages = list(items(body.get("messages")))
    has_one = messages and isinstance(messages[0], Mapping) and messages[0].get("role") in ("system", "developer")
    first = messages.pop(0) if has_one else {"role": "system"}
    return {"messages": [{**first, "content": appended(first.get("content"), text)}, *messages]}


CHAT = Api(_read_request, _read_reply, _Chunks, _reply_of, _events_of, _pin, [("response_format",)])
