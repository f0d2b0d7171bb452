"""`generate_content` and its stream, as model calls. They are read as they go over the wire."""

import json
from collections.abc import Callable
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import Patches
from loopwatch._runtime.steering import Args, Kwargs
from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._clients.patching import begin_request, patch_requests
from loopwatch.frameworks._clients.reader import Reader, decoded
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import Replay, argument, with_argument
from loopwatch_core.formats.exchange import ProviderReply, RequestOptions
from loopwatch_core.formats.fields import field, items
from loopwatch_core.formats.gemini import ContentStream, forces_a_call, read_messages, read_reply, read_request

_WHOLE, _STREAMED = "generateContent", "streamGenerateContent"


def patch_client(module: Any, patches: Patches) -> None:
    patch_requests(
        module.BaseApiClient, "request request_streamed async_request async_request_streamed", patches, _begin
    )


def _begin(
    client: Any, /, http_method: str, path: str, request_dict: Body, *_: Any, **__: Any
) -> tuple[Reader, Body] | None:
    model, _colon, method = path.partition("?")[0].rpartition("/")[2].rpartition(":")
    if method not in (_WHOLE, _STREAMED):
        return None
    return begin_request(
        ContentReader, GEMINI, request_dict | {"model": model}, "vertex" if client.vertexai else "gemini"
    )


class ContentReader(Reader):
    @staticmethod
    def tool_names(request: RequestOptions, body: Body) -> list[object]:
        """A cache may hold further tools."""
        return [] if body.get("cachedContent") else list(request.tools)

    def see_result(self, result: Any) -> Any:
        if not hasattr(result, "body"):
            return self.following(result, self._see_chunk)
        self.see_reply(decoded(result.body or "{}"))
        return None

    @guarded
    def _see_chunk(self, chunk: Any) -> None:
        self.see_event(decoded(chunk.body or "{}"))

    def tell(self, reply: ProviderReply) -> None:
        if reply.details.finish_reason == "CONTINUATION":  # the client asks for the rest by itself
            reply.details.finish_reason = "continued"
        super().tell(reply)

    def answering(self, message: str, body: Body, args: Args, kwargs: Kwargs) -> Callable[[], Any]:
        reply = json.dumps(_reply_of(message, body["model"]))
        response = loaded("google.genai.types").HttpResponse(headers={}, body=reply)
        return lambda: Replay([response]) if _STREAMED in argument(args, kwargs, 2, "path") else response

    def changed(self, changes: Body, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        return with_argument(args, kwargs, 3, "request_dict", argument(args, kwargs, 3, "request_dict") | changes)


def _reply_of(text: str, model: str) -> Body:
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP", "index": 0}
    usage = {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}


def _pin(body: Body, text: str) -> Body | None:
    """A request that uses a cache takes no instructions."""
    given = body.get("systemInstruction") or {}
    parts = [*items(field(given, "parts")), {"text": text}]
    return None if body.get("cachedContent") else {"systemInstruction": {**given, "parts": parts}}


GEMINI = Api(
    read_request,
    read_messages,
    read_reply,
    ContentStream,
    _reply_of,
    lambda reply: [reply],
    _pin,
    [("generationConfig", name) for name in ("responseSchema", "responseJsonSchema")],
    {"toolConfig": {"functionCallingConfig": {"mode": "NONE"}}},
    forces_a_call,
)
