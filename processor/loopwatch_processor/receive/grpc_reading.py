"""Takes messages from gRPC, within the limits on size, memory and time."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Final

import grpc

from loopwatch_processor.listen import reader
from loopwatch_processor.metrics import limits
from loopwatch_processor.receive.inflate import encoding_of, inflate
from loopwatch_processor.receive.memory import SMALL_REQUEST, MemoryReservation
from loopwatch_processor.receive.refusals import MAX_REQUEST_BYTES, Abandoned, TooLarge

OPTIONS: Final = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Older releases of gRPC inflate a whole bomb before they look at its size, so that is done here.
    ("grpc.per_message_decompression", 0),
)
# How many messages are read at once, by what their connection sent last.
LARGE_OR_NEW_AT_ONCE: Final = 2
QUICK_AT_ONCE: Final = 3
SLOW_AT_ONCE: Final = 8
LARGE_BYTES: Final = 8 << 20
SLOW_SECONDS: Final = 0.2
_CONNECTIONS_REMEMBERED: Final = 10_000
_LOOK_EVERY: Final = 0.5
_ALMOST_DUE: Final = 0.1  # a sender's own clock starts earlier than ours


class ExportReader:
    """gRPC tells a message's size only when all of it is in memory, so only a few can be read at once.

    Each connection waits among those like it, or a few slow links would hold up every sender.
    """

    def __init__(self) -> None:
        self._large_or_new, self._quick, self._slow = map(_Places, (LARGE_OR_NEW_AT_ONCE, QUICK_AT_ONCE, SLOW_AT_ONCE))
        self._places_of: dict[str, _Places] = {}

    def read(self, messages: Iterator[bytes], context: grpc.ServicerContext, claim: MemoryReservation) -> bytes:
        peer = context.peer()
        places = self._places_of.get(peer, self._large_or_new)
        began = time.monotonic()  # before the wait, during which gRPC gathers the message
        places.take()
        try:
            message = places.first(messages, context)
            self._remember(peer, len(message), time.monotonic() - began)
            claim.grow(len(message))
            return inflate(message, encoding, claim.grow) if (encoding := encoding_of(message)) else message
        finally:
            places.give_back()

    def _remember(self, peer: str, size: int, seconds: float) -> None:
        if len(self._places_of) >= _CONNECTIONS_REMEMBERED:  # gRPC does not say when one has closed
            self._places_of.clear()
        if size > LARGE_BYTES:
            self._places_of.pop(peer, None)
        else:
            self._places_of[peer] = self._slow if seconds > SLOW_SECONDS else self._quick


class _Places:
    """A slow sender is cut off only when another needs its place."""

    def __init__(self, count: int) -> None:
        self._free = threading.Semaphore(count)
        self._reading_since: dict[grpc.ServicerContext, float] = {}

    def take(self) -> None:
        while not self._free.acquire(timeout=_LOOK_EVERY):
            self._cut_off_the_slow()

    def give_back(self) -> None:
        self._free.release()

    def first(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if not context.is_active():
            raise Abandoned
        self._reading_since[context] = time.monotonic()
        try:
            return next(messages)
        except (StopIteration, grpc.RpcError) as error:
            # gRPC has refused it for its size, and does not say so. A sender that hangs up halfway looks the same.
            left = context.time_remaining()
            is_late = context not in self._reading_since or (left is not None and left < _ALMOST_DUE)
            raise Abandoned if is_late else TooLarge from error
        finally:
            self._reading_since.pop(context, None)

    def _cut_off_the_slow(self) -> None:
        for context, since in self._reading_since.copy().items():
            if time.monotonic() - since > reader.PATIENCE and self._reading_since.pop(context, None) is not None:
                limits.hit("request_time")
                context.cancel()


class Inflating(grpc.ServerInterceptor):
    """Decompresses for the other services on the port. Their messages are small, and they parse them at once."""

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler is None or handler.request_deserializer is None:
            return handler
        return handler._replace(request_deserializer=partial(_parsed, handler.request_deserializer))


def _parsed(parse: Callable[[bytes], Any], message: bytes) -> Any:
    """gRPC logs what this raises, and answers INTERNAL."""
    if encoding := encoding_of(message):
        message = inflate(message, encoding, lambda _: None, SMALL_REQUEST)
    if len(message) > SMALL_REQUEST:
        raise TooLarge(f"is over {SMALL_REQUEST >> 20} MiB")
    return parse(message)
