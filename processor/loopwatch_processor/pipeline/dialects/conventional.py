"""A quicker way through messages that follow the GenAI conventions to the letter.

It gives what `messages` gives, and leaves anything unusual to that module. Without it, the pipeline took 1.15 times the
CPU on public runs, and 1.43 times where each prompt holds the whole history.
"""

import logging
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct
from xxhash import xxh3_64_intdigest

from loopwatch_core.formats.messages import MAX_ID
from loopwatch_core.model.prompts import Prompt, PromptBuilder, ResultInPrompt
from loopwatch_core.model.replies import is_broken, is_ordinary
from loopwatch_core.outcome.notices import may_be_written_call
from loopwatch_core.outcome.tool_names import FINAL_ANSWERS
from loopwatch_processor.pipeline.dialects.histories import LastPrompts
from loopwatch_processor.pipeline.dialects.result_cache import ResultCache

log = logging.getLogger(__name__)


class _Part(Struct, gc=False):
    type: Literal["text", "tool_call", "tool_call_response", "reasoning"]
    content: str | None = None
    id: str | None = None
    response: Any = UNSET


class _Message(Struct, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Part]


class _Skipped(Struct, gc=False):
    """Any object."""


class _ReplyPart(Struct, gc=False):
    type: Literal["text", "tool_call"]
    content: str = ""
    name: str = ""
    arguments: _Skipped | str | None = None


class _Reply(Struct, gc=False):
    role: Literal["assistant"]
    parts: list[_ReplyPart]
    finish_reason: str = ""


_decode = msgspec.json.Decoder(list[_Message]).decode
_decode_reply = msgspec.json.Decoder(tuple[_Reply]).decode


def sound_answer(content: bytes) -> str | None:
    """For a reply with nothing wrong in it: its text, or "" if it asks for calls. None for any other."""
    try:
        (reply,) = _decode_reply(content)
    except (ValueError, RecursionError) as error:
        log.debug("a reply needs the general reader: %r", error)
        return None
    parts = reply.parts
    if not parts or not is_ordinary(reply.finish_reason):
        return None
    if parts[-1].type == "text":
        text = parts[0].content
        return text if len(parts) == 1 and text and not (text.isspace() or may_be_written_call(text)) else None
    for part in parts:
        if part.type == "tool_call" and (not part.name or part.name in FINAL_ANSWERS or is_broken(part.arguments)):
            return None
    return ""


class ConventionalPrompts:
    """Only what follows a trace's last prompt is decoded. That is known by its size and digest without the "]"."""

    def __init__(self, result_cache: ResultCache, histories: LastPrompts) -> None:
        self._read = result_cache.of_data
        self._histories = histories

    def read(self, trace_id: bytes, content: bytes) -> Prompt | None:
        """Raises ValueError if the general reader is needed."""
        prompt, last = None, self._histories.last.get(trace_id)
        if last is not None:
            size, digest, start, _ = last
            if content[size : size + 1] == b"," and xxh3_64_intdigest(content[:size]) == digest:
                prompt = self._continue(start, _decode(b"[" + content[size + 1 :]))
        if prompt is None:
            messages = _decode(content)
            if len(messages) == 1 and (in_prompt := self._lone_result(messages[0])) is not None:
                return Prompt([in_prompt])  # as where the emitter sends only what is new
            prompt = _add(PromptBuilder(), messages).build(self._read)
        if prompt is not None:
            self._histories.remember(trace_id, len(content) - 1, xxh3_64_intdigest(content[:-1]), prompt)
        return prompt

    def _continue(self, start: Prompt, messages: list[_Message]) -> Prompt | None:
        if not messages or messages[0].role != "assistant":
            return None
        if len(messages) == 2 and messages[0].parts and (in_prompt := self._lone_result(messages[1])) is not None:
            return start.followed_by(in_prompt)
        return _add(PromptBuilder(start), messages).build(self._read)

    def _lone_result(self, message: _Message) -> ResultInPrompt | None:
        if message.role == "tool" and len(message.parts) == 1:
            part = message.parts[0]
            if part.type == "tool_call_response" and part.response is not UNSET and part.id:
                return ResultInPrompt(part.id[:MAX_ID], "", self._read(part.response), True)
        return None


def _add(builder: PromptBuilder, messages: list[_Message]) -> PromptBuilder:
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
                builder.result(part.id[:MAX_ID], "", part.response)
    return builder
