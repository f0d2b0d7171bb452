"""Encoders that check one JSON value and write it as one protobuf field, attributes included."""

import base64
import reprlib
import struct
from collections.abc import Callable, Mapping
from typing import Any

from loopwatch_processor.otlp.wire_format import DELIMITED, VARINT, delimited, varint

Encoder = Callable[[Any], bytes]

_FIXED64, _FIXED32 = 1, 5
_UINT64_MASK = 2**64 - 1


class BadValue(ValueError):
    """A value that does not fit its field."""


def expected(what: str, value: object) -> BadValue:
    return BadValue(f"expected {what}, got {reprlib.repr(value)}")


def string(number: int) -> Encoder:
    def encode(value: Any) -> bytes:
        if type(value) is not str:
            raise expected("a string", value)
        return delimited(number, value.encode())

    return encode


def binary(number: int) -> Encoder:
    return lambda value: delimited(number, _from_base64(value))


def identifier(number: int, size: int) -> Encoder:
    """A trace or span id. Hex and base64 of the same bytes never have the same length."""
    header = varint(number << 3 | DELIMITED) + varint(size)

    def encode(value: Any) -> bytes:
        if value == "":
            return b""
        try:
            raw = bytes.fromhex(value) if len(value) == 2 * size else _from_base64(value)
            if len(raw) != size:
                raise ValueError
        except (TypeError, ValueError):
            raise expected(f"{2 * size} hex digits, or {size} bytes in base64", value) from None
        return header + raw

    return encode


def boolean(number: int) -> Encoder:
    tag = varint(number << 3 | VARINT)

    def encode(value: Any) -> bytes:
        if value not in (True, False, "true", "false"):
            raise expected("true or false", value)
        return tag + varint(int(value in (True, "true")))

    return encode


def integer(number: int, low: int = 0, high: int = 2**32) -> Encoder:
    tag = varint(number << 3 | VARINT)
    return lambda value: tag + varint(_whole_number(value, low, high) & _UINT64_MASK)


def fixed(number: int, size: int) -> Encoder:
    tag = varint(number << 3 | (_FIXED64 if size == 8 else _FIXED32))
    high = 1 << 8 * size
    return lambda value: tag + _whole_number(value, 0, high).to_bytes(size, "little")


def double(number: int) -> Encoder:
    tag = varint(number << 3 | _FIXED64)

    def encode(value: Any) -> bytes:
        try:
            return tag + struct.pack("<d", float(value))
        except (TypeError, ValueError, OverflowError):
            raise expected("a number", value) from None

    return encode


def enum(number: int, prefix: str, values: Mapping[str, int]) -> Encoder:
    encode_number = integer(number, -(2**31), 2**31)

    def encode(value: Any) -> bytes:
        if type(value) is str and not value.isdigit():
            # A name from a newer protocol is ignored, like an unknown field.
            value = values.get(value.upper().removeprefix(prefix), 0)
        return encode_number(value)

    return encode


def spellings(name: str) -> tuple[str, str]:
    """A snake_case field name in camelCase, and as it is."""
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest), name


def by_json_key(**fields: Encoder) -> dict[str, Encoder]:
    return {key: encoder for name, encoder in fields.items() for key in spellings(name)}


def message(**fields: Encoder) -> Encoder:
    """The body of a message. Unknown keys and nulls are left out."""
    encoder_for = by_json_key(**fields).get

    def encode(source: Any) -> bytes:
        parts = []
        for key, value in as_object(source).items():
            encoder = encoder_for(key)
            if encoder is not None and value is not None:
                try:
                    parts.append(encoder(value))
                except BadValue as error:
                    raise BadValue(f"{key}: {error}") from None
        return b"".join(parts)

    return encode


def nested(number: int, body: Encoder) -> Encoder:
    return lambda value: delimited(number, body(value))


def repeated(item: Encoder) -> Encoder:
    return lambda values: b"".join([item(value) for value in as_list(values)])


def as_object(value: Any) -> dict[str, Any]:
    if type(value) is not dict:
        raise expected("an object", value)
    return value


def as_list(value: Any) -> list[Any]:
    """The items of a repeated field, for which null means none."""
    if value is None:
        return []
    if type(value) is not list:
        raise expected("a list", value)
    return value


def _whole_number(value: Any, low: int, high: int) -> int:
    try:
        number = int(value) if type(value) is str and value.lstrip("-").isdigit() else _exact_integer(value)
    except (TypeError, ValueError, OverflowError):
        raise expected("a whole number", value) from None
    if not low <= number < high:
        raise expected(f"a number from {low} to {high - 1}", value)
    return number


def _exact_integer(value: Any) -> int:
    if type(value) is int:
        return value
    if type(value) is bool or not float(value).is_integer():
        raise ValueError
    return int(float(value))


def _from_base64(value: Any) -> bytes:
    """Protobuf's JSON mapping allows either alphabet, with or without padding."""
    try:
        padded = value + "=" * (-len(value) % 4)
        return base64.b64decode(padded.replace("-", "+").replace("_", "/"), validate=True)
    except (TypeError, ValueError):
        raise expected("base64", value) from None


# Protobuf parsers refuse a whole request beyond 100 nested messages, and one level here takes up to three.
MAX_DEPTH = 30

_SCALARS = by_json_key(
    string_value=string(1),
    bool_value=boolean(2),
    int_value=integer(3, -(2**63), 2**63),
    double_value=double(4),
    bytes_value=binary(7),
    string_value_strindex=integer(8, 0, 2**31),
)
_ARRAY_KEYS = spellings("array_value")
_KVLIST_KEYS = spellings("kvlist_value")
_encode_key = message(key=string(1), key_strindex=integer(3, 0, 2**31))


def attributes(number: int) -> Encoder:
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
