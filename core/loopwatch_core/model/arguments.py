"""A call's arguments, reduced to what comparing two calls needs."""

import re
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from loopwatch_core.text import literals
from loopwatch_core.text.excerpts import clip, words
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.text.plain import Flattener

_KEPT = 256
_MAX_NAMES = 64
_KEY = re.compile(r'"[^"]{1,60}":')
_INNER_TOOL = ("tool_name", "toolName", "tool", "tool_slug", "function_name")
_COMMAND = ("command", "cmd", "commands")
_MAY_DELEGATE = re.compile('"(?:tool|function_name|arguments|command|cmd)')

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Arguments(Struct, frozen=True, gc=False):
    digest: int
    excerpt: str
    comparable: bool = True
    filled: tuple[str, ...] | None = None  # the names that have a value, where the excerpt is too short to tell
    runs: tuple[str, str] | None = None  # likewise, what `delegated` gives

    @property
    def is_whole(self) -> bool:
        return self.comparable and len(self.excerpt.encode("utf-8", "replace")) < _KEPT - 3

    @property
    def words(self) -> set[str]:
        """Those of their values."""
        return set(words(_KEY.sub(" ", self.excerpt)))

    def given(self) -> tuple[str, ...] | None:
        """The names of those that have a value. None if the names cannot be seen."""
        return _filled(literals.parse(self.excerpt)) if self.is_whole and self.excerpt else self.filled

    def delegated(self) -> tuple[str, str] | None:
        """For a proxy, "tool" and the inner tool's name. For a shell, "command" and its command line."""
        if self.runs is not None or not (self.is_whole and _MAY_DELEGATE.search(self.excerpt)):
            return self.runs
        return _delegated(literals.parse(self.excerpt))

    def same_as(self, other: "Arguments") -> bool:
        return self.digest == other.digest and self.comparable and other.comparable

    def overlaps(self, other: "Arguments") -> bool:
        """Whether two calls are about the same thing: a third of the shorter one's words are in the other."""
        if self.digest == other.digest:
            return True
        mine, theirs = self.words, other.words
        return not mine or not theirs or 3 * len(mine & theirs) >= min(len(mine), len(theirs))


def arguments_of_text(text: str) -> Arguments:
    """The same for the same call, whatever the spacing, the order of keys or the notation."""
    stripped = text.strip()
    data = literals.parse(stripped) if stripped else {}
    if isinstance(data, dict) and "…" not in data.values():
        return arguments_of_data(data)
    return Arguments(digest(text), text[:_KEPT])


def arguments_of_data(data: Any) -> Arguments:
    """For data that came from JSON."""
    try:
        encoded = _encode_sorted(data)
    except (UnicodeError, RecursionError) as error:
        literals.log.debug("arguments cannot be written as JSON: %s", error)
        return Arguments(0, "", comparable=False)
    filled, runs = (_filled(data), _delegated(data)) if len(encoded) >= _KEPT - 3 else (None, None)
    return Arguments(xxh3_64_intdigest(encoded), encoded[:_KEPT].decode("utf-8", "ignore"), True, filled, runs)


def _delegated(data: Any) -> tuple[str, str] | None:
    if type(data) is not dict:
        return None
    for key in _INNER_TOOL if "name" not in data or "arguments" not in data else ("name",):
        if type(name := data.get(key)) is str:
            return "tool", name[:_KEPT]
    for key in _COMMAND:
        command = data.get(key)
        if type(command) is list and all(type(part) is str for part in command):
            command = (" && " if key == "commands" else " ").join(command)
        if type(command) is str:
            return "command", clip(command, _KEPT, _KEPT)
    return None


def _filled(data: Any) -> tuple[str, ...] | None:
    if type(data) is not dict or len(data) > _MAX_NAMES or data.get("args"):  # those went by position
        return None
    return tuple(name for name, value in data.items() if value is not None and value != "")


def arguments_of_value(value: object) -> Arguments:
    """For the Python values that a tool is about to get."""
    if type(value) is dict and len(value) <= 16 and all(map(_is_plain_field, value.items())):
        return arguments_of_data(value)
    flattener = Flattener()
    arguments = arguments_of_data(flattener.flatten(value))
    return arguments if flattener.complete else Arguments(arguments.digest, arguments.excerpt, comparable=False)


def _is_plain_field(field: tuple[object, object]) -> bool:
    """As most arguments are. They need no flattening."""
    name, value = field
    if type(value) is str:
        return type(name) is str and len(value) <= _KEPT and value.isascii()
    return type(name) is str and (value is None or type(value) is bool or (type(value) is int and abs(value) < 2**63))
