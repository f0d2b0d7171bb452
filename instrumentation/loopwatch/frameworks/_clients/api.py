"""What an API has to translate, and how to read its values, which are dictionaries or the client's own objects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from loopwatch._runtime.raw_clients import Answer, ClientTranscript
from loopwatch.frameworks._common import field
from loopwatch_core.outcome.exceptions import Raised

Body = dict[str, Any]


class Assembly:
    """Puts a reply together from a stream's events."""

    def __init__(self) -> None:
        self.is_over = False
        self.error: Raised | None = None

    def add(self, event: Any) -> Answer | None:
        """Gives the answer whenever it is whole."""
        raise NotImplementedError


class Api(NamedTuple):
    read_request: Callable[[Mapping[str, Any]], ClientTranscript]
    read_reply: Callable[[Any], Answer | Raised | None]  # None if it holds no answer yet
    assembly: Callable[[], Assembly]
    reply_of: Callable[[str, str], Body]  # in which a model of that name says that text
    events_of: Callable[[Body], Iterable[Body]]  # the same reply, as a stream
    pin: Callable[[Body, str], Body | None]  # the fields of a request that change, if it can take the text
    cannot_answer: Sequence[tuple[str, ...]]  # fields that ask for typed output, or a history kept by the provider
    no_tools: object = "none"  # as a `tool_choice`


def text_field(value: Any, *path: str) -> str:
    found = field(value, *path)
    return found if isinstance(found, str) else ""


def items(value: object) -> Sequence[Any]:
    """Never from an iterator, which the client could then not read."""
    return value if isinstance(value, (list, tuple)) else ()


def text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "".join(text_field(block, "text") or text_field(block, "refusal") for block in items(content))


def result_of(content: object) -> object:
    """Text, unless it holds something else too, such as an image."""
    is_text = isinstance(content, (list, tuple)) and all(text_field(block, "text") for block in content)
    return text_of(content) if is_text or content is None else content


def count(usage: object, name: str) -> int | None:
    number = field(usage, name)
    return number if isinstance(number, int) else None


def error_of(error: object) -> Raised:
    return Raised.described(text_field(error, "code") or text_field(error, "type"), text_field(error, "message"))
