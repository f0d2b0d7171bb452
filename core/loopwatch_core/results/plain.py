"""Turns any Python value into plain data, within a budget and without running the value's own code."""

import dataclasses
import datetime
import enum
import numbers
import uuid
from collections.abc import AsyncIterator, Awaitable, Iterator
from itertools import islice
from typing import Any

from loopwatch_core.excerpts import clip

_MAX_NODES = 1000
_MAX_DEPTH = 12
_MAX_TEXT_END = 32 * 1024
_KEPT_AT_THE_END = 8
_MAX_FIELDS = 200
_SAFE_TO_PRINT = (datetime.date, datetime.time, datetime.timedelta, uuid.UUID, numbers.Number)


def is_lazy(value: object) -> bool:
    """Whether looking inside would use it up."""
    return isinstance(value, (Iterator, AsyncIterator, Awaitable))


class Flattener:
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
        if isinstance(value, enum.Enum):
            return self.flatten(value.value, depth + 1)
        if isinstance(value, (str, bytes, bytearray)):
            return self._text(value)
        # Past the budget only the top level is still read, because the status stands there.
        if depth > _MAX_DEPTH or (self._nodes_left < 0 and depth > 1):
            return self._unseen(value)
        if isinstance(value, dict):
            return self._mapping(value, depth + 1)
        if isinstance(value, (list, tuple, set, frozenset)) and not hasattr(kind, "_fields"):
            return self._sequence(value, depth + 1)
        return self._object(value, depth + 1)

    def _text(self, value: str | bytes | bytearray) -> str:
        if len(value) > 2 * _MAX_TEXT_END:
            self.complete = False
            return self._text(value[:_MAX_TEXT_END]) + self._text(value[-_MAX_TEXT_END:])
        self._nodes_left -= len(value) // 256
        text = value if isinstance(value, str) else value.decode("utf-8", "replace")
        if self._nodes_left < 0 and len(text) > 512:
            self.complete = False
            text = clip(text, 256, 256)
        # Also gives a plain str for a subclass, and removes the lone surrogates that no encoder takes.
        return text if type(text) is str and text.isascii() else str.encode(text, "utf-8", "replace").decode()

    def _mapping(self, mapping: dict[Any, Any], depth: int) -> dict[str, Any]:
        items = list(islice(dict.items(mapping), _MAX_FIELDS))
        if len(mapping) > _MAX_FIELDS:
            self.complete = False
            items += islice(reversed(dict.items(mapping)), _KEPT_AT_THE_END)
        return {str(self.flatten(key, _MAX_DEPTH)): self.flatten(item, depth) for key, item in items}

    def _sequence(self, sequence: Any, depth: int) -> list[Any]:
        items = []
        for item in sequence:
            items.append(self.flatten(item, depth))
            if self._nodes_left < 0:
                self.complete = False
                break
        return items

    def _object(self, value: Any, depth: int) -> Any:
        if isinstance(value, BaseException):
            message = self.flatten(value.args[0], depth) if value.args else ""
            return (
                f"{type(value).__name__}: {message}" if depth > 1 else {"error": f"{type(value).__name__}: {message}"}
            )
        if isinstance(value, _SAFE_TO_PRINT):
            return str(value)
        if isinstance(value, tuple):
            return self._mapping(dict(zip(type(value)._fields, value, strict=False)), depth)  # type: ignore[attr-defined]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        else:
            fields = _instance_fields(value)
            # An ordinary object may keep what makes it different in private attributes.
            self.complete &= hasattr(type(value), "model_fields")
        return self._mapping(fields, depth) if fields else self._unseen(value)

    def _unseen(self, value: object) -> str:
        self.complete = False
        return f"<{type(value).__name__}>"


def _instance_fields(value: object) -> dict[str, Any]:
    # Through `object`, so that a proxy's __getattr__ or a lazy property never runs.
    if isinstance(value, type) or not type(value).__dictoffset__:
        return {}
    stored = object.__getattribute__(value, "__dict__")
    return {name: item for name, item in islice(stored.items(), _MAX_FIELDS) if not str(name).startswith("_")}
