"""Reads and decompresses an HTTP request's body, within the size limit."""

import io
from typing import Any, BinaryIO

from loopwatch_processor.receive.inflate import inflate
from loopwatch_processor.receive.memory import MemoryReservation
from loopwatch_processor.receive.refusals import MAX_REQUEST_BYTES, Abandoned, Invalid, TooLarge, Unsupported

_PIECE_BYTES = 256 << 10


def read_body(environ: dict[str, Any], claim: MemoryReservation) -> bytes:
    encoding = environ.get("HTTP_CONTENT_ENCODING", "").strip().lower()
    if encoding in ("", "identity"):
        return _read_raw(environ, claim)
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise Unsupported(f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate or none.")
    return inflate(_read_raw(environ, claim), encoding, claim.grow)


def _read_raw(environ: dict[str, Any], claim: MemoryReservation) -> bytes:
    try:
        if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "").lower():
            return _read_to_end(environ["wsgi.input"], claim)
        return _read_declared(environ["wsgi.input"], int(environ.get("CONTENT_LENGTH") or 0), claim)
    except ValueError as error:
        raise Invalid(f"The body cannot be read: {error}") from error
    except OSError as error:
        raise Abandoned from error


def _read_to_end(stream: BinaryIO, claim: MemoryReservation) -> bytes:
    data = _read_up_to(stream, MAX_REQUEST_BYTES + 1, claim)
    if len(data) > MAX_REQUEST_BYTES:
        raise TooLarge
    return data


def _read_declared(stream: BinaryIO, length: int, claim: MemoryReservation) -> bytes:
    if length > MAX_REQUEST_BYTES:
        raise TooLarge
    data = _read_up_to(stream, length, claim)
    if len(data) != length:
        raise Invalid(f"The body has {len(data)} bytes, but Content-Length says {length}.")
    return data


def _read_up_to(stream: BinaryIO, size: int, claim: MemoryReservation) -> bytes:
    data = io.BytesIO()
    while size > 0 and (piece := stream.read(min(size, _PIECE_BYTES))):
        claim.grow(len(piece))
        size -= data.write(piece)
    return data.getvalue()
