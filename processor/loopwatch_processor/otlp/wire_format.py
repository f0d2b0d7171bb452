"""Protobuf's encoding, for the few places that must work on the bytes themselves. Its library keeps this private."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Final

from google.protobuf.message import DecodeError

VARINT: Final = 0
DELIMITED: Final = 2
FIXED_SIZES: Final = {1: 8, 5: 4}  # by wire type
LONGEST_VARINT: Final = 10


@lru_cache(maxsize=4096)
def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def delimited(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | DELIMITED) + varint(len(payload)) + payload


def read_varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and the position after it. If it is cut off or too long, that position lies beyond the data."""
    if start < len(data) and data[start] < 0x80:
        return data[start], start + 1
    number = 0
    for index, byte in enumerate(data[start : start + LONGEST_VARINT]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, start + index + 1
    return number, len(data) + 1


def fields_of(message: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Each field's tag, and where it starts, where its content starts, and where it ends. Raises DecodeError."""
    start = 0
    while start < len(message):
        tag, content = read_varint(message, start)
        if tag & 7 == DELIMITED:
            size, content = read_varint(message, content)
            end = content + size
        elif tag & 7 == VARINT:
            end = read_varint(message, content)[1]
        elif tag & 7 in FIXED_SIZES:
            end = content + FIXED_SIZES[tag & 7]
        else:
            raise DecodeError("a wire type that OTLP does not use")
        if end > len(message) or tag >> 32:
            raise DecodeError("a field is cut short, or has no valid number")
        yield tag, start, content, end
        start = end
