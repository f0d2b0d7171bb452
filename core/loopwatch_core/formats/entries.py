"""Single messages, for readers of transcripts, which have to find a conversation's turns and calls."""

from typing import Any, Final, NamedTuple

from msgspec import Struct

from loopwatch_core.formats.exchange import WrittenCall
from loopwatch_core.formats.fields import result_of
from loopwatch_core.formats.messages import Message, add_message, read_written, role_of
from loopwatch_core.model.prompts import PromptBuilder

_ROLES: Final = ("system", "developer", "user", "assistant", "model", "tool", "function", "human", "ai")
_CONTENTS: Final = frozenset({"content", "parts", "tool_calls", "function_call"})
_LANGCHAIN_TYPES: Final = ("human", "ai", "tool", "system")


class Result(NamedTuple):
    call_id: str
    name: str
    content: Any
    is_error: bool


class MessageEntry(Struct):
    """What one message holds."""

    role: str  # system, user, assistant or tool
    text: str = ""
    calls: list[WrittenCall] = []
    results: list[Result] = []


def is_message(data: Message) -> bool:
    """Whether it is a message, or an item that the Responses API lists beside messages."""
    if "role" in data:
        return data["role"] in _ROLES and not _CONTENTS.isdisjoint(data)
    kind = data.get("type")
    if kind in _LANGCHAIN_TYPES:
        return "content" in data and "additional_kwargs" in data
    return type(kind) is str and kind.endswith(("_call", "_call_output")) and ("call_id" in data or "status" in data)


def read_entry(message: Message) -> MessageEntry:
    role = role_of(message)
    if role == "assistant" or ("role" not in message and str(message.get("type")).endswith("_call")):
        written = read_written([message])
        return (
            MessageEntry("assistant", written.text, written.calls) if written is not None else MessageEntry("assistant")
        )
    add_message(recorder := _Recorder(MessageEntry(role)), message)
    return recorder.entry


class _Recorder(PromptBuilder):
    """Keeps the content that a prompt's builder would only sum up."""

    def __init__(self, entry: MessageEntry) -> None:
        super().__init__()
        self.entry = entry

    def prose(self, text: str, from_user: bool) -> None:
        self.entry.text = text

    def result(self, call_id: str, name: str, content: Any, is_error: bool = False) -> None:
        self.entry.results.append(Result(call_id, name, result_of(content), is_error))
