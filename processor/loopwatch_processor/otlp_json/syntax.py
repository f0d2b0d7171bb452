"""JSON text to Python values, forgiving what real emitters get wrong."""

import json
import re
from typing import Any

import msgspec

# An escaped backslash and a whole pair are matched too, so that neither is mistaken for a lone surrogate.
_SURROGATE_ESCAPE = re.compile(r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.I)
_ANY_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class InvalidJson(ValueError):
    """Nothing in the input can be used. The message names the cause."""


def parse(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError):
        # The slower parser takes bare NaN and Infinity, and says where a real error is.
        return _parse_leniently(data)


def replace_lone_surrogates(text: str) -> str:
    """Replace the escapes that UTF-8 cannot hold. The text keeps its length, so positions in it stay valid."""
    if not _ANY_SURROGATE_ESCAPE.search(text):
        return text
    return _SURROGATE_ESCAPE.sub(lambda match: "\\ufffd" if match[1] else match[0], text)


def _parse_leniently(data: bytes) -> Any:
    try:
        return json.loads(replace_lone_surrogates(data.decode("utf-8-sig", "replace")))
    except RecursionError:
        raise InvalidJson("the JSON is nested too deeply") from None
    except ValueError as error:
        raise InvalidJson(f"not valid JSON: {error}") from None
