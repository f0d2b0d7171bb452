"""Reads a request's head and body, so that a slow client cannot keep a worker.

Chunked bodies are decoded here too. cheroot's own reader loads a chunk of any declared size into memory, and leaves the
trailer on the connection, where it is mistaken for the next request.
"""

import io
import math
import re
import socket
import ssl
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, Final

from loopwatch_processor.common import limits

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


MAX_HEAD_BYTES: Final = 64 << 10
PATIENCE: Final = 10.0  # for the whole of the headers, and for each pause in the body
SLOWEST_BODY: Final = 16 << 10  # bytes a second
SLOW_AFTER: Final = 0.2  # seconds of waiting for one body

# More than a TLS record, so that nothing stays behind, decrypted, where the selector would not see it.
_PIECE_BYTES: Final = 128 << 10


class RequestReader:
    """cheroot's `rfile`. It gathers the headers without waiting, and raises TimeoutError at a body that is too slow.

    Once a body has kept it waiting, it asks `may_be_slow`.
    """

    def __init__(self, connection: socket.socket, may_be_slow: Callable[[], bool]) -> None:
        self.has_timed_out = False
        self._may_be_slow = may_be_slow
        self._slow_in = SLOW_AFTER
        self.bytes_read = 0
        self.closed = False
        self._connection = connection
        self._buffer = bytearray()
        self._has_ended = False
        self._head_due: float | None = None
        self._patience = PATIENCE

    def has_data(self) -> bool:
        """Whether a request can be parsed without waiting. If not, cheroot puts the connection in its selector."""
        buffer = self._buffer
        return self._has_ended or b"\n\r\n" in buffer or b"\n\n" in buffer or len(buffer) > MAX_HEAD_BYTES

    def gather_head(self) -> bool:
        """Takes what has arrived, and says whether that completes the headers. Raises TimeoutError if they are late."""
        self._take_arrived()
        if self.has_data():
            self._head_due, self._patience, self._slow_in = None, PATIENCE, SLOW_AFTER
            return True
        self._head_due = self._head_due or time.monotonic() + PATIENCE
        if time.monotonic() > self._head_due:
            raise self._too_slow()
        return False

    def read(self, size: int) -> bytes:
        while len(self._buffer) < size and not self._has_ended:
            self._await_more()
        return self._take(size)

    def readline(self, size: int) -> bytes:
        while not (end := self._buffer.find(b"\n", 0, size) + 1) and len(self._buffer) < size and not self._has_ended:
            self._await_more()
        return self._take(end or size)

    def close(self) -> None:
        self.closed = True

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        self.bytes_read += len(data)
        return data

    def _take_arrived(self) -> None:
        try:
            while not self.has_data():
                self._receive(timeout=0)
                # Another protocol, such as TLS, would never send the empty line.
                self._has_ended = self._has_ended or not self._buffer[:1].replace(b"\r", b"r").isalpha()
        except (BlockingIOError, ssl.SSLWantReadError):
            return  # the rest is yet to come

    def _await_more(self) -> None:
        began = time.monotonic()
        try:
            received = self._receive(timeout=max(min(self._patience, self._slow_in), 0.001))
        except TimeoutError as error:
            if self._patience <= self._slow_in:
                raise self._too_slow() from error
            received = 0
        waited = time.monotonic() - began
        self._patience = min(PATIENCE, self._patience - waited + received / SLOWEST_BODY)
        self._slow_in -= waited
        if self._slow_in <= 0:
            self._slow_in = math.inf
            if not self._may_be_slow():
                raise self._too_slow()

    def _receive(self, timeout: float) -> int:
        for_writing = self._connection.gettimeout()
        self._connection.settimeout(timeout)
        try:
            piece = self._connection.recv(_PIECE_BYTES)
        finally:
            self._connection.settimeout(for_writing)
        self._buffer += piece
        self._has_ended = not piece
        return len(piece)

    def _too_slow(self) -> TimeoutError:
        limits.hit("request_time")
        self.has_timed_out = True
        return TimeoutError("timed out")  # the words by which cheroot knows to answer 408
