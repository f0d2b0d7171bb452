"""JSON that is too large to parse at once: an array on one line, or one document around a long list of records.

Such a document comes as several of the same shape, each with a part of the list, so no importer has to know.
Each part is parsed by the standard library. A parser of events could not go on after a broken line, nor read NaN.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Final

from loopwatch_processor.importers.files.streams import LineStream

LARGE: Final = 2 * 1024**2  # characters

# Lists of records. Any other value belongs to one record, and is parsed whole.
_LISTS: Final = re.compile(
    r"(?:resource|scope|instrumentation_?library)_?(?:spans|logs)|log_?records|batches"
    r"|data|spans|traces?|observations|runs|items|records|results?|rows|conversations|examples",
    re.IGNORECASE,
)
_SPACE: Final = re.compile(r"[\s,:]*")
_BETWEEN_RECORDS: Final = re.compile(r"[ \t\r,\[\]\ufeff\x00]*")
_ITEMS_AT_ONCE: Final = 256 * 1024  # characters
_DEEPEST: Final = 8
_DECODER: Final = json.JSONDecoder()
_TOO_LARGE: Final = object()


class LargeJson:
    """Raises ValueError where the text is broken or cut off, after all that came before."""

    def __init__(self, lines: LineStream) -> None:
        self._lines = lines
        self._text = ""
        self._at = self._passed = 0

    def records_of_line(self) -> Iterator[dict[str, Any]]:
        """The objects that start on the current line."""
        try:
            while self._skip(_BETWEEN_RECORDS) not in ("\n", ""):
                yield from (part for part in self._parts(0) if type(part) is dict)
        finally:
            self._lines.advance(self._at)

    def _parts(self, depth: int) -> Iterator[Any]:
        opening = self._skip(_SPACE)
        value = self._value(LARGE if opening in "{[" and depth < _DEEPEST else None)
        if value is not _TOO_LARGE:
            yield value
        else:
            self._at += 1
            yield from self._members(depth + 1) if opening == "{" else self._items(depth + 1)

    def _members(self, depth: int) -> Iterator[dict[str, Any]]:
        """Each part has the members that went before the list. The last part waits for those that follow it."""
        members: dict[str, Any] = {}
        try:
            while self._skip(_SPACE) != "}":
                key = str(self._value(None))
                if not _LISTS.fullmatch(key) or "traceID" in members:  # Jaeger's processes follow their spans
                    self._skip(_SPACE)
                    members[key] = self._value(None)
                    continue
                for part in self._parts(depth):
                    if key in members:
                        yield dict(members)
                    members[key] = part
        except ValueError:
            if any(map(_LISTS.fullmatch, members)):
                yield members
            raise
        self._at += 1
        yield members

    def _items(self, depth: int) -> Iterator[list[Any]]:
        items, since = [], self._passed + self._at
        try:
            while self._skip(_SPACE) != "]":
                for part in self._parts(depth):
                    items.append(part)
                    if self._passed + self._at - since > _ITEMS_AT_ONCE:
                        yield items
                        items, since = [], self._passed + self._at
        except ValueError:
            yield items
            raise
        self._at += 1
        if items:
            yield items

    def _value(self, most: int | None) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if error.pos < len(self._text) - 16 and not error.msg.startswith("Unterminated string"):
                    raise ValueError(f"not valid JSON: {error.msg.removesuffix(' at')}") from None
            except RecursionError:
                raise ValueError("the JSON is nested too deeply") from None
            else:
                size = end - self._at
                if end < len(self._text) or not self._read_more():  # else a number may go on
                    self._at += size
                    return value
                continue
            if most is not None and len(self._text) - self._at >= most:
                return _TOO_LARGE
            if not self._read_more():
                raise ValueError("the JSON is cut off")

    def _skip(self, pattern: re.Pattern[str]) -> str:
        """The next character that the pattern does not match. Empty at the end."""
        while True:
            match = pattern.match(self._text, self._at)
            self._at = match.end() if match else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        left = len(self._text) - self._at
        self._lines.advance(self._at)
        self._passed, self._at = self._passed + self._at, 0
        self._text = self._lines.window(max(LARGE, 2 * left))
        return len(self._text) > left
