"""Rebuilds the lists that OpenInference and older OpenLLMetry spell out as numbered keys."""

import re
from functools import lru_cache
from typing import Any

from loopwatch_core.formats.messages import Message
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.layout import Numbered
from loopwatch_processor.pipeline.dialects.values import Attributes

_NUMBER = re.compile(r"\.(\d{1,6})(?:\.|$)")
_WRAPPERS = ("message.", "tool_call.", "function.", "message_content.", "document.")


@lru_cache(maxsize=16384)
def _path(key: str) -> tuple[int, str, int, str]:
    """`llm.input_messages.2.message.tool_calls.0.tool_call.id` is (2, "tool_calls", 0, "id")."""
    _, *rest = _NUMBER.split(key, maxsplit=2)
    if len(rest) < 2:
        return 0, "", 0, ""
    if len(rest) == 2:
        return int(rest[0]), "", 0, _bare(rest[1])
    return int(rest[0]), _bare(rest[1]), int(rest[2]), _bare(rest[3])


def _bare(field: str) -> str:
    for wrapper in _WRAPPERS:
        field = field.removeprefix(wrapper)
    return field


def flat_messages(attributes: Attributes, keys: Numbered) -> list[Message]:
    """In the format of OpenAI's chat messages."""
    fields: dict[int, Message] = {}
    lists: dict[tuple[int, str], dict[int, Message]] = {}
    for key, place in keys:
        index, list_name, position, field = _path(key)
        message = fields.setdefault(index, {})
        target = lists.setdefault((index, list_name), {}).setdefault(position, {}) if list_name else message
        target[field] = values.text(attributes[place])
    for (index, list_name), items in lists.items():
        fields[index][list_name] = [items[position] for position in sorted(items)]
    return [message for index in sorted(fields) for message in _regular(fields[index])]


def _regular(message: Message) -> list[Message]:
    message.setdefault("role", "assistant" if "tool_calls" in message else "user")
    if "contents" in message and "content" not in message:
        message["content"] = message["contents"]
    if not isinstance(message.get("function"), list):
        return [message]
    # AutoGen puts all of a turn's results into one message, each as JSON.
    results = (values.json_data(item.get("", "")) for item in message["function"])
    return [{**result, "role": "tool"} for result in results if isinstance(result, dict)]


def flat_documents(attributes: Attributes, keys: Numbered) -> list[dict[str, Any]]:
    documents: dict[int, dict[str, Any]] = {}
    for key, place in keys:
        index, _, _, field = _path(key)
        if field in ("content", "score"):
            documents.setdefault(index, {})[field] = values.value(attributes[place])
    return [documents[index] for index in sorted(documents)] or [{"id": ""}]
