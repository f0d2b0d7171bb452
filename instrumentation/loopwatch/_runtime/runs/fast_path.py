"""A short cut for most arguments and results: small JSON data, which needs no flattening."""

from typing import Any, Final

import msgspec

from loopwatch_core.model.arguments import Arguments, arguments_of_data, arguments_of_text, arguments_of_value
from loopwatch_core.outcome import ResultSummary, read_text, read_value

_MAX_FIELDS: Final = 64
_MAX_TEXT: Final = 1024
_MAX_INT: Final = 2**62

_encode = msgspec.json.Encoder().encode


def read_arguments(arguments: object) -> Arguments:
    if isinstance(arguments, str):
        return arguments_of_text(arguments)
    return arguments_of_data(arguments) if _is_small(arguments) else arguments_of_value(arguments)


def read_result(value: object) -> ResultSummary:
    return read_text(_encode(value).decode()) if _is_small(value) else read_value(value)


def _is_small(value: Any) -> bool:
    if type(value) is not dict:
        return False
    mappings, room = [value], _MAX_FIELDS
    for mapping in mappings:
        if (room := room - len(mapping)) < 0 or len(mappings) > 8:  # that also bounds the depth, and ends a cycle
            return False
        for name, item in mapping.items():
            kind = type(item)
            if type(name) is not str or len(name) > _MAX_TEXT or not name.isascii():
                return False
            if kind is dict:
                mappings.append(item)
            elif kind is str:
                if len(item) > _MAX_TEXT or not item.isascii():
                    return False
            elif not (item is None or kind is bool or ((kind is int or kind is float) and -_MAX_INT < item < _MAX_INT)):
                return False
    return True
