"""Find the JSON objects in a text, however they are laid out, and carry on after a broken one.

Brackets and commas between objects count as white space. So an array streams like JSON Lines, and one broken item
does not cost the others.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from loopwatch_processor.importers.files.large_documents import LARGE, LargeJson
from loopwatch_processor.importers.files.streams import LineStream
from loopwatch_processor.otlp.json.syntax import replace_lone_surrogates, without_depths

# Joined files leave byte-order marks in the middle, and log rotation leaves zeros.
_SEPARATORS = re.compile(r"[\s,\[\]\ufeff\x00\x1a]*")
_INDENT = re.compile(r"[ \t]*")
_OBJECT_START = re.compile(r'\{\s*(?:"|$)')
_FIRST_BLOCK_SIZE = 2048
_EXCERPT_SIZE = 300
_LONGEST_LINE = 4 * LARGE  # that is read whole
_TOO_DEEP = "the JSON is nested too deeply"
_DECODER = json.JSONDecoder()


class Document(NamedTuple):
    line: int
    value: dict[str, Any]


class Stray(NamedTuple):
    """Text that is no record. Whether that is an error depends on the file's format."""

    line: int
    message: str
    excerpt: str = ""
    certain: bool = False  # an error in any format
    keys: tuple[str, ...] = ()  # of an object


class _Broken(NamedTuple):
    cause: str
    position: int
    cut_off: bool = False  # valid as far as it goes


def find_documents(lines: LineStream) -> Iterator[Document | Stray]:
    indent = 0
    at_line_start = True
    while True:
        if lines.line_is_longer(_LONGEST_LINE) and lines.window(64).lstrip().startswith(("{", "[")):
            yield from _large(lines, indent)
        if not (line := lines.peek()):
            return
        if at_line_start:
            indent = _end_of(_INDENT, line)
        number = lines.line_number
        start = _end_of(_SEPARATORS, line)
        if start == len(line):
            _skip_blank_lines(lines, line)
        elif (value := _whole_line(line, start)) is not None:
            lines.advance(len(line))
            yield Document(number, value)
        else:
            yield from _untidy_line(lines, replace_lone_surrogates(line), start, indent)
        at_line_start = lines.line_number > number


def _large(lines: LineStream, indent: int) -> Iterator[Document | Stray]:
    number = lines.line_number
    try:
        for value in LargeJson(lines).records_of_line():
            yield Document(number, value)
    except ValueError as error:
        yield Stray(lines.line_number, f"{error}; the rest of the document is lost", certain=True)
        while lines.line_is_longer(_LONGEST_LINE):
            lines.advance(LARGE)
        lines.advance(len(lines.peek()))
        _skip_rest_of_block(lines, indent)


def _skip_blank_lines(lines: LineStream, first: str) -> None:
    lines.advance(len(first))
    if not lines.line_is_longer(_LONGEST_LINE) and lines.peek().isspace():  # a run of them is passed over in bulk
        text = lines.peek(_FIRST_BLOCK_SIZE)
        lines.advance(text.rfind("\n", 0, _end_of(_SEPARATORS, text)) + 1)


def _whole_line(line: str, start: int) -> dict[str, Any] | None:
    """The fast path, for JSON Lines."""
    if not line.startswith('{"', start):
        return None
    try:
        return msgspec.json.decode(line[start:], type=dict[str, Any])
    except (msgspec.DecodeError, ValueError):
        return None  # the slow path reads it, or reports it
    except RecursionError:
        shallow = without_depths(line[start:].encode())
        return None if shallow is None else _whole_line(shallow.decode(), 0)


def _untidy_line(lines: LineStream, line: str, start: int, indent: int) -> Iterator[Document | Stray]:
    """Read every object that starts on this line, and move past them."""
    number = lines.line_number
    while start < len(line):
        # An object may follow a log prefix, or a print without a newline.
        opening = start if line[start] == "{" else _find_object(line, start)
        parsed = _parse(line, opening) if opening >= 0 else _Broken("not JSON", start)
        if not isinstance(parsed, _Broken):
            yield Document(number, parsed[0])
            start = _end_of(_SEPARATORS, line, parsed[1])
        elif parsed.cut_off:
            lines.advance(opening)
            yield from _block(lines, indent)
            return
        else:
            cause = f"{parsed.cause} at column {parsed.position + 1}" if opening == start else "not JSON"
            yield Stray(number, cause, _excerpt(line[start:]))
            break
    lines.advance(len(line))


def _block(lines: LineStream, indent: int) -> Iterator[Document | Stray]:
    """Read an object that goes on beyond its first line. Doubling the text keeps the retries linear."""
    number, first_line = lines.line_number, lines.peek()
    size = len(first_line) + _FIRST_BLOCK_SIZE
    while True:
        text = replace_lone_surrogates(lines.peek(size))
        parsed = _parse(text, 0)
        if not isinstance(parsed, _Broken):
            lines.advance(parsed[1])
            yield Document(number, parsed[0])
            return
        if not parsed.cut_off or len(text) <= size:
            break
        if len(text) > LARGE:
            yield from _large(lines, indent)
            return
        size = 2 * len(text)

    lines.advance(len(first_line))
    if first_line.strip() == "{" or _end_of(_INDENT, lines.peek()) > indent:
        _skip_rest_of_block(lines, indent)
    elif parsed.cause == _TOO_DEEP:
        _skip_openings(lines, number + text.count("\n"))
    error_line = number + text.count("\n", 0, parsed.position)
    ran_into_next_record = error_line >= lines.line_number and lines.peek() != ""
    if parsed.cut_off or ran_into_next_record:
        yield Stray(number, "the JSON is cut off", _excerpt(text[: parsed.position]))
    else:
        yield Stray(error_line, f"{parsed.cause}, in the object from line {number}", _excerpt(text))


def _skip_rest_of_block(lines: LineStream, indent: int) -> None:
    """Pass over the inner objects of a broken one, which would otherwise be reported one by one."""
    while line := lines.peek():
        if _end_of(_INDENT, line) <= indent and line.startswith("{", _end_of(_SEPARATORS, line)):
            return
        lines.advance(len(line))


def _skip_openings(lines: LineStream, last_line: int) -> None:
    """Pass over lines that only open more objects, or each would be parsed with all that follow it."""
    while lines.line_number < last_line and (line := lines.peek()).count("{") > line.count("}"):
        lines.advance(len(line))


def _parse(text: str, start: int) -> tuple[dict[str, Any], int] | _Broken:
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        # No token spans lines and the text ends with a line, so only an error at its very end wants more text.
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if text.startswith(("\n", "\r"), error.pos) and "control character" in cause:
            cause = "Unterminated string"
        return _Broken(f"not valid JSON: {cause}", error.pos, cut_off=error.pos >= len(text))
    except RecursionError:
        return _Broken(_TOO_DEEP, start)
    except ValueError:
        return _Broken("a number has too many digits", start)


def _find_object(line: str, start: int) -> int:
    match = _OBJECT_START.search(line, start)
    return match.start() if match else -1


def _end_of(pattern: re.Pattern[str], text: str, start: int = 0) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _excerpt(text: str) -> str:
    return text if len(text) <= 2 * _EXCERPT_SIZE else text[:_EXCERPT_SIZE] + text[-_EXCERPT_SIZE:]
