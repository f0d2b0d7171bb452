"""Reads a message's values, which are dictionaries or a client's own objects."""

from collections.abc import Mapping, Sequence
from typing import Any

from loopwatch_core.outcome.exceptions import Raised

_FINISH_KEYS = ("finish_reason", "stop_reason", "finishReason", "stopReason", "done_reason")


def field(value: Any, *path: str) -> Any:
    """Of a dictionary or an object, as frameworks take either. None where there is none."""
    for name in path:
        if value is None:
            break
        value = value.get(name) if type(value) is dict or isinstance(value, Mapping) else getattr(value, name, None)
    return value


def text_field(value: Any, *path: str) -> str:
    found = field(value, *path)
    return found if isinstance(found, str) else ""


def count(value: object, *path: str) -> int | None:
    number = field(value, *path)
    return number if isinstance(number, int) else None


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


def error_of(error: object) -> Raised:
    if isinstance(error, str):
        return Raised.described("", error)
    return Raised.described(str(field(error, "code") or text_field(error, "type")), text_field(error, "message"))


def word_of(value: object) -> str:
    """Of text or an enum's member."""
    word = getattr(value, "value", value)
    return word[:64] if isinstance(word, str) else ""


def finish_in(fields: object) -> str:
    """Why the model stopped, under any provider's key."""
    found = next(filter(None, (word_of(field(fields, key)) for key in _FINISH_KEYS)), "")
    return found or text_field(fields, "incomplete_details", "reason")
