"""A quicker way through prompts that follow the GenAI conventions to the letter.

It gives what `messages` gives, and raises ValueError for anything that it would have to think about.
"""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct

from loopwatch_core.prompts import Echo, Prompt, PromptBuilder
from loopwatch_processor.dialects.readings import Readings


class _Part(Struct, gc=False):
    type: Literal["text", "tool_call", "tool_call_response", "reasoning"]
    content: str | None = None
    id: str | None = None
    response: Any = UNSET


class _Message(Struct, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Part]


_decode = msgspec.json.Decoder(list[_Message]).decode


def read_prompt(content: bytes, readings: Readings) -> Prompt | None:
    messages = _decode(content)
    if len(messages) == 1 and len(messages[0].parts) == 1 and messages[0].role == "tool":
        part = messages[0].parts[0]
        if part.type == "tool_call_response" and part.response is not UNSET and part.id:
            return Prompt([Echo(part.id, "", readings.of_data(part.response), True)])  # only what is new: one result
    builder = PromptBuilder()
    for message in messages:
        role, parts = message.role, message.parts
        if not parts:
            raise ValueError("a message with no parts")
        if role == "assistant":
            builder.assistant(parts[-1].content or "")
        elif parts[0].type == "text" and len(parts) == 1 and role != "tool":
            text = parts[0].content or ""
            if message is messages[-1] and ("Observation:" in text or "Error:\n" in text):
                raise ValueError("text that may hold a result")
            builder.prose(text, role == "user")
        else:
            for part in parts:
                if part.type != "tool_call_response" or part.response is UNSET or not part.id:
                    raise ValueError("a part that is no result with an id")
                builder.result(part.id, "", part.response)
    return builder.build(readings.of_data)
