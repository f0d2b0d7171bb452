"""Reads gzip as a stream, up to the first damage, or until it swells as no traces do."""

import zlib
from collections.abc import Iterator

from loopwatch_processor.files.streams import CHUNK_SIZE, ByteStream

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS

# Ids and times do not compress, so traces stay far below both ratios. Time goes by the number of records as much as by
# bytes, so the bytes that may start one are counted too: a line, a JSON object, and a span in protobuf.
_FREE_BYTES, _BYTES_PER_BYTE = 32 * 1024**2, 250
_FREE_STARTS, _STARTS_PER_BYTE = 100_000, 20
_STARTS = b"\n{\x12"


def unpacked(packed: ByteStream) -> ByteStream:
    def chunks() -> Iterator[bytes]:
        try:
            yield from _gunzip(packed)
        except _Unreadable as error:
            stream.cut_because = str(error)

    stream = ByteStream(chunks())
    stream.is_unpacked = True
    return stream


class _Unreadable(Exception):
    pass


def _gunzip(packed: ByteStream) -> Iterator[bytes]:
    size = starts = 0
    for chunk, used in _members(packed):
        size += len(chunk)
        starts += sum(map(chunk.count, _STARTS))
        if size > _FREE_BYTES + _BYTES_PER_BYTE * used or starts > _FREE_STARTS + _STARTS_PER_BYTE * used:
            raise _Unreadable(
                f"its first {used:,} bytes unpack to {size:,}, like a decompression bomb, so the rest is not read; "
                "if it holds traces, unpack it first"
            )
        yield chunk


def _members(packed: ByteStream) -> Iterator[tuple[bytes, int]]:
    """Every member's data, and how many bytes have been used. The gzip module would drop its buffer at damage."""
    member = None
    try:
        for chunk in packed.chunks():
            # Zeros between members are padding.
            while chunk := chunk if member else chunk.lstrip(b"\0"):
                member = member or zlib.decompressobj(_GZIP_WINDOW)
                data = member.decompress(chunk, CHUNK_SIZE)
                chunk, member = (member.unused_data, None) if member.eof else (member.unconsumed_tail, member)
                yield data, packed.offset - len(chunk)
        if member:
            yield member.flush(), packed.offset
            raise _Unreadable("the gzip data is cut off; what came before the cut was read")
    except zlib.error as error:
        raise _Unreadable(f"the gzip data is damaged, and the rest of the file is lost: {error}") from error
