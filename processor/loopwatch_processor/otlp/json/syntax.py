"""JSON text to Python values, forgiving what real emitters get wrong."""

import json
import re
from typing import Any

import msgspec

# An escaped backslash and a whole pair are matched too, so that neither is mistaken for a lone surrogate.
_SURROGATE_ESCAPE = re.compile(r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.I)
_ANY_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_STRING_OR_BRACKETS = re.compile(rb'"[^"]*"?|([\[{]+)|([\]}]+)')
_DEEPEST = 200  # far below what the parsers can take, and far beyond what an attribute may have
_TOO_DEEP = b'"(nested too deeply)"'


class InvalidJson(ValueError):
    """Nothing in the input can be used. The message names the cause."""


def parse(data: bytes) -> Any:
    try:
        return _parse(data)
    except RecursionError:
        shallow = without_depths(data)
    if shallow is None:
        raise InvalidJson("the JSON is nested too deeply")
    return _parse(shallow)


def without_depths(data: bytes) -> bytes | None:
    """With a short text for each value that lies too deep, so that it costs only its span. None if one never ends."""
    kept: list[bytes] = []
    depth = resume = 0
    without_escapes = data.replace(b"\\\\", b"..").replace(b'\\"', b"..")
    for token in _STRING_OR_BRACKETS.finditer(without_escapes):
        if token.lastindex:
            start, end = token.span()
            before, depth = depth, max(0, depth + (end - start if token.lastindex == 1 else start - end))
            if before <= _DEEPEST < depth:
                kept += data[resume : start + _DEEPEST - before], _TOO_DEEP
            elif depth <= _DEEPEST < before:
                resume = start + before - _DEEPEST
    return None if depth > _DEEPEST else b"".join([*kept, data[resume:]])


def replace_lone_surrogates(text: str) -> str:
    """Replace the escapes that UTF-8 cannot hold. The text keeps its length, so positions in it stay valid."""
    if not _ANY_SURROGATE_ESCAPE.search(text):
        return text
    return _SURROGATE_ESCAPE.sub(lambda match: "\\ufffd" if match[1] else match[0], text)


def _parse(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, ValueError):
        # The slower parser takes bare NaN and Infinity, and says where a real error is.
        return _parse_leniently(data)


def _parse_leniently(data: bytes) -> Any:
    try:
        return json.loads(replace_lone_surrogates(data.decode("utf-8-sig", "replace")))
    except ValueError as error:
        raise InvalidJson(f"not valid JSON: {error}") from None
