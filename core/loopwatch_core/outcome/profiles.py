"""A result's profile: its type, its size, and what kind of value each field holds, without any value.

The agent and the processor make it with the same code. As text it is `size path:state path:state ...`, such as
`212 :object id:text items:2 items[]:object items[].price:null`. The first path is empty, and is the result itself.
A state that is a number is the length of a list. Of a list only the first item is described, and so is only the first
value of an object whose keys are data, under `*`.
"""

import re
from collections import deque
from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Final

from loopwatch_core.text import literals
from loopwatch_core.text.fingerprints import digest
from loopwatch_core.text.names import is_safe_name

MAX_FIELDS: Final = 64
HIDDEN: Final = "#"
_MAX_DEPTH: Final = 4
_MAX_KEYS: Final = 48  # of one object
_FEWEST_ROWS: Final = 3
_NAME: Final = re.compile(r"[^.\[\]*]+")
_FIELD_NAME: Final = re.compile(r"(?!.*\d{3})[^\W\d][\w-]{0,39}")
_NUMBER: Final = re.compile(r"-?\d{1,20}(\.\d{1,20})?")
_MARKUP: Final = re.compile(r"\s{0,20}<(?:!doctype|html|\?xml|head|body)", re.IGNORECASE)


def describe(text: str, data: Any) -> str:
    """The profile of a result's text, given the data that it spells."""
    if data is literals.NOT_DATA:
        if number := _NUMBER.fullmatch(text):
            return f"{len(text)} :{_state(float(number[0]))}"
        return f"{len(text)} :{'markup' if _MARKUP.match(text) else 'text'}"
    parts, room = [str(len(text))], MAX_FIELDS
    waiting: deque[tuple[str, Any, int]] = deque([("", data, 0)])
    while waiting:
        path, value, depth = waiting.popleft()
        if type(value) is list and value:
            state, inside = str(len(value)), [(f"{path}[]", value[0], depth)]
        elif type(value) is dict and value:
            state, inside = "object", _inside(path, value, depth + 1)
        else:
            parts.append(f"{path}:{_state(value)}")
            continue
        if inside and len(inside) <= room and depth < _MAX_DEPTH:
            room -= len(inside)
            waiting += inside
        elif state == "object":
            state = "unread"  # so that none of its fields is taken to be missing
        parts.append(f"{path}:{state}")
    return " ".join(parts)


def _inside(path: str, value: dict[Any, Any], depth: int) -> list[tuple[str, Any, int]]:
    if len(value) > _MAX_KEYS:
        return []
    prefix = path and f"{path}."
    inside = [(prefix + key, item, depth) for key, item in value.items() if _is_field_name(key)]
    if 2 * len(inside) > len(value) and not _is_a_table(value):  # else the few keys that look like names are data too
        return inside
    return [(f"{prefix}*", next(iter(value.values())), depth)]


def _is_a_table(value: dict[Any, Any]) -> bool:
    """Whether it holds records of one kind, under keys such as people's names."""
    first = next(iter(value.values()))
    if type(first) is not dict or len(value) < _FEWEST_ROWS:
        return False
    return all(type(row) is dict and row.keys() == first.keys() for row in value.values())


@lru_cache(maxsize=4096)
def _is_field_name(key: object) -> bool:
    return type(key) is str and _FIELD_NAME.fullmatch(key) is not None and is_safe_name(key)


def _state(value: Any) -> str:
    kind = type(value)
    if kind is str:
        return "text" if value and not value.isspace() else "blank"
    if kind is int or kind is float:
        return "number" if value else "zero"
    return "boolean" if kind is bool else "null" if value is None else "0" if kind is list else "blank"


def read_profile(profile: str) -> tuple[int, dict[str, str]]:
    """The size, and each path's state. It may come from a span, so what is not well formed is left out."""
    size, *parts = profile.split(" ", MAX_FIELDS + 2)[: MAX_FIELDS + 2]
    fields = (part.rpartition(":") for part in parts)
    states = {path: state for path, colon, state in fields if colon and state.isascii() and 0 < len(state) < 12}
    return int(size) if size.isdecimal() and len(size) < 16 else 0, states


@lru_cache(maxsize=4096)
def hide_path(path: str) -> str:
    """A path with a short digest for each name. Hiding it twice changes nothing."""
    return _NAME.sub(lambda name: name[0] if name[0][0] == HIDDEN else f"{HIDDEN}{digest(name[0]) & 0xFFFF:04x}", path)


def hide_profile(profile: str) -> str:
    """A profile that can be exported with content capture off: even a key that looks like a name may be content."""
    size, _, fields = profile.partition(" ")
    return f"{size} {_hide_fields(fields)}"


@lru_cache(maxsize=512)  # a tool's results mostly differ only in size
def _hide_fields(fields: str) -> str:
    return " ".join(f"{hide_path(path)}:{state}" for path, state in read_profile(f"0 {fields}")[1].items())


class RunSampler:
    """Chooses the calls whose details are looked at, so that their cost does not grow with the traffic.

    It takes a step's first calls in each minute, and after those the calls of the runs that are drawn by lot. The lot
    falls alike in the agent and in the processor. It needs no lock: a race only moves the cap a little.
    """

    _IN_FULL: Final = 60
    _ONE_IN: Final = 64
    _MOST_KEYS: Final = 20_000

    def __init__(self) -> None:
        self._taken: dict[tuple[Hashable, int], int] = {}

    def has_room(self, step: Hashable, at: int) -> bool:
        """Whether this is one of the step's first calls in its minute. It counts the call."""
        key = step, at // 60_000_000_000
        if (taken := self._taken.get(key, 0)) >= self._IN_FULL:
            return False
        if len(self._taken) >= self._MOST_KEYS:
            self._taken = {}
        self._taken[key] = taken + 1
        return True

    def draws(self, run: bytes) -> bool:
        return digest(run) % self._ONE_IN == 0
