"""Reads and decompresses an HTTP request's body, within the size limit."""

import zlib
from typing import Any, BinaryIO

from loopwatch_processor.receive.refusals import MAX_REQUEST_BYTES, Invalid, TooLarge, Unsupported

_PIECE_BYTES = 256 << 10  # cheroot allocates the size asked for on every recv, however little arrives
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_MAX_GZIP_MEMBERS = 256  # each one copies the rest of the input


def read_body(environ: dict[str, Any]) -> bytes:
    encoding = environ.get("HTTP_CONTENT_ENCODING", "").strip().lower()
    if encoding in ("", "identity"):
        return _read_raw(environ)
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise Unsupported(f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate or none.")
    data = _read_raw(environ)
    try:
        return _inflate(data, _deflate_window(data) if encoding == "deflate" else _GZIP_WINDOW)
    except zlib.error as error:
        raise Invalid(f"The body is not valid {encoding}: {error}") from error


def _read_raw(environ: dict[str, Any]) -> bytes:
    try:
        if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
            return _read_to_end(environ["wsgi.input"])
        return _read_declared(environ["wsgi.input"], int(environ.get("CONTENT_LENGTH") or 0))
    except ValueError as error:
        raise Invalid(f"The body cannot be read: {error}") from error


def _read_to_end(stream: BinaryIO) -> bytes:
    data = _read_up_to(stream, MAX_REQUEST_BYTES + 1)
    if len(data) > MAX_REQUEST_BYTES:
        raise TooLarge
    return data


def _read_declared(stream: BinaryIO, length: int) -> bytes:
    if length > MAX_REQUEST_BYTES:
        raise TooLarge
    data = _read_up_to(stream, length)
    if len(data) != length:
        raise Invalid(f"The body has {len(data)} bytes, but Content-Length says {length}.")
    return data


def _read_up_to(stream: BinaryIO, size: int) -> bytes:
    pieces = []
    while size > 0 and (piece := stream.read(min(size, _PIECE_BYTES))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _deflate_window(data: bytes) -> int:
    """HTTP's "deflate" has a zlib header, but some clients leave it out."""
    has_header = len(data) >= 2 and data[0] & 0x0F == zlib.DEFLATED and int.from_bytes(data[:2], "big") % 31 == 0
    return zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS


def _inflate(data: bytes, window: int) -> bytes:
    members: list[bytes] = []
    room = MAX_REQUEST_BYTES
    while data:
        if len(members) == _MAX_GZIP_MEMBERS:
            raise Invalid(f"The body joins more than {_MAX_GZIP_MEMBERS} compressed streams.")
        inflater = zlib.decompressobj(window)
        members.append(inflater.decompress(data, room + 1))
        room -= len(members[-1])
        if room < 0:
            raise TooLarge
        if not inflater.eof:
            raise Invalid("The compressed body is cut short.")
        data = inflater.unused_data
    return b"".join(members)
