"""Follows a reply, however the app takes it: parsed, raw, or as a stream. It never reads ahead of the app."""

from collections.abc import AsyncIterator, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from loopwatch._faults import guarded, log
from loopwatch._runtime.raw_clients import ReplyListener
from loopwatch.frameworks._clients.api import Api
from loopwatch_core.formats.fields import error_of

_decode = msgspec.json.Decoder().decode
_unread: "WeakKeyDictionary[Any, Reader]" = WeakKeyDictionary()  # by HTTP response


class Reader:
    def __init__(self, exchange: ReplyListener, api: Api) -> None:
        self.exchange, self.api = exchange, api
        self._assembly = api.assembly()

    @guarded
    def see_result(self, result: Any) -> None:
        is_stream = hasattr(result, "_decoder")
        response = result.response if is_stream else getattr(result, "http_response", None)
        if response is None:
            self.see_reply(result)
        elif response.is_closed and not is_stream and "event-stream" not in response.headers.get("content-type", ""):
            self.see_reply(_decoded(response.content))
        else:
            _unread[response] = self
            self.exchange.wait_for_reader()
            if is_stream:
                self.tap(result)

    def see_reply(self, reply: object) -> None:
        if reply is not None and (read := self.api.read_reply(reply)) is not None:
            self.exchange.replied(read)
        self.exchange.end()

    def tap(self, stream: Any) -> None:
        """Each stream has a decoder of its own, which every way of iterating goes through."""
        decoder = stream._decoder
        read, read_async = decoder.iter_bytes, decoder.aiter_bytes
        decoder.iter_bytes = lambda *args, **kwargs: self._follow(read(*args, **kwargs))
        decoder.aiter_bytes = lambda *args, **kwargs: self._follow_async(read_async(*args, **kwargs))

    # The shared wrappers would make the step current for each event, which costs more than reading it.

    def _follow(self, events: Iterator[Any]) -> Iterator[Any]:
        try:
            for event in events:
                self._see_event(event)
                yield event
        except BaseException as error:
            self.exchange.end(error)
            raise
        self._see_end()

    async def _follow_async(self, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            async for event in events:
                self._see_event(event)
                yield event
        except BaseException as error:
            self.exchange.end(error)
            raise
        self._see_end()

    @guarded
    def _see_event(self, sent: Any) -> None:
        exchange, data = self.exchange, sent.data
        if exchange.call.ended or not data:
            return
        exchange.touch()
        if data.startswith("[DONE]"):
            self._see_end()
        elif type(event := _decoded(data)) is dict:
            sent.json = lambda: event  # or the client would parse it again
            self._see_data(event)

    def _see_data(self, event: dict[str, Any]) -> None:
        exchange = self.exchange
        if (error := event.get("error")) or event.get("type") == "error":
            exchange.end(error_of(error or event))
        elif (reply := self._assembly.add(event)) is not None:
            exchange.replied(reply)
            if self._assembly.is_over:
                exchange.end()

    @guarded
    def _see_end(self) -> None:
        if not self.exchange.call.ended and (reply := self._assembly.so_far()) is not None:
            self.exchange.replied(reply)
        self.exchange.end()


def see_new_stream(_: None, stream: Any, *__: Any, **___: Any) -> None:
    """The app has parsed a raw response."""
    if reader := _reader_of(stream.response):
        reader.tap(stream)


def see_closed_stream(_: None, stream: Any) -> None:
    if reader := _reader_of(stream.response):
        reader.exchange.end(GeneratorExit())


def see_body(body: bytes, raw: Any) -> None:
    if reader := _reader_of(raw.http_response):
        reader.see_reply(_decoded(body))


def see_closed_response(_: None, raw: Any) -> None:
    """The app may have read the bytes itself, so nothing says that it broke off."""
    if reader := _reader_of(raw.http_response):
        reader.exchange.end()


def _reader_of(response: object) -> Reader | None:
    return _unread.get(response) if _unread else None


def _decoded(text: str | bytes) -> Any:
    try:
        return _decode(text)
    except ValueError:
        log.debug("loopwatch: a model's reply is not JSON")
        return None
