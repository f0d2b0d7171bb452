"""Every method of a client ends in `request`: `create`, `parse`, `stream` and their raw forms, old objects included."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import Patches
from loopwatch._runtime import session as sessions
from loopwatch._runtime.patching.wrappers import Function
from loopwatch._runtime.raw_clients import ClientTranscript, begin_exchange, exchange_under_framework
from loopwatch._runtime.steering import Instead
from loopwatch.frameworks._clients import replies
from loopwatch.frameworks._clients.api import Api
from loopwatch.frameworks._clients.replies import Reader
from loopwatch.frameworks._clients.steering import body_of, steer
from loopwatch_core.formats.fields import field, items

Begin = Callable[..., Reader | None]


def patch_requests(module: Any, patches: Patches, apis: Mapping[str, Api]) -> None:
    """`apis` is by path."""
    begin = functools.partial(_begin, apis)
    patches.replace(module.SyncAPIClient, "request", functools.partial(_request, begin))
    patches.replace(module.AsyncAPIClient, "request", functools.partial(_async_request, begin))


def patch_streams(module: Any, patches: Patches) -> None:
    for stream in (module.Stream, module.AsyncStream):
        patches.after(stream, "__init__", replies.see_new_stream)
        patches.after(stream, "close", replies.see_closed_stream)


def patch_responses(module: Any, patches: Patches) -> None:
    for response in (module.APIResponse, module.AsyncAPIResponse):
        patches.after(response, "read", replies.see_body)
        patches.after(response, "close", replies.see_closed_response)


@guarded
def _begin(apis: Mapping[str, Api], client: Any, /, cast_to: Any, options: Any, **_: Any) -> Reader | None:
    api = apis.get(options.url.partition("?")[0])
    if api is None or options.method.lower() != "post" or sessions.active() is None:
        return None
    body = body_of(options)
    request = api.read_request(body)
    if (exchange := exchange_under_framework(request, client)) is None:
        api.read_messages(body, transcript := ClientTranscript())
        if (exchange := begin_exchange(request, transcript, client)) is not None:
            exchange.tool_names = _tool_names(body.get("tools"))
    return Reader(exchange, api) if exchange is not None else None


def _tool_names(tools: object) -> list[object]:
    """None are known if one has no name of its own or holds others, as the provider's tools and namespaces do."""
    names = [None if field(tool, "tools") else field(field(tool, "function") or tool, "name") for tool in items(tools)]
    return names if all(names) else []


def _request(begin: Begin, request: Function) -> Function:
    @functools.wraps(request)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        reader = begin(*args, **kwargs)
        if reader is None:
            return request(*args, **kwargs)
        if reader.exchange.call.run.session.steers and (way := steer(reader.exchange, reader.api, args, kwargs)):
            if isinstance(way, Instead):
                return way.run()
            args, kwargs = way
        try:
            with reader.exchange.call.active():
                result = request(*args, **kwargs)
        except BaseException as error:
            reader.exchange.end(error)
            raise
        reader.see_result(result)
        return result

    return wrapper


def _async_request(begin: Begin, request: Function) -> Function:
    @functools.wraps(request)
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        reader = begin(*args, **kwargs)
        if reader is None:
            return await request(*args, **kwargs)
        if reader.exchange.call.run.session.steers and (way := steer(reader.exchange, reader.api, args, kwargs)):
            if isinstance(way, Instead):
                return await way.run()
            args, kwargs = way
        try:
            with reader.exchange.call.active():
                result = await request(*args, **kwargs)
        except BaseException as error:
            reader.exchange.end(error)
            raise
        reader.see_result(result)
        return result

    return wrapper
