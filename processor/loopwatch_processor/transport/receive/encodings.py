"""Decompresses a request, in any encoding that the Collector offers, and stops at the limit on its size."""

import io
import logging
import mmap
import threading
import zlib
from collections.abc import Callable
from typing import Any, Final

import cramjam

from loopwatch_processor.otlp.compression import GZIP_MAGIC, GZIP_WINDOW, decompress
from loopwatch_processor.transport.receive.refusals import MAX_REQUEST_BYTES, Invalid, TooLarge
from loopwatch_processor.transport.receive.size_limits import SMALL_REQUEST

log = logging.getLogger(__name__)

_Decoder = Callable[[bytes, Any], int]  # it fills a buffer, and says how far

_MAX_MEMBERS: Final = 256
_PIECE_BYTES: Final = 1 << 20
_SNAPPY_FRAMES: Final = b"\xff\x06\x00\x00sNaPpY"
_OUT_OF_ROOM: Final = ("failed to write whole buffer", "output buffer")  # cramjam has one exception for everything
_one_large_at_a_time: Final = threading.Lock()


def _snappy(data: bytes, buffer: Any) -> int:
    """Older Collectors send frames under the name that now means one block."""
    is_framed = data.startswith(_SNAPPY_FRAMES)
    return (cramjam.snappy.decompress_into if is_framed else cramjam.snappy.decompress_raw_into)(data, buffer)


_DECODERS: Final[dict[str, _Decoder]] = {
    "zstd": cramjam.zstd.decompress_into,
    "snappy": _snappy,
    "x-snappy-framed": _snappy,
    "lz4": cramjam.lz4.decompress_into,
}
ENCODINGS: Final = ("gzip", "x-gzip", "deflate", "zlib", *_DECODERS)


def encoding_of(message: bytes) -> str | None:
    """Of a gRPC message, whose flag does not reach Python. No protobuf message of ours can start like either."""
    if message.startswith(GZIP_MAGIC):
        return "gzip"
    return "deflate" if message.startswith(b"\x78") and _has_zlib_header(message) else None


def inflate(data: bytes, encoding: str, on_growth: Callable[[int], None], limit: int = MAX_REQUEST_BYTES) -> bytes:
    try:
        if encoding in _DECODERS:
            return _inflate_at_once(data, _DECODERS[encoding], on_growth, limit)
        return _inflate_in_pieces(data, encoding, on_growth, limit)
    except EOFError:
        raise Invalid("The compressed body is cut short.") from None
    except (zlib.error, cramjam.DecompressionError) as error:
        raise Invalid(f"The body is not valid {encoding}: {error}") from error


def _inflate_in_pieces(data: bytes, encoding: str, on_growth: Callable[[int], None], limit: int) -> bytes:
    # HTTP's "deflate" has a zlib header, but some clients leave it out.
    window = GZIP_WINDOW if "gzip" in encoding else zlib.MAX_WBITS if _has_zlib_header(data) else -zlib.MAX_WBITS
    chunks = (data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES))
    inflated = io.BytesIO()
    for piece, _ in decompress(chunks, window, _MAX_MEMBERS):
        if inflated.tell() + len(piece) > limit:
            raise _too_large(limit)
        on_growth(len(piece))
        inflated.write(piece)
    return inflated.getvalue()


def _inflate_at_once(data: bytes, decode: _Decoder, on_growth: Callable[[int], None], limit: int) -> bytes:
    """These tell their size only afterwards, so only one at a time may grow large before it has asked for room."""
    if (inflated := _inflate_within(min(SMALL_REQUEST, limit), data, decode, on_growth)) is None:
        with _one_large_at_a_time:
            inflated = _inflate_within(limit, data, decode, on_growth)
    if inflated is None:
        raise _too_large(limit)
    return inflated


def _inflate_within(room: int, data: bytes, decode: _Decoder, on_growth: Callable[[int], None]) -> bytes | None:
    with mmap.mmap(-1, room) as buffer:  # it takes memory only as it is written
        try:
            size = decode(data, buffer)
        except cramjam.DecompressionError as error:
            if not any(words in str(error) for words in _OUT_OF_ROOM):
                raise
            log.debug("a request is over %d bytes uncompressed", room)
            return None
        on_growth(size)
        return buffer[:size]


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"is over {limit >> 20} MiB uncompressed")


def _has_zlib_header(data: bytes) -> bool:
    return len(data) >= 2 and data[0] & 0x0F == zlib.DEFLATED and int.from_bytes(data[:2], "big") % 31 == 0
