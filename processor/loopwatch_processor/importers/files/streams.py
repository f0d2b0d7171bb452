"""Buffers over a stream of chunks, so that pipes can be inspected without seeking, and gzip as such a stream."""

import codecs
import sys
import zlib
from collections.abc import Iterator

from loopwatch_processor.otlp.compression import decompress

CHUNK_SIZE = 256 * 1024

# A record is parsed whole, at many times its size. On disk the user sees that size, but a gzip file hides it.
_LARGEST_UNPACKED = 64 * 1024**2
_MOST_UNPACKED_VALUES = 4_000_000


class ByteStream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = bytearray()
        self.offset = 0
        self.is_unpacked = False
        self.cut_because = ""  # why it ended before its file did

    def cut(self, because: str) -> None:
        self._chunks, self._buffer = iter(()), bytearray()
        self.cut_because = self.cut_because or because

    def admits(self, size: int, values: int = 0) -> bool:
        """Whether a record this large may be read. If not, the stream ends here."""
        if self.is_unpacked and (size > _LARGEST_UNPACKED or values > _MOST_UNPACKED_VALUES):
            self.cut(
                f"one record unpacks to over {_LARGEST_UNPACKED >> 20} MiB or {_MOST_UNPACKED_VALUES:,} values, so the "
                "rest of the file is not read; if it holds traces, unpack it first"
            )
            return False
        return True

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
        self._stream = stream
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

    def window(self, size: int) -> str:
        """The next `size` characters, wherever their last line ends."""
        if len(self._buffer) - self._position < size:
            self._fill(sys.maxsize, size)
        return self._buffer[self._position : self._position + size]

    def line_is_longer(self, size: int) -> bool:
        if self._buffer.find("\n", self._position, self._position + size) >= 0:
            return False
        if len(self._buffer) - self._position < size:
            self._fill(0, size)
        return len(self._buffer) - self._position >= size and "\n" not in self.window(size)

    def advance(self, size: int) -> None:
        self.line_number += self._buffer.count("\n", self._position, self._position + size)
        self._position += size

    def _fill(self, size: int, most: int = sys.maxsize) -> None:
        """Reads to the end of the line that has character number `size`, or until there are `most`."""
        parts = [self._buffer[self._position :]]
        length, values = len(parts[0]), self._values_in(parts[0])
        for chunk in self._chunks:
            values += self._values_in(chunk)
            if not self._stream.admits(length + len(chunk), values):
                parts.clear()
                break
            parts.append(chunk)
            if chunk.find("\n", max(size - length, 0)) >= 0 or length + len(chunk) >= most:
                break
            length += len(chunk)
        self._buffer, self._position = "".join(parts), 0

    def _values_in(self, text: str) -> int:
        return sum(map(text.count, "{[,")) if self._stream.is_unpacked else 0


# Ids and times do not compress, so traces stay far below both ratios. Time goes by the number of records as much as by
# bytes, so the bytes that may start one are counted too: a line, a JSON object, and a span in protobuf.
_FREE_BYTES, _BYTES_PER_BYTE = 32 * 1024**2, 250
_FREE_STARTS, _STARTS_PER_BYTE = 100_000, 20
_STARTS = b"\n{\x12"


def gunzipped(packed: ByteStream) -> ByteStream:
    """A gzip stream's data. It ends at damage or at the signs of a bomb, and `cut_because` then says which."""

    def chunks() -> Iterator[bytes]:
        size = starts = 0
        try:
            for chunk, used in decompress(packed.chunks()):
                size += len(chunk)
                starts += sum(map(chunk.count, _STARTS))
                if size > _FREE_BYTES + _BYTES_PER_BYTE * used or starts > _FREE_STARTS + _STARTS_PER_BYTE * used:
                    stream.cut_because = (
                        f"its first {used:,} bytes unpack to {size:,}, like a decompression bomb, so the rest is not "
                        "read; if it holds traces, unpack it first"
                    )
                    return
                yield chunk
        except EOFError:
            stream.cut_because = "the gzip data is cut off; what came before the cut was read"
        except zlib.error as error:
            stream.cut_because = f"the gzip data is damaged, and the rest of the file is lost: {error}"

    stream = ByteStream(chunks())
    stream.is_unpacked = True
    return stream
