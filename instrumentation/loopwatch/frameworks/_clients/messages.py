"""Anthropic's Messages."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from loopwatch._runtime.raw_clients import Answer, ClientToolCall, ClientTranscript
from loopwatch.frameworks._clients.api import Api, Assembly, Body, count, items, result_of, text_field, text_of
from loopwatch.frameworks._common import field
from loopwatch.frameworks._steering import appended


def _read_request(body: Mapping[str, Any]) -> ClientTranscript:
    tools = items(body.get("tools"))
    wants_data = len(tools) == 1 and field(body, "tool_choice", "type") == "tool"
    transcript = ClientTranscript(body.get("model"), bool(tools), wants_data)
    transcript.is_readable = bool(items(body.get("messages")))
    if system := text_of(body.get("system")):
        transcript.prose(system, from_user=False)
    for message in items(body.get("messages")):
        role, content = field(message, "role"), field(message, "content")
        if role == "assistant":
            transcript.assistant(text_of(content), _calls_in(content))
            continue
        for block in items(content):
            if field(block, "type") == "tool_result":
                result = result_of(field(block, "content"))
                transcript.result(text_field(block, "tool_use_id"), result, field(block, "is_error") is True)
        if text := text_of(content):
            transcript.prose(text, from_user=role == "user")
    return transcript


def _calls_in(content: object) -> list[ClientToolCall]:
    blocks = (block for block in items(content) if field(block, "type") == "tool_use")
    return [
        ClientToolCall(text_field(block, "id"), text_field(block, "name"), field(block, "input")) for block in blocks
    ]


def _read_reply(message: object) -> Answer:
    content, usage = field(message, "content"), field(message, "usage")
    # As text, because the app gets these very dictionaries, and may add credentials to them.
    calls = [call._replace(arguments=json.dumps(call.arguments, default=str)) for call in _calls_in(content)]
    return Answer(text_of(content), calls, count(usage, "input_tokens"), count(usage, "output_tokens"))


class _Events(Assembly):
    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._calls: dict[object, tuple[ClientToolCall, list[str]]] = {}  # by the block's index
        self._input_tokens: int | None = None

    def add(self, event: Any) -> Answer | None:
        kind, index = field(event, "type"), field(event, "index")
        if kind == "message_start":
            self._input_tokens = count(field(event, "message", "usage"), "input_tokens")
        elif kind == "content_block_start":
            self._calls.update((index, (call, [])) for call in _calls_in([field(event, "content_block")]))
        elif kind == "content_block_delta" and index in self._calls:
            self._calls[index][1].append(text_field(event, "delta", "partial_json"))
        elif kind == "content_block_delta":
            self._text.append(text_field(event, "delta", "text"))
        elif kind == "message_delta" and field(event, "delta", "stop_reason"):
            self.is_over = True
            calls = [call._replace(arguments="".join(parts) or call.arguments) for call, parts in self._calls.values()]
            return Answer("".join(self._text), calls, self._input_tokens, count(field(event, "usage"), "output_tokens"))
        return None


def _reply_of(text: str, model: str) -> Body:
    about = {"id": "msg_loopwatch", "type": "message", "role": "assistant", "model": model, "stop_reason": "end_turn"}
    return about | {"content": [{"type": "text", "text": text}], "usage": {"input_tokens": 0, "output_tokens": 0}}


def _events_of(reply: Body) -> Iterator[Body]:
    (block,) = reply["content"]
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    yield {"type": "content_block_start", "index": 0, "content_block": block | {"text": ""}}
    yield {"type": "content_block_delta", "index": 0, "delta": block | {"type": "text_delta"}}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 0}}
    yield {"type": "message_stop"}


def _pin(body: Body, text: str) -> Body | None:
    system = body.get("system")
    return None if isinstance(system, Iterator) else {"system": appended(system, text)}


_TYPED = [("output_config", "format"), ("output_format",)]
MESSAGES = Api(_read_request, _read_reply, _Events, _reply_of, _events_of, _pin, _TYPED, {"type": "none"})
