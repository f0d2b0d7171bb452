"""Decompresses a request a piece at a time, so that a bomb is refused as soon as it passes the size limit."""

import io
import zlib
from collections.abc import Callable, Iterator
from typing import Final

from loopwatch_processor.receive.refusals import MAX_REQUEST_BYTES, Invalid, TooLarge

_PIECE_BYTES: Final = 1 << 20
_MAX_MEMBERS: Final = 256
_GZIP_WINDOW: Final = 16 + zlib.MAX_WBITS


def encoding_of(message: bytes) -> str | None:
    """Of a gRPC message, whose flag does not reach Python. No protobuf message of ours can start like either."""
    if message.startswith(b"\x1f\x8b"):
        return "gzip"
    return "deflate" if message.startswith(b"\x78") and _has_zlib_header(message) else None


def inflate(data: bytes, encoding: str, on_growth: Callable[[int], None], limit: int = MAX_REQUEST_BYTES) -> bytes:
    # HTTP's "deflate" has a zlib header, but some clients leave it out.
    window = _GZIP_WINDOW if encoding != "deflate" else zlib.MAX_WBITS if _has_zlib_header(data) else -zlib.MAX_WBITS
    inflated = io.BytesIO()
    try:
        for piece in _pieces(io.BytesIO(data), window):
            if inflated.tell() + len(piece) > limit:
                raise TooLarge(f"is over {limit >> 20} MiB uncompressed")
            on_growth(len(piece))
            inflated.write(piece)
    except zlib.error as error:
        raise Invalid(f"The body is not valid {encoding}: {error}") from error
    return inflated.getvalue()


def _has_zlib_header(data: bytes) -> bool:
    return len(data) >= 2 and data[0] & 0x0F == zlib.DEFLATED and int.from_bytes(data[:2], "big") % 31 == 0


def _pieces(source: io.BytesIO, window: int) -> Iterator[bytes]:
    members = 0
    unread = source.read(_PIECE_BYTES)
    while unread:
        if (members := members + 1) > _MAX_MEMBERS:
            raise Invalid(f"The body joins more than {_MAX_MEMBERS} compressed streams.")
        inflater = zlib.decompressobj(window)
        while not inflater.eof:
            piece = inflater.decompress(unread, _PIECE_BYTES)
            if not (unread or piece or inflater.eof):
                raise Invalid("The compressed body is cut short.")
            yield piece
            unread = (inflater.unused_data if inflater.eof else inflater.unconsumed_tail) or source.read(_PIECE_BYTES)
