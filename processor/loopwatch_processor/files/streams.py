"""Buffers over a stream of chunks, so that pipes can be inspected without seeking."""

import codecs
import zlib
from collections.abc import Callable, Iterator

CHUNK_SIZE = 256 * 1024
GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS


class ByteStream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = bytearray()
        self.offset = 0

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end."""
        while len(self._buffer) < size and (chunk := next(self._chunks, None)) is not None:
            self._buffer += chunk
        return bytes(self._buffer[:size])

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        del self._buffer[:size]
        self.offset += len(data)
        return data

    def chunks(self) -> Iterator[bytes]:
        while chunk := self.read(CHUNK_SIZE):
            yield chunk


class LineStream:
    """Decoded text, handed out in whole lines."""

    def __init__(self, stream: ByteStream, encoding: str) -> None:
        self._chunks = codecs.iterdecode(stream.chunks(), encoding, errors="replace")
        self._buffer = ""
        self._position = 0
        self.line_number = 1

    def peek(self, size: int = 0) -> str:
        """The next `size` characters and the rest of their last line. Empty at the end."""
        end = self._buffer.find("\n", self._position + size)
        if end < 0:
            self._fill(size)
            end = self._buffer.find("\n", size)
        return self._buffer[self._position : end + 1 if end >= 0 else None]

    def advance(self, size: int) -> None:
        self.line_number += self._buffer.count("\n", self._position, self._position + size)
        self._position += size

    def _fill(self, size: int) -> None:
        parts = [self._buffer[self._position :]]
        length = len(parts[0])
        for chunk in self._chunks:
            parts.append(chunk)
            if chunk.find("\n", max(size - length, 0)) >= 0:
                break
            length += len(chunk)
        self._buffer, self._position = "".join(parts), 0


def gunzip(stream: ByteStream, on_damage: Callable[[str], None]) -> Iterator[bytes]:
    """Every member's data, up to the first damage. The gzip module would drop what it had buffered."""
    member = None
    try:
        for chunk in stream.chunks():
            # Zeros between members are padding.
            while chunk := chunk if member else chunk.lstrip(b"\0"):
                member = member or zlib.decompressobj(_GZIP_WINDOW)
                yield member.decompress(chunk, CHUNK_SIZE)
                chunk, member = (member.unused_data, None) if member.eof else (member.unconsumed_tail, member)
        if member:
            yield member.flush()
            on_damage("the gzip data is cut off; what came before the cut was read")
    except zlib.error as error:
        on_damage(f"the gzip data is damaged, and the rest of the file is lost: {error}")
