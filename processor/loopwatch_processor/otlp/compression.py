"""Decompresses gzip and deflate in small pieces, so that the caller can stop a bomb early.

The gzip module would drop the data in its buffer when it meets damage, and it reads no deflate.
"""

import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Final

GZIP_MAGIC: Final = b"\x1f\x8b"
GZIP_WINDOW: Final = 16 + zlib.MAX_WBITS
_PIECE_BYTES: Final = 256 * 1024


def decompress(
    chunks: Iterable[bytes], window: int = GZIP_WINDOW, max_members: float = math.inf
) -> Iterator[tuple[bytes, int]]:
    """Each piece of every member's data, with the number of compressed bytes used so far.

    Raises EOFError after the last piece of data that is cut off, and zlib.error for damage or too many members.
    """
    member, members, read = None, 0, 0
    for chunk in chunks:
        read += len(chunk)
        # Zeros after a gzip member are padding.
        while chunk := chunk.lstrip(b"\0") if members and not member and window == GZIP_WINDOW else chunk:
            if member is None:
                if (members := members + 1) > max_members:
                    raise zlib.error(f"it joins more than {max_members} compressed streams")
                member = zlib.decompressobj(window)
            data = member.decompress(chunk, _PIECE_BYTES)
            chunk, member = (member.unused_data, None) if member.eof else (member.unconsumed_tail, member)
            yield data, read - len(chunk)
    if member:
        yield member.flush(), read
        if not member.eof:
            raise EOFError
