"""What each provider's reader makes of a request and of its reply."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from msgspec import Struct, field

from loopwatch_core.model.replies import ReplyDetails


class WrittenCall(NamedTuple):
    """A call as the model wrote it."""

    call_id: str
    name: str
    arguments: object  # a value, or JSON text

    def as_text(self) -> "WrittenCall":
        """For arguments in a dictionary that the app gets too, and may add credentials to."""
        return self._replace(arguments=json.dumps(self.arguments, default=str))


class RequestOptions(Struct, gc=False):
    """What a request says beside its messages."""

    model: str
    tools: Sequence[str]
    max_tokens: int | None
    has_messages: bool  # False where they come from an iterator, which only the client may read
    wants_data: bool  # its one tool must be called, which is a way to ask for structured output
    conversation: str = ""


class MessageSink(Protocol):
    """Takes a request's messages in order."""

    def prose(self, text: str, from_user: bool) -> None: ...

    def assistant(self, text: str, calls: list[WrittenCall]) -> None: ...

    def result(self, call_id: str, content: object, is_error: bool = False) -> None: ...


class ProviderReply(Struct):
    """A model's reply, as its provider sent it."""

    text: str = ""
    calls: list[WrittenCall] = []
    details: ReplyDetails = field(default_factory=ReplyDetails)


class Assembly:
    """Puts a reply together from a stream's events. There may be thousands, so `add` does as little as it can."""

    is_over = False

    def add(self, event: dict[str, Any]) -> ProviderReply | None:
        """Gives the reply whenever it is whole."""
        raise NotImplementedError

    def so_far(self) -> ProviderReply | None:
        """For a stream that has ended with no word of why."""
        return None
