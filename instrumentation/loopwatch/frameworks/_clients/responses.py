"""OpenAI's Responses: the replies and the changes that breakers need."""

import time
import uuid
from collections.abc import Iterator

from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._steering import appended
from loopwatch_core.formats.openai_responses import ResponsesStream, read_messages, read_reply, read_request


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
RESPONSES = Api(read_request, read_messages, read_reply, ResponsesStream, reply_of, events_of, _pin, _CANNOT_ANSWER)
