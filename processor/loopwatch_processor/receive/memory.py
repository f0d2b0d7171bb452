"""Bounds the bytes of all the requests that are being received at once."""

import threading
from typing import Final

from loopwatch_processor.metrics import limits
from loopwatch_processor.receive.refusals import PushedBack

SHARED_BYTES: Final = 32 << 20
SMALL_REQUEST: Final = 1 << 20  # these never wait: the number of workers bounds them
_WAIT_SECONDS: Final = 2.0


class RequestMemory:
    """Requests grow as they are read. One at a time may outgrow what is shared, so that one can always finish."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._shares: dict[MemoryReservation, int] = {}
        self._exempt: MemoryReservation | None = None

    def grant(self, claim: "MemoryReservation") -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._fits(claim) or self._exempt in (None, claim), _WAIT_SECONDS):
                limits.hit("request_memory")
                raise PushedBack("loopwatch is busy with other large requests. Try again shortly.")
            if self._exempt is not claim and self._fits(claim):
                self._shares[claim] = claim.size
            elif self._exempt is None:
                self._exempt = claim
                self._shares.pop(claim, None)
                self._changed.notify_all()

    def release(self, claim: "MemoryReservation") -> None:
        with self._changed:
            self._shares.pop(claim, None)
            if self._exempt is claim:
                self._exempt = None
            self._changed.notify_all()

    def _fits(self, claim: "MemoryReservation") -> bool:
        return sum(self._shares.values()) - self._shares.get(claim, 0) + claim.size <= SHARED_BYTES


class MemoryReservation:
    """The memory of one request, as it came and decompressed."""

    def __init__(self, memory: RequestMemory) -> None:
        self.size = 0
        self._memory = memory

    def grow(self, size: int) -> None:
        """Raises PushedBack if no room comes free."""
        self.size += size
        if self.size > SMALL_REQUEST:
            self._memory.grant(self)

    def release(self) -> None:
        if self.size > SMALL_REQUEST:
            self._memory.release(self)
