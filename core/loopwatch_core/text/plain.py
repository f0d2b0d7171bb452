"""Turns any Python value into plain data, within a budget and without running the value's own code.

So a value is known by `type`, since `isinstance` asks a proxy for its `__class__`, and a subclass of a built-in type is
read with the methods of that type.
"""

import dataclasses
import datetime
import decimal
import enum
import logging
import numbers
import uuid
from collections.abc import AsyncIterator, Awaitable, Iterator
from itertools import islice
from typing import Any

from loopwatch_core.text.excerpts import clip

log = logging.getLogger(__name__)

_MAX_NODES = 1000
_MAX_DEPTH = 12
_MAX_TEXT_END = 32 * 1024
_KEPT_AT_THE_END = 8
_MAX_FIELDS = 200
_TEXTS = (str, bytes, bytearray)
_SEQUENCES = (list, tuple, set, frozenset)
_PRINTED = (datetime.datetime, datetime.date, datetime.time, datetime.timedelta, uuid.UUID, decimal.Decimal)


def is_lazy(value: object) -> bool:
    """Whether looking inside the value would use it up."""
    return issubclass(type(value), (Iterator, AsyncIterator, Awaitable))


class Flattener:
    """Turns one value into plain data. `complete` says afterwards whether all of it was seen."""

    def __init__(self) -> None:
        self._nodes_left = _MAX_NODES
        self.complete = True

    def flatten(self, value: Any, depth: int = 0) -> Any:
        self._nodes_left -= 1
        kind = type(value)
        if value is None or kind is bool or kind is float:
            return value
        if kind is int:
            return value if value.bit_length() < 64 else hex(value)[:64]
        if kind is str:
            return self._text(value)
        try:
            return self._any_other(value, kind, depth)
        except Exception as error:  # a property that raises, or a dict that another thread is changing
            log.debug("a %s in a result cannot be read: %s", kind.__name__, type(error).__name__)
            return self._unseen(value)

    def _any_other(self, value: Any, kind: Any, depth: int) -> Any:
        if issubclass(kind, enum.Enum):
            return self.flatten(value._value_, depth + 1)
        if issubclass(kind, _TEXTS):
            return self._text(_base_of(kind, _TEXTS).__getitem__(value, slice(None)))
        # Past the budget only the top level is still read, because the status stands there.
        if depth > _MAX_DEPTH or (self._nodes_left < 0 and depth > 1):
            return self._unseen(value)
        if issubclass(kind, dict):
            return self._mapping(value, depth + 1)
        if issubclass(kind, tuple) and type(getattr(kind, "_fields", None)) is tuple:
            return self._mapping(dict(zip(kind._fields, tuple.__iter__(value), strict=False)), depth + 1)
        if issubclass(kind, _SEQUENCES):
            return self._sequence(_base_of(kind, _SEQUENCES).__iter__(value), depth + 1)
        return self._object(value, kind, depth + 1)

    def _text(self, value: str | bytes | bytearray) -> str:
        if len(value) > 2 * _MAX_TEXT_END:
            self.complete = False
            return self._text(value[:_MAX_TEXT_END]) + self._text(value[-_MAX_TEXT_END:])
        self._nodes_left -= len(value) // 256
        text = value if isinstance(value, str) else value.decode("utf-8", "replace")
        if self._nodes_left < 0 and len(text) > 512:
            self.complete = False
            text = clip(text, 256, 256)
        return text if text.isascii() else text.encode("utf-8", "replace").decode()  # no encoder takes lone surrogates

    def _mapping(self, mapping: dict[Any, Any], depth: int) -> dict[str, Any]:
        items = list(islice(dict.items(mapping), _MAX_FIELDS))
        if dict.__len__(mapping) > _MAX_FIELDS:
            self.complete = False
            items += islice(reversed(dict.items(mapping)), _KEPT_AT_THE_END)
        return {str(self.flatten(key, _MAX_DEPTH)): self.flatten(item, depth) for key, item in items}

    def _sequence(self, sequence: Iterator[Any], depth: int) -> list[Any]:
        items = []
        for item in sequence:
            items.append(self.flatten(item, depth))
            if self._nodes_left < 0:
                self.complete = False
                break
        return items

    def _object(self, value: Any, kind: Any, depth: int) -> Any:
        if issubclass(kind, BaseException):
            message = f"{kind.__name__}: {self.flatten(value.args[0], depth) if value.args else ''}"
            return message if depth > 1 else {"error": message}
        if issubclass(kind, _PRINTED):
            return self._text(_base_of(kind, _PRINTED).__str__(value))
        if issubclass(kind, (int, float)):
            return self.flatten(int.__int__(value) if issubclass(kind, int) else float.__float__(value))
        if issubclass(kind, numbers.Number):  # such as NumPy's, which show their value in no other way
            return self._text(str(value))
        if dataclasses.is_dataclass(kind):
            fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
        else:
            fields = _instance_fields(value)
            # An ordinary object may keep what makes it different in private attributes.
            self.complete &= hasattr(kind, "model_fields")
        return self._mapping(fields, depth) if fields else self._unseen(value)

    def _unseen(self, value: object) -> str:
        self.complete = False
        return f"<{type(value).__name__}>"


def _base_of(kind: type, bases: tuple[type, ...]) -> Any:
    return kind if kind in bases else next(base for base in bases if issubclass(kind, base))


def _instance_fields(value: object) -> dict[str, Any]:
    # Through `object`, so that a proxy's __getattr__ or a lazy property never runs.
    if issubclass(type(value), type) or not type(value).__dictoffset__:
        return {}
    stored = object.__getattribute__(value, "__dict__")
    return {name: item for name, item in islice(stored.items(), _MAX_FIELDS) if not str(name).startswith("_")}
