"""`converse` and `converse_stream`, as model calls."""

import functools
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from loopwatch._runtime import Patches
from loopwatch._runtime.patching.wrappers import Function
from loopwatch._runtime.steering import Args, Kwargs
from loopwatch.frameworks._clients.api import Body
from loopwatch.frameworks._clients.converse import CONVERSE
from loopwatch.frameworks._clients.patching import begin_request, patch_requests
from loopwatch.frameworks._clients.reader import Reader
from loopwatch.frameworks._steering import Replay, argument, with_argument
from loopwatch_core.formats.bedrock import read_request
from loopwatch_core.formats.exchange import ProviderReply

_unread: "WeakKeyDictionary[Any, Reader]" = WeakKeyDictionary()  # by event stream


def patch_clients(module: Any, patches: Patches) -> None:
    """A service's client class is made at run time, and each of its methods ends here."""
    patch_requests(module.BaseClient, "_make_api_call", patches, _begin)


def patch_streams(module: Any, patches: Patches) -> None:
    patches.replace(module.EventStream, "__iter__", _followed)
    patches.after(module.EventStream, "close", _see_closed)


def _begin(client: Any, /, operation_name: str, api_params: Body) -> tuple[Reader, Body] | None:
    if operation_name not in ("Converse", "ConverseStream"):
        return None
    begun = begin_request(ConverseReader, CONVERSE, api_params, client)
    if begun is not None:
        begun[0].model = read_request(api_params).model
    return begun


class ConverseReader(Reader):
    model = ""

    def see_result(self, result: Any) -> None:
        if (stream := result.get("stream")) is None:
            self.see_reply(result)
        elif type(stream).__name__ == "EventStream":
            _unread[stream] = self
            self.exchange.wait_for_reader()
        else:  # another library has put its own in the place of that
            self.exchange.end()

    def tell(self, reply: ProviderReply) -> None:
        """A reply names its model only if a router chose it."""
        reply.details.model = reply.details.model or self.model
        super().tell(reply)

    def answering(self, message: str, body: Body, args: Args, kwargs: Kwargs) -> Callable[[], Any]:
        reply, head = CONVERSE.reply_of(message, ""), {"ResponseMetadata": {"HTTPStatusCode": 200, "HTTPHeaders": {}}}
        is_whole = argument(args, kwargs, 1, "operation_name") == "Converse"
        return lambda: head | (reply if is_whole else {"stream": Replay(CONVERSE.events_of(reply))})

    def changed(self, changes: Body, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        return with_argument(args, kwargs, 2, "api_params", argument(args, kwargs, 2, "api_params") | changes)


def _followed(iterate: Function) -> Function:
    @functools.wraps(iterate)
    def wrapper(stream: Any) -> Any:
        reader = _unread.get(stream) if _unread else None
        return iterate(stream) if reader is None else reader.follow(iterate(stream), reader.see_event)

    return wrapper


def _see_closed(_: None, stream: Any) -> None:
    if (reader := _unread.pop(stream, None)) is not None:
        reader.exchange.end(GeneratorExit())
