"""Follows a reply, however the app takes it: parsed, raw, or as a stream. It never reads ahead of the app."""

import json
from typing import Any
from weakref import WeakKeyDictionary

from loopwatch._faults import guarded, log
from loopwatch._runtime.patching.wrappers import Hooks, wrap
from loopwatch._runtime.raw_clients import Exchange
from loopwatch.frameworks._clients.api import Api, error_of
from loopwatch.frameworks._common import field
from loopwatch_core.outcome.exceptions import Raised

_unread: "WeakKeyDictionary[Any, Reader]" = WeakKeyDictionary()  # by HTTP response


class Reader:
    def __init__(self, exchange: Exchange, api: Api) -> None:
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
        read = self.api.read_reply(reply) if reply is not None else None
        if read is not None and not isinstance(read, Raised):
            self.exchange.replied(read)
        self.exchange.end(read if isinstance(read, Raised) else None)

    def tap(self, stream: Any) -> None:
        """Each stream has a decoder of its own, which every way of iterating goes through."""
        decoder, exchange = stream._decoder, self.exchange
        hooks = Hooks(
            lambda *_, **__: exchange.call,
            finish=lambda *_: exchange.end(),
            each=lambda _, event: self._see_event(event.data),
            error=lambda _, error: exchange.end(error),
        )
        decoder.iter_bytes, decoder.aiter_bytes = wrap(decoder.iter_bytes, hooks), wrap(decoder.aiter_bytes, hooks)

    def _see_event(self, data: str) -> None:
        exchange, assembly = self.exchange, self._assembly
        if exchange.call.ended or not data:
            return
        exchange.touch()
        if data.startswith("[DONE]"):
            exchange.end()
            return
        event = _decoded(data)
        if (error := field(event, "error")) or field(event, "type") == "error":
            exchange.end(error_of(error or event))
            return
        if (answer := assembly.add(event)) is not None:
            exchange.replied(answer)
        if assembly.is_over:
            exchange.end(assembly.error)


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
        return json.loads(text)
    except ValueError:
        log.debug("loopwatch: a model's reply is not JSON")
        return None
