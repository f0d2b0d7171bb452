"""Rebuilds the lists that OpenInference and older OpenLLMetry spell out as numbered keys."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec import Struct

from loopwatch_core.formats.messages import Message
from loopwatch_processor.pipeline.dialects import values
from loopwatch_processor.pipeline.dialects.values import Attributes

_NUMBER = re.compile(r"\.(\d{1,6})(?:\.|$)")
_WRAPPERS = ("message.", "tool_call.", "function.", "message_content.", "document.")
_LONGEST_KEY = 200

_item = itemgetter(0)


class _Path(NamedTuple):
    """`llm.input_messages.2.message.tool_calls.0.tool_call.id` is (2, "tool_calls", 0, "id")."""

    item: int
    list_name: str
    position: int
    field: str


class Numbered(Struct, frozen=True, gc=False):
    """The keys that spell out one list, in the order of its items."""

    paths: tuple[_Path, ...]
    values_in: Callable[[Attributes], tuple[bytes, ...]]  # one for each path, and a spare one
    forms: tuple[int, ...]  # digests of the first none, one, two... of the paths


def numbered(places: Mapping[str, int], prefixes: tuple[str, ...]) -> Numbered | None:
    """The list under the first of these prefixes that a span has."""
    for prefix in prefixes:
        keys = [key for key in places if key.startswith(prefix) and len(key) <= _LONGEST_KEY]
        if found := [(path.item, path, places[key]) for key in keys if (path := _path(key, len(prefix)))]:
            _, paths, where = zip(*sorted(found, key=_item), strict=True)
            # With the spare place, `itemgetter` gives a tuple even for one key.
            return Numbered(paths, itemgetter(*where, -1), tuple(accumulate(map(hash, paths), _mixed, initial=0)))
    return None


def intact(places: dict[str, int], prefixes: tuple[str, ...], keeps_last_turn: bool) -> dict[str, int]:
    """The keys that can be trusted of a list of messages, on a span that had more attributes than its SDK keeps.

    Some SDKs drop the newest attributes, and others the oldest. So a list is whole only if it touches neither end.
    """
    keys = [key for key in places if key.startswith(prefixes)]
    if not keys or places[keys[-1]] == -1:
        return {}
    if keys[0] != next(iter(places)):
        return places
    items = {key: path for key in keys for each in prefixes if key.startswith(each) and (path := _path(key, len(each)))}
    last_turn = max((path.item for path in items.values() if path.list_name == "tool_calls"), default=-1)
    if not keeps_last_turn or last_turn <= min((path.item for path in items.values()), default=0):
        return {}
    return {key: places[key] for key, path in items.items() if path.item >= last_turn}


def _mixed(so_far: int, more: int) -> int:
    return hash((so_far, more))


@lru_cache(maxsize=16384)
def _path(key: str, number_at: int) -> _Path | None:
    if not key[number_at : number_at + 1].isdigit():
        return None
    _, *rest = _NUMBER.split(key, maxsplit=2)
    if len(rest) < 2:
        return _Path(0, "", 0, "")
    if len(rest) == 2:
        return _Path(int(rest[0]), "", 0, _bare(rest[1]))
    return _Path(int(rest[0]), _bare(rest[1]), int(rest[2]), _bare(rest[3]))


def _bare(field: str) -> str:
    for wrapper in _WRAPPERS:
        field = field.removeprefix(wrapper)
    return field


class FlatHistory:
    """Messages as numbered keys. Each value is a piece."""

    __slots__ = ("_forms", "_paths", "_values")

    def __init__(self, attributes: Attributes, keys: Numbered) -> None:
        self._paths, self._forms, self._values = keys.paths, keys.forms, keys.values_in(attributes)

    def __len__(self) -> int:
        return len(self._paths)

    def encoded(self, start: int, end: int) -> bytes:
        return b"|".join((*self._values[start:end], b""))  # an unset value has no bytes of its own

    def form(self, end: int) -> int:
        return self._forms[end]

    def messages(self, start: int = 0) -> list[Message]:
        """In the format of OpenAI's chat messages."""
        paths = self._paths
        if start and paths[start - 1].item == paths[start].item:
            return []
        fields: dict[int, Message] = {}
        lists: dict[tuple[int, str], dict[int, Message]] = {}
        for (item, list_name, position, field), raw in zip(paths[start:], self._values[start:], strict=False):
            message = fields.setdefault(item, {})
            target = lists.setdefault((item, list_name), {}).setdefault(position, {}) if list_name else message
            target[field] = values.content(raw).decode("utf-8", "replace")
        for (item, list_name), entries in lists.items():
            fields[item][list_name] = [entries[position] for position in sorted(entries)]
        return [message for each in fields.values() for message in _regular(each)]


def _regular(message: Message) -> list[Message]:
    message.setdefault("role", "assistant" if "tool_calls" in message else "user")
    if "contents" in message and "content" not in message:
        message["content"] = message["contents"]
    if not isinstance(message.get("function"), list):
        return [message]
    # AutoGen puts all of a turn's results into one message, each as JSON.
    results = (values.json_data(item.get("", "")) for item in message["function"])
    # One that is not whole was cut by a limit on lengths.
    return [
        {**(result if isinstance(result, dict) else {"content": values.HIDDEN}), "role": "tool"} for result in results
    ]


def flat_documents(attributes: Attributes, keys: Numbered) -> list[dict[str, Any]]:
    documents: dict[int, dict[str, Any]] = {}
    for (item, _, _, field), raw in zip(keys.paths, keys.values_in(attributes), strict=False):
        if field in ("content", "score"):
            documents.setdefault(item, {})[field] = values.value(raw)
    return list(documents.values()) or [{"id": ""}]
