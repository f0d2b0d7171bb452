"""Pins text into a request, or answers it. The client itself parses our answer, so it comes in any form asked for."""

import json
import sys
from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import Raise
from loopwatch._runtime.breakers import enforcement
from loopwatch._runtime.raw_clients import Exchange, ReplyListener
from loopwatch._runtime.steering import Args, Instead, Kwargs, Proceed
from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._common import field
from loopwatch.frameworks._steering import argument, forces_a_tool, with_argument


def body_of(options: Any) -> Body:
    parts = (part for part in (options.json_data, options.extra_json) if isinstance(part, Mapping))
    return {name: value for part in parts for name, value in part.items()}


@guarded
def steer(exchange: ReplyListener, api: Api, args: Args, kwargs: Kwargs) -> Instead | Proceed | None:
    """Takes the arguments of a client's `request`. `Instead.run` gives an awaitable if that does."""
    if not isinstance(exchange, Exchange):  # a framework's adapter has steered it
        return None
    options = argument(args, kwargs, 2, "options")
    body, changes = body_of(options), {}
    message = enforcement.final_answer(exchange.call)
    is_forced = forces_a_tool(body.get("tool_choice"))
    if message and not is_forced and not any(field(body, *path) for path in api.cannot_answer):
        parse = partial(
            args[0]._process_response,
            cast_to=argument(args, kwargs, 1, "cast_to"),
            options=options,
            response=_response(args[0], options, api, body, message),
            stream=kwargs.get("stream", False),
            stream_cls=kwargs.get("stream_cls"),
        )
        ended = exchange.answered(message)
        return Instead(parse if ended is None else Raise(ended).now)
    if message and body.get("tools") and not is_forced:  # so that the model answers by itself
        changes["tool_choice"] = api.no_tools
    if exchange.call.step.prompt is not None:
        changes |= enforcement.pin_failures(exchange.call, partial(api.pin, body)) or {}
    if not changes:
        return None
    changed = options.model_copy(update={"extra_json": {**(options.extra_json or {}), **changes}})
    return Proceed(*with_argument(args, kwargs, 2, "options", changed))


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
