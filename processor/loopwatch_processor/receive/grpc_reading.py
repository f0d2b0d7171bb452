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
from loopwatch_processor.receive.memory import SMALL_REQUEST, Claim
from loopwatch_processor.receive.refusals import MAX_REQUEST_BYTES, Abandoned, TooLarge

OPTIONS: Final = (
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Older releases of gRPC inflate a whole bomb before they look at its size, so that is done here.
    ("grpc.per_message_decompression", 0),
)
READ_AT_ONCE: Final = 3  # gRPC tells a message's size only when all of it is in memory
_LOOK_EVERY: Final = 0.5
_ALMOST_DUE: Final = 0.1  # a sender's own clock starts earlier than ours


class ExportReader:
    """A slow sender is cut off only when another needs its place."""

    def __init__(self) -> None:
        self._places = threading.Semaphore(READ_AT_ONCE)
        self._reading_since: dict[grpc.ServicerContext, float] = {}

    def read(self, messages: Iterator[bytes], context: grpc.ServicerContext, claim: Claim) -> bytes:
        while not self._places.acquire(timeout=_LOOK_EVERY):
            self._cut_off_the_slow()
        try:
            message = self._first(messages, context)
            claim.grow(len(message))
        finally:
            self._places.release()
        return inflate(message, encoding, claim.grow) if (encoding := encoding_of(message)) else message

    def _first(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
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
