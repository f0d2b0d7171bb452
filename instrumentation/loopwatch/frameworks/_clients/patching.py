"""Runs the function by which a client sends its requests as a model call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from loopwatch._faults import guarded
from loopwatch._runtime import Patches, Raise
from loopwatch._runtime import session as sessions
from loopwatch._runtime.breakers import enforcement
from loopwatch._runtime.patching.wrappers import Function
from loopwatch._runtime.raw_clients import ClientTranscript, Exchange, begin_exchange, exchange_under_framework
from loopwatch._runtime.steering import Args, Instead, Kwargs, Proceed
from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._clients.reader import Reader
from loopwatch_core.formats.fields import field

R = TypeVar("R", bound=Reader)
Begin = Callable[..., tuple[Reader, Body] | None]


def patch_requests(owner: Any, names: str, patches: Patches, begin: Begin) -> None:
    """`begin` gets the function's own arguments, and calls `begin_request` if they are a request to a model."""
    for name in names.split():
        patches.replace(owner, name, functools.partial(as_request, begin))


def begin_request(reader: type[R], api: Api, body: Body, client: object) -> tuple[R, Body] | None:
    """`client` is an object whose class names the provider, or that name."""
    request = api.read_request(body)
    if (exchange := exchange_under_framework(request, client)) is None:
        api.read_messages(body, transcript := ClientTranscript())
        if (exchange := begin_exchange(request, transcript, client)) is None:
            return None
        exchange.tool_names = reader.tool_names(request, body)
    return reader(exchange, api), body


def as_request(begin: Begin, send: Function) -> Function:
    begin = guarded(begin)

    def plain(*args: Any, **kwargs: Any) -> Any:
        if sessions.active() is None or (begun := begin(*args, **kwargs)) is None:
            return send(*args, **kwargs)
        reader, way = begun[0], _way_of(*begun, args, kwargs)
        if isinstance(way, Instead):
            return way.run()
        try:
            with reader.exchange.call.active():
                result = send(*way.args, **way.kwargs)
        except BaseException as error:
            reader.exchange.end(error)
            raise
        return result if (followed := _see_result(reader, result)) is None else followed

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        if sessions.active() is None or (begun := begin(*args, **kwargs)) is None:
            return await send(*args, **kwargs)
        reader, way = begun[0], _way_of(*begun, args, kwargs)
        if isinstance(way, Instead):
            return await answer if inspect.isawaitable(answer := way.run()) else answer
        try:
            with reader.exchange.call.active():
                result = await send(*way.args, **way.kwargs)
        except BaseException as error:
            reader.exchange.end(error)
            raise
        return result if (followed := _see_result(reader, result)) is None else followed

    is_async = inspect.iscoroutinefunction(send) or inspect.iscoroutinefunction(inspect.unwrap(send))
    return functools.wraps(send)(awaiting if is_async else plain)


@guarded
def _see_result(reader: Reader, result: object) -> object:
    return reader.see_result(result)


def _way_of(reader: Reader, body: Body, args: Args, kwargs: Kwargs) -> Instead | Proceed:
    exchange, way = reader.exchange, None
    if exchange.call.run.session.steers and isinstance(exchange, Exchange):  # else a framework's adapter steers it
        way = _steer(reader, exchange, body, args, kwargs)
    way = way or Proceed(args, kwargs)
    return way if isinstance(way, Instead) else Proceed(*reader.watch(*way))


@guarded
def _steer(reader: Reader, exchange: Exchange, body: Body, args: Args, kwargs: Kwargs) -> Instead | Proceed | None:
    """Answers the request, or pins text into it."""
    api, changes = reader.api, {}
    message = enforcement.final_answer(exchange.call)
    if message and not api.forces_a_call(body):
        if not any(field(body, *path) for path in api.cannot_answer):
            answer = reader.answering(message, body, args, kwargs)
            ended = exchange.answered(message)
            return Instead(answer if ended is None else Raise(ended).now)
        if body.get("tools"):  # so that the model answers by itself
            changes = dict(api.no_tools)
    if exchange.call.step.prompt is not None:
        changes |= enforcement.pin_failures(exchange.call, functools.partial(api.pin, body)) or {}
    return Proceed(*reader.changed(changes, args, kwargs)) if changes else None
