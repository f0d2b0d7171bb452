"""The shape of every importer, and how importers get at the fields of a record."""

import ast
import json
import logging
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar, Final

from loopwatch_core.formats.messages import messages_in
from loopwatch_processor.importers.spans import Loss, SpanRecord
from loopwatch_processor.otlp.batch import Batch

log = logging.getLogger(__name__)

Fields = dict[str, Any]
Imported = Iterable[SpanRecord | Batch | Loss]

_NOT_IN_A_KEY: Final = re.compile(r"[\s_.-]")


class Importer:
    """Translates one format's records into spans, and judges nothing. Each file has an importer of its own."""

    name: ClassVar[str]
    may_be_wrapped: ClassVar[bool] = True  # its records are also looked for inside others, such as an API's page
    if_empty: ClassVar[str] = "it holds no span"
    bookkeeping: ClassVar[frozenset[str]] = frozenset()  # keys of the format's other records, which are no errors

    def __init__(self, path: str) -> None:
        self.path = path

    @staticmethod
    def claims(record: Fields) -> bool:
        """By keys that no other format has together."""
        raise NotImplementedError

    def read(self, record: Fields) -> Imported:
        """Raises BadValue for a record that it cannot read."""
        raise NotImplementedError

    def finish(self) -> Imported:
        """What it has held back, when the file ends."""
        return ()


def folded(record: Fields) -> Fields:
    """With `traceId`, `trace_id` and `Trace ID` all as `traceid`: one tool's API, SDK and tables differ just so."""
    return dict(zip(_folded_keys(tuple(record)), record.values(), strict=True))


def has(record: Fields, *keys: str) -> bool:
    """Whether it has all of these keys, once folded."""
    return _folded_key_set(tuple(record)).issuperset(keys)


@lru_cache(maxsize=256)
def _folded_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_NOT_IN_A_KEY.sub("", key).lower() for key in keys)


@lru_cache(maxsize=256)
def _folded_key_set(keys: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_folded_keys(keys))


def first(fields: Fields, *keys: str) -> Any:
    """The first value that is neither null nor blank."""
    for key in keys:
        if (value := fields.get(key)) is not None and value != "":
            return value
    return None


def unpacked(value: Any) -> Any:
    """The object or list that a string holds, as JSON or as Python prints it. Any other value stays as it is."""
    if type(value) is not str or not value.startswith(("{", "[", '"')):
        return value
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(value)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            log.debug("a string holds no data for %s: %s", parse.__name__, error)
    return value


def object_in(value: Any) -> Fields:
    """Empty unless the value is an object, or one inside a string."""
    found = unpacked(value)
    return found if type(found) is dict else {}


def objects_in(value: Any) -> list[Fields]:
    found = unpacked(value)
    return [item for item in found if type(item) is dict] if type(found) is list else []


def prompt_in(value: Any) -> Any:
    """None for an object that holds no messages, such as a function's arguments: it would read as a blank prompt."""
    data = unpacked(value) if type(value) is str and '"role":' not in value else value
    is_other = type(data) is dict and "role" not in data and messages_in(data) in ([], [data])
    return None if is_other else value
