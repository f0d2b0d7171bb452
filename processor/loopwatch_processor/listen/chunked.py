"""Reads a request body in chunked transfer coding.

cheroot's own reader loads a chunk of any declared size into memory, and leaves the trailer on the connection,
where it is mistaken for the next request.
"""

import io
import re
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_SIZE_LINE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(;.*)?\r\n")
_MAX_LINE_BYTES = 8192
_MAX_TRAILER_LINES = 100


class ChunkedBody(io.RawIOBase):
    """Raises ValueError on bad framing, and on every read after it."""

    def __init__(self, connection: BinaryIO) -> None:
        self._connection = connection
        self._left_in_chunk = 0
        self._finished = False
        self._broken = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        self._require(not self._broken)
        if not self._left_in_chunk and not self._finished:
            self._start_chunk()
        if self._finished:
            return 0
        view = memoryview(buffer)
        data = self._connection.read(min(len(view), self._left_in_chunk))
        self._require(bool(data))
        view[: len(data)] = data
        self._left_in_chunk -= len(data)
        if not self._left_in_chunk:
            self._require(self._connection.read(2) == b"\r\n")
        return len(data)

    def _start_chunk(self) -> None:
        match = _SIZE_LINE.fullmatch(self._connection.readline(_MAX_LINE_BYTES))
        self._require(match is not None)
        self._left_in_chunk = int(match[1], 16) if match else 0
        if not self._left_in_chunk:
            trailer = (self._connection.readline(_MAX_LINE_BYTES) for _ in range(_MAX_TRAILER_LINES))
            self._require(b"\r\n" in trailer)
            self._finished = True

    def _require(self, well_formed: bool) -> None:
        if not well_formed:
            self._broken = True
            raise ValueError("the chunked transfer coding is malformed or cut short")
