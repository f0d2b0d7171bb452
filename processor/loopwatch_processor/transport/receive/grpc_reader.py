"""Reads gRPC exports a few at a time, without letting a slow link hold up a quick one.

gRPC tells a message's size only when all of it is in memory, so each is read in one of a fixed number of places.
"""

import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, Literal

import grpc

from loopwatch_core.bounded import WarningLimiter
from loopwatch_processor.common import limits
from loopwatch_processor.transport.listen import request_reader
from loopwatch_processor.transport.receive.encodings import encoding_of, inflate
from loopwatch_processor.transport.receive.refusals import (
    MAX_REQUEST_BYTES,
    Abandoned,
    PushedBack,
    Refusal,
    TooLarge,
)
from loopwatch_processor.transport.receive.size_limits import MemoryReservation

log = logging.getLogger(__name__)

Lane = Literal["new", "quick", "large", "slow"]  # by what a connection sent last

PLACES: Final[dict[Lane, int]] = {"new": 2, "quick": 3, "large": 1, "slow": 8}
LARGE_BYTES: Final = 8 << 20
SLOW_SECONDS: Final = 0.2
CUT_OFF_AFTER: Final = 1.0  # seconds, for a slow one in a place for the new or the quick
MOST_WAITING: Final = 16  # among the large, and among the slow. Each holds a worker
_CONNECTIONS_REMEMBERED: Final = 10_000
_LOOK_EVERY: Final = 0.1
_ALMOST_DUE: Final = 0.1  # a sender's own clock starts earlier than ours


@dataclass(eq=False)
class _Read:
    context: grpc.ServicerContext
    lane: Lane
    since: float = 0.0
    has_arrived: bool = False
    is_cut_off: bool = False


class ExportReader:
    """Each connection waits among those like it. One that proves slow is moved, or cut off, when another waits."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._reads: list[_Read] = []  # those that have a place, oldest first
        self._waiting = dict.fromkeys(PLACES, 0)
        self._lanes: dict[str, Lane] = {}
        self._warnings = WarningLimiter(60)

    def read(self, messages: Iterator[bytes], context: grpc.ServicerContext, reservation: MemoryReservation) -> bytes:
        peer = context.peer()
        read = _Read(context, self._lanes.get(peer, "new"))
        self._take_place(read)
        try:
            message = self._first(messages, read, peer)
            reservation.grow(len(message))
            return inflate(message, encoding, reservation.grow) if (encoding := encoding_of(message)) else message
        finally:
            with self._changed:
                self._reads.remove(read)
                self._changed.notify_all()

    def _take_place(self, read: _Read) -> None:
        with self._changed:
            if read.lane in ("large", "slow") and self._waiting[read.lane] >= MOST_WAITING:
                limits.hit("request_time")
                raise PushedBack("loopwatch is busy with other slow or large requests. Try again shortly.")
            self._waiting[read.lane] += 1
            while not (self._has_room(read.lane) or self._make_room(read.lane)):
                self._changed.wait(_LOOK_EVERY)
            self._waiting[read.lane] -= 1
            read.since = time.monotonic()
            self._reads.append(read)

    def _has_room(self, lane: Lane) -> bool:
        return sum(read.lane == lane for read in self._reads) < PLACES[lane]

    def _make_room(self, lane: Lane) -> bool:
        """Whether there is room now. One that is cut off leaves a moment later."""
        reads = [read for read in self._reads if read.lane == lane]
        oldest = next((read for read in reads if not read.has_arrived), None)
        if oldest is None or any(read.is_cut_off for read in reads):
            return False
        age, must_be_quick = time.monotonic() - oldest.since, lane in ("new", "quick")
        if must_be_quick and age > SLOW_SECONDS and self._has_room("slow"):
            oldest.lane = "slow"
            return True
        if age > (CUT_OFF_AFTER if must_be_quick else request_reader.PATIENCE):
            limits.hit("request_time")
            oldest.is_cut_off = True
            oldest.context.cancel()
        return False

    def _first(self, messages: Iterator[bytes], read: _Read, peer: str) -> bytes:
        if not read.context.is_active():
            raise self._unreadable(read, peer)
        message = b""
        try:
            message = next(messages)
        except (StopIteration, grpc.RpcError) as error:
            raise self._unreadable(read, peer) from error
        finally:
            read.has_arrived = True
            self._remember(peer, len(message), time.monotonic() - read.since)
        return message

    def _remember(self, peer: str, size: int, seconds: float) -> None:
        if len(self._lanes) >= _CONNECTIONS_REMEMBERED:  # gRPC does not say when one has closed
            self._lanes.clear()
        self._lanes[peer] = "large" if size > LARGE_BYTES else "slow" if seconds > SLOW_SECONDS else "quick"

    def _unreadable(self, read: _Read, peer: str) -> Refusal:
        """gRPC itself refuses a message for its size or its compression, and tells us neither cause nor header."""
        left = read.context.time_remaining()
        if read.is_cut_off or (left is not None and left < _ALMOST_DUE):
            return Abandoned()
        if self._warnings.allows(now=time.monotonic()):
            log.warning(
                "a gRPC export from %s could not be read: its sender hung up, it is over %d MiB, or it is compressed "
                "with zstd or snappy. Those two work only over OTLP/HTTP, and over gRPC every span is lost: use gzip",
                peer,
                MAX_REQUEST_BYTES >> 20,
            )
        return TooLarge()
