"""`completion` and `acompletion`, as model calls. A `Router` calls them once for each attempt."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from loopwatch._faults import guarded
from loopwatch._runtime import Patches
from loopwatch._runtime.patching.wrappers import Function
from loopwatch._runtime.steering import Args, Kwargs
from loopwatch.frameworks._clients.api import Body
from loopwatch.frameworks._clients.chat import CHAT
from loopwatch.frameworks._clients.patching import begin_request, patch_requests
from loopwatch.frameworks._clients.reader import Reader
from loopwatch.frameworks._common import is_a, loaded
from loopwatch.frameworks._steering import with_argument
from loopwatch_core.formats.exchange import ProviderReply
from loopwatch_core.formats.fields import text_field
from loopwatch_core.formats.providers import provider_named

_unread: "WeakKeyDictionary[Any, CompletionReader]" = WeakKeyDictionary()  # by stream
_CLOSE_CUT_CALLS = ("anthropic", "aws.bedrock")  # so that arguments which a limit has cut look whole
# Our answer is not the model's, so it is neither cached nor billed.
_UNRECORDED = {"cache": {"no-cache": True, "no-store": True}, "no-log": True}


def patch_functions(module: Any, patches: Patches) -> None:
    """They are functions, so each module that has imported one by name holds it too."""
    for name in ("completion", "acompletion"):
        function = getattr(module, name)
        holders = [each for each in list(sys.modules.values()) if _holds(each, name, function)]
        for holder in holders:
            patch_requests(holder, name, patches, functools.partial(_begin, function))


def _holds(module: object, name: str, function: Function) -> bool:
    """A lazy module would load itself if it were asked."""
    is_module = issubclass(type(module), ModuleType)
    return is_module and object.__getattribute__(module, "__dict__").get(name) is function


def patch_streams(module: Any, patches: Patches) -> None:
    patches.replace(module.CustomStreamWrapper, "__next__", _stepping)
    patches.replace(module.CustomStreamWrapper, "__anext__", _stepping)
    patches.after(module.CustomStreamWrapper, "close aclose", _see_closed)


def _begin(send: Function, /, *args: Any, **kwargs: Any) -> tuple[Reader, Body] | None:
    if kwargs.get("acompletion"):  # `acompletion` has `completion` make its coroutine
        return None
    body = dict(zip(("model", "messages"), args, strict=False)) | kwargs
    provider = text_field(body, "custom_llm_provider") or _provider_of(text_field(body, "model"))
    if (begun := begin_request(CompletionReader, CHAT, body, provider)) is not None:
        begun[0].send, begun[0].provider = send, provider_named(provider) or provider
    return begun


def _provider_of(model: str) -> str:
    """LiteLLM's own function for this may print, or log in to a provider."""
    prefix, has_prefix, _ = model.partition("/")
    return prefix if has_prefix else text_field(loaded("litellm").model_cost, model, "litellm_provider")


class CompletionReader(Reader):
    send: Function
    provider = ""
    is_reading: bool | None = None  # whether a chunk is being fetched; None before the first

    def see_result(self, result: Any) -> None:
        if is_a(result, "CustomStreamWrapper"):
            _unread[result] = self
            self.exchange.wait_for_reader()
        else:
            self.see_reply(result)

    def tell(self, reply: ProviderReply) -> None:
        reply.details.provider = self.provider
        reply.details.ends_in_call = bool(reply.calls) and self.provider in _CLOSE_CUT_CALLS
        super().tell(reply)

    def reading(self) -> AbstractContextManager[None]:
        """Some providers' requests are sent only when the first chunk is asked for, so the call is current for that."""
        is_first, self.is_reading = self.is_reading is None, True
        return self.exchange.call.active() if is_first else nullcontext()

    @guarded
    def see_chunk(self, chunk: Any) -> None:
        self.is_reading = False
        choices = [_fields_of(choice) | {"delta": _fields_of(choice.delta)} for choice in chunk.choices]
        self.see_event({"choices": choices, "model": chunk.model, "usage": _fields_of(chunk).get("usage")})

    @guarded
    def see_stop(self, stream: Any, error: BaseException) -> None:
        _unread.pop(stream, None)
        if not isinstance(error, (StopIteration, StopAsyncIteration)):
            self.exchange.end(error)
            return
        # The app gets the counts only if it has asked for them. A client below has seen them too.
        if not self.exchange.has_client_below and (usage := stream.final_usage()):
            self.see_event({"usage": usage})
        self.see_end()

    def answering(self, message: str, body: Body, args: Args, kwargs: Kwargs) -> Callable[[], Any]:
        return functools.partial(self.send, *args, **kwargs | _UNRECORDED | {"mock_response": message})

    def changed(self, changes: Body, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        if "messages" in changes:
            args, kwargs = with_argument(args, kwargs, 1, "messages", changes.pop("messages"))
        return args, kwargs | changes


def _fields_of(value: Any) -> Body:
    """Its classes keep most of their fields as extras."""
    return {**vars(value), **(value.__pydantic_extra__ or {})} if value is not None else {}


def _stepping(step: Function) -> Function:
    def plain(stream: Any) -> Any:
        if (reader := _unread.get(stream)) is None:
            return step(stream)
        try:
            with reader.reading():
                chunk = step(stream)
        except BaseException as error:
            reader.see_stop(stream, error)
            raise
        reader.see_chunk(chunk)
        return chunk

    async def awaiting(stream: Any) -> Any:
        if (reader := _unread.get(stream)) is None:
            return await step(stream)
        try:
            with reader.reading():
                chunk = await step(stream)
        except BaseException as error:
            reader.see_stop(stream, error)
            raise
        reader.see_chunk(chunk)
        return chunk

    return functools.wraps(step)(awaiting if inspect.iscoroutinefunction(step) else plain)


def _see_closed(_: None, stream: Any) -> None:
    """It also closes itself, before it gives its last chunk."""
    if (reader := _unread.get(stream)) is not None and not reader.is_reading:
        reader.see_stop(stream, GeneratorExit())
