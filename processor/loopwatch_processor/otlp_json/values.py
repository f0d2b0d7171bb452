"""Attributes and their values: the one recursive part of OTLP, and most of the bytes."""

import reprlib
from typing import Any

from loopwatch_processor.otlp_json import wire
from loopwatch_processor.otlp_json.wire import BadValue, as_list, as_object
from loopwatch_processor.wire_format import delimited, varint

# Protobuf parsers refuse a whole request beyond 100 nested messages, and one level here takes up to three.
MAX_DEPTH = 30

_SCALARS = wire.by_json_key(
    string_value=wire.string(1),
    bool_value=wire.boolean(2),
    int_value=wire.integer(3, -(2**63), 2**63),
    double_value=wire.double(4),
    bytes_value=wire.binary(7),
    string_value_strindex=wire.integer(8, 0, 2**31),
)
_ARRAY_KEYS = wire.spellings("array_value")
_KVLIST_KEYS = wire.spellings("kvlist_value")
_encode_key = wire.message(key=wire.string(1), key_strindex=wire.integer(3, 0, 2**31))


def attributes(number: int) -> wire.Encoder:
    return lambda pairs: _key_values(number, pairs, 0)


def any_value(source: Any, depth: int = 0) -> bytes:
    if source is None:
        return b""
    if depth > MAX_DEPTH:
        raise BadValue(f"the value is nested more than {MAX_DEPTH} deep")
    for key, value in as_object(source).items():
        if value is None:
            continue
        if key in _SCALARS:
            return _SCALARS[key](value)
        if key in _ARRAY_KEYS:
            items = as_list(as_object(value).get("values"))
            return delimited(5, b"".join([delimited(1, any_value(item, depth + 1)) for item in items]))
        if key in _KVLIST_KEYS:
            return delimited(6, _key_values(1, as_object(value).get("values"), depth + 1))
    return b""


def _key_values(number: int, pairs: Any, depth: int) -> bytes:
    tag = varint(number << 3 | 2)
    parts: list[bytes] = []
    for pair in as_list(pairs):
        if type(pair) is dict and len(pair) == 2:
            key, value = pair.get("key"), pair.get("value")
            if type(key) is str and type(value) is dict and type(text := value.get("stringValue")) is str:
                # Most attributes are strings, so this case is written out without further calls.
                key_bytes, text_bytes = key.encode(), text.encode()
                text_size = varint(len(text_bytes))
                value_size = varint(1 + len(text_size) + len(text_bytes))
                head = b"\x0a%b%b\x12%b\x0a%b" % (varint(len(key_bytes)), key_bytes, value_size, text_size)
                parts += (tag, varint(len(head) + len(text_bytes)), head, text_bytes)
                continue
        parts.append(delimited(number, _key_value(pair, depth)))
    return b"".join(parts)


def _key_value(pair: Any, depth: int) -> bytes:
    key = _encode_key(pair)
    if pair.get("value") is None:
        return key
    try:
        return key + delimited(2, any_value(pair["value"], depth))
    except BadValue as error:
        if depth:
            raise
        raise BadValue(f"{reprlib.repr(pair.get('key'))}: {error}") from None
