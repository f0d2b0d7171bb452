"""Anthropic's Messages: the replies and the changes that breakers need."""

from collections.abc import Iterator

from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._steering import appended
from loopwatch_core.formats.anthropic import MessagesStream, read_messages, read_reply, read_request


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
_NO_TOOLS = {"tool_choice": {"type": "none"}}
MESSAGES = Api(read_request, read_messages, read_reply, MessagesStream, _reply_of, _events_of, _pin, _TYPED, _NO_TOOLS)
