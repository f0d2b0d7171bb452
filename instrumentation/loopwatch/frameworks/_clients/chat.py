"""OpenAI's Chat Completions: the replies and the changes that breakers need."""

import time
from collections.abc import Iterator, Mapping

from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._steering import appended
from loopwatch_core.formats.fields import items
from loopwatch_core.formats.openai_chat import ChatStream, read_messages, read_reply, read_request


def _reply_of(text: str, model: str) -> Body:
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    about = {"id": "chatcmpl-loopwatch", "object": "chat.completion", "created": int(time.time()), "model": model}
    return about | {"choices": [choice], "usage": usage}


def _events_of(reply: Body) -> Iterator[Body]:
    chunk = reply | {"object": "chat.completion.chunk"}
    yield chunk | {"choices": [{"index": 0, "delta": reply["choices"][0]["message"]}], "usage": None}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}


def pin_to_messages(body: Body, text: str) -> Body:
    """Into the first system message, as some providers take only one."""
    messages = list(items(body.get("messages")))
    has_one = messages and isinstance(messages[0], Mapping) and messages[0].get("role") in ("system", "developer")
    first = messages.pop(0) if has_one else {"role": "system"}
    return {"messages": [{**first, "content": appended(first.get("content"), text)}, *messages]}


CHAT = Api(
    read_request, read_messages, read_reply, ChatStream, _reply_of, _events_of, pin_to_messages, [("response_format",)]
)
