"""OpenAI's Responses."""

import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from loopwatch._runtime.raw_clients import Answer, ClientToolCall, ClientTranscript
from loopwatch.frameworks._clients.api import (
    Api,
    Assembly,
    Body,
    count,
    error_of,
    items,
    result_of,
    text_field,
    text_of,
)
from loopwatch.frameworks._common import field
from loopwatch.frameworks._steering import appended
from loopwatch_core.outcome.exceptions import Raised

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def _read_request(body: Mapping[str, Any]) -> ClientTranscript:
    tools, given = items(body.get("tools")), body.get("input")
    wants_data = len(tools) == 1 and field(body, "tool_choice", "type") == "function"
    conversation = text_field(body, "conversation") or text_field(body, "conversation", "id")
    transcript = ClientTranscript(body.get("model"), bool(tools), wants_data, conversation)
    if instructions := text_field(body, "instructions"):
        transcript.prose(instructions, from_user=False)
    if isinstance(given, str):
        transcript.prose(given, from_user=True)
    else:
        transcript.is_readable = bool(items(given))
    for item in items(given):
        _add_item(transcript, item)
    return transcript


def _add_item(transcript: ClientTranscript, item: object) -> None:
    kind, role = field(item, "type"), field(item, "role")
    if kind in _CALLS:
        transcript.assistant("", [_wanted(item)])
    elif kind in _RESULTS:
        transcript.result(text_field(item, "call_id"), result_of(field(item, "output")))
    elif role == "assistant":
        transcript.assistant(text_of(field(item, "content")), [])
    elif role is not None:
        transcript.prose(text_of(field(item, "content")), from_user=role == "user")


def _wanted(item: object) -> ClientToolCall:
    return ClientToolCall(
        text_field(item, "call_id"), text_field(item, "name"), field(item, "arguments") or field(item, "input")
    )


def _read_reply(response: object) -> Answer | Raised | None:
    status, usage = field(response, "status"), field(response, "usage")
    if status == "failed":
        return error_of(field(response, "error"))
    if status in ("queued", "in_progress"):
        return None
    output = items(field(response, "output"))
    text = "".join(text_of(field(item, "content")) for item in output if field(item, "type") == "message")
    calls = [_wanted(item) for item in output if field(item, "type") in _CALLS]
    return Answer(text, calls, count(usage, "input_tokens"), count(usage, "output_tokens"))


class _Events(Assembly):
    def add(self, event: Any) -> Answer | None:
        if field(event, "type") not in _LAST_EVENTS:
            return None
        self.is_over = True
        reply = _read_reply(field(event, "response"))
        if isinstance(reply, Raised):
            self.error = reply
            return None
        return reply


def reply_of(text: str, model: str, made_up_id: str = "") -> Body:
    made_up_id = made_up_id or f"msg_{uuid.uuid4().hex}"  # the app may send it back, and ids must differ
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": made_up_id, "role": "assistant", "status": "completed", "content": content}
    return {
        "id": made_up_id,
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": "completed",
        "output": [message],
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        },
    }


def events_of(reply: Body) -> Iterator[Body]:
    (message,) = reply["output"]
    (part,) = message["content"]
    place = {"output_index": 0, "item_id": message["id"], "content_index": 0}
    events: dict[str, Body] = {
        "created": {"response": reply | {"status": "in_progress", "output": [], "usage": None}},
        "output_item.added": {"output_index": 0, "item": message | {"status": "in_progress", "content": []}},
        "content_part.added": place | {"part": part | {"text": ""}},
        "output_text.delta": place | {"delta": part["text"], "logprobs": []},
        "output_text.done": place | {"text": part["text"], "logprobs": []},
        "content_part.done": place | {"part": part},
        "output_item.done": {"output_index": 0, "item": message},
        "completed": {"response": reply},
    }
    for number, (kind, fields) in enumerate(events.items()):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _pin(body: Body, text: str) -> Body:
    return {"instructions": appended(body.get("instructions"), text)}


_CANNOT_ANSWER = [("text", "format"), ("previous_response_id",), ("conversation",), ("background",)]
RESPONSES = Api(_read_request, _read_reply, _Events, reply_of, events_of, _pin, _CANNOT_ANSWER)
