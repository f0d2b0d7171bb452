"""The OpenAI and Anthropic clients, which one generator has made alike.

Every method ends in `request`: `create`, `parse`, `stream` and their raw forms, old objects included. The reply is
followed however the app takes it: parsed, raw, or as a stream.
"""

import json
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from loopwatch._faults import guarded, report
from loopwatch._runtime import Patches
from loopwatch._runtime.steering import Args, Kwargs
from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._clients.patching import begin_request, patch_requests
from loopwatch.frameworks._clients.reader import Reader, decoded
from loopwatch.frameworks._steering import argument, with_argument
from loopwatch_core.formats.exchange import RequestOptions
from loopwatch_core.formats.fields import error_of, field, items

_unread: "WeakKeyDictionary[Any, StainlessReader]" = WeakKeyDictionary()  # by HTTP response
_MAX_ERROR_BODY = 65536


def patch_clients(module: Any, patches: Patches, apis: Mapping[str, Api]) -> None:
    """`apis` is by path."""
    for client in (module.SyncAPIClient, module.AsyncAPIClient):
        patch_requests(client, "request", patches, partial(_begin, apis))


def patch_streams(module: Any, patches: Patches) -> None:
    for stream in (module.Stream, module.AsyncStream):
        patches.after(stream, "__init__", _see_new_stream)
        patches.after(stream, "close", _see_closed_stream)


def patch_responses(module: Any, patches: Patches) -> None:
    for response in (module.APIResponse, module.AsyncAPIResponse):
        patches.after(response, "read", _see_body)
        patches.after(response, "close", _see_closed_response)


def _begin(apis: Mapping[str, Api], client: Any, /, cast_to: Any, options: Any, **_: Any) -> tuple[Reader, Body] | None:
    api = apis.get(options.url.partition("?")[0])
    if api is None or options.method.lower() != "post":
        return None
    parts = (part for part in (options.json_data, options.extra_json) if isinstance(part, Mapping))
    return begin_request(StainlessReader, api, {name: value for part in parts for name, value in part.items()}, client)


class StainlessReader(Reader):
    @staticmethod
    def tool_names(request: RequestOptions, body: Body) -> list[object]:
        """None are known if one has no name of its own or holds others, as the provider's tools and namespaces do."""
        tools = items(body.get("tools"))
        names = [None if field(tool, "tools") else field(field(tool, "function") or tool, "name") for tool in tools]
        return names if all(names) else []

    def see_result(self, result: Any) -> None:
        is_stream = hasattr(result, "_decoder")
        response = result.response if is_stream else getattr(result, "http_response", None)
        if response is None:
            self.see_reply(result)
        elif response.is_closed and not is_stream and "event-stream" not in response.headers.get("content-type", ""):
            self.see_reply(decoded(response.content))
        else:
            _unread[response] = self
            self.exchange.wait_for_reader()
            if is_stream:
                self.tap(result)

    def tap(self, stream: Any) -> None:
        """Each stream has a decoder of its own, which every way of iterating goes through."""
        decoder = stream._decoder
        read, read_async = decoder.iter_bytes, decoder.aiter_bytes
        if "json" in stream.response.headers.get("content-type", ""):
            read, read_async = partial(self._read_body, read), partial(self._read_body_async, read_async)
        decoder.iter_bytes = lambda *args, **kwargs: self.follow(read(*args, **kwargs), self._see_sent)
        decoder.aiter_bytes = lambda *args, **kwargs: self.follow_async(read_async(*args, **kwargs), self._see_sent)

    # Some gateways answer a streamed request with status 200 and a plain error. The client finds no event in that.

    def _read_body(self, read: Callable[..., Iterator[Any]], chunks: Iterator[bytes]) -> Iterator[Any]:
        body = bytearray()
        yield from read(_kept(chunk, body) for chunk in chunks)
        self._see_plain_body(body)

    async def _read_body_async(
        self, read: Callable[..., AsyncIterator[Any]], chunks: AsyncIterator[bytes]
    ) -> AsyncIterator[Any]:
        body = bytearray()
        async for event in read(_kept(chunk, body) async for chunk in chunks):
            yield event
        self._see_plain_body(body)

    @guarded
    def _see_plain_body(self, body: bytearray) -> None:
        if field(reply := decoded(bytes(body)), "error"):
            self.see_reply(reply)

    def _see_sent(self, sent: Any) -> None:
        """It guards itself, like `see_event`."""
        try:
            if self.exchange.call.ended or not (data := sent.data):
                return
            if data.startswith("[DONE]"):
                self.see_end()
            elif type(event := decoded(data)) is dict:
                sent.json = lambda: event  # or the client would parse it again
                if (error := event.get("error")) or event.get("type") == "error":
                    self.exchange.end(error_of(error or event))
                else:
                    self.see_event(event)
        except Exception as fault:
            report("reading a stream", fault)

    def answering(self, message: str, body: Body, args: Args, kwargs: Kwargs) -> Callable[[], Any]:
        """The client itself parses our answer, so it comes in any form asked for."""
        options = argument(args, kwargs, 2, "options")
        return partial(
            args[0]._process_response,
            cast_to=argument(args, kwargs, 1, "cast_to"),
            options=options,
            response=_response(args[0], options, self.api, body, message),
            stream=kwargs.get("stream", False),
            stream_cls=kwargs.get("stream_cls"),
        )

    def changed(self, changes: Body, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        options = argument(args, kwargs, 2, "options")
        changed = options.model_copy(update={"extra_json": {**(options.extra_json or {}), **changes}})
        return with_argument(args, kwargs, 2, "options", changed)


def _kept(chunk: bytes, body: bytearray) -> bytes:
    body += chunk[: _MAX_ERROR_BODY - len(body)]
    return chunk


def _see_new_stream(_: None, stream: Any, *__: Any, **___: Any) -> None:
    """The app has parsed a raw response."""
    if reader := _reader_of(stream.response):
        reader.tap(stream)


def _see_closed_stream(_: None, stream: Any) -> None:
    if reader := _reader_of(stream.response):
        reader.exchange.end(GeneratorExit())


def _see_body(body: bytes, raw: Any) -> None:
    if reader := _reader_of(raw.http_response):
        reader.see_reply(decoded(body))


def _see_closed_response(_: None, raw: Any) -> None:
    """The app may have read the bytes itself, so nothing says that it broke off."""
    if reader := _reader_of(raw.http_response):
        reader.exchange.end()


def _reader_of(response: object) -> StainlessReader | None:
    return _unread.get(response) if _unread else None


def _response(client: Any, options: Any, api: Api, body: Body, message: str) -> Any:
    reply = api.reply_of(message, str(body.get("model", "")))
    if body.get("stream"):
        kind, content = "text/event-stream", "".join(map(_as_event, api.events_of(reply)))
    else:
        kind, content = "application/json", json.dumps(reply)
    # The client reads from the request's headers whether the app wants a raw response.
    headers = {name: value for name, value in (options.headers or {}).items() if isinstance(value, str)}
    request = client._client.build_request("POST", client._prepare_url(options.url), headers=headers)
    http = sys.modules[type(request).__module__.partition(".")[0]]  # httpx or httpx2
    response = http.Response(200, headers={"content-type": kind}, content=content.encode(), request=request)
    response.elapsed = timedelta()
    return response


def _as_event(data: Body) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"
