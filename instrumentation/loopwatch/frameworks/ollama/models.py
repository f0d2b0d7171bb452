"""`chat` and `generate`, as model calls."""

from collections.abc import Callable
from typing import Any

from loopwatch._runtime import Patches
from loopwatch._runtime.steering import Args, Kwargs
from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._clients.chat import pin_to_messages
from loopwatch.frameworks._clients.patching import begin_request, patch_requests
from loopwatch.frameworks._clients.reader import Reader
from loopwatch.frameworks._steering import Replay
from loopwatch_core.formats.ollama import ChunkStream, read_messages, read_reply, read_request


def patch_clients(module: Any, patches: Patches) -> None:
    for client in (module.Client, module.AsyncClient):
        patch_requests(client, "_request", patches, _begin)


def _begin(client: Any, /, *args: Any, json: Any = None, **_: Any) -> tuple[Reader, Body] | None:
    """A request with no message only loads or unloads the model."""
    if args[2:3] not in (("/api/chat",), ("/api/generate",)) or not (json.get("messages") or json.get("prompt")):
        return None
    return begin_request(OllamaReader, OLLAMA, json, client)


class OllamaReader(Reader):
    """The client's classes drop the count of cached tokens, so a reply is read on its way into them."""

    _streams = False

    def watch(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        client, response_class, *others = args
        self._streams, see = bool(kwargs.get("stream")), self.see_event

        def parse(**part: Any) -> Any:
            response = response_class(**part)
            if type(message := part.get("message")) is dict and "tool_calls" in message:
                part["message"] = vars(response.message)  # without ids, as the app will send the calls back
            see(part)
            return response

        return (client, parse, *others), kwargs

    def see_result(self, result: Any) -> Any:
        return self.following(result, None) if self._streams else self.see_end()

    def answering(self, message: str, body: Body, args: Args, kwargs: Kwargs) -> Callable[[], Any]:
        response = args[1](**_reply_of(message, body["model"]))
        return lambda: Replay([response]) if kwargs.get("stream") else response

    def changed(self, changes: Body, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        return args, kwargs | {"json": kwargs["json"] | changes}


def _reply_of(text: str, model: str) -> Body:
    said = {"message": {"role": "assistant", "content": text}, "response": text}
    return said | {"model": model, "done": True, "done_reason": "stop", "prompt_eval_count": 0, "eval_count": 0}


def _pin(body: Body, text: str) -> Body | None:
    """A system message would take the place of the model's own, so without one the text goes last, as the user's."""
    messages = body.get("messages")
    if not messages:
        return None
    has_one = messages[0].get("role") == "system"
    return pin_to_messages(body, text) if has_one else {"messages": [*messages, {"role": "user", "content": text}]}


OLLAMA = Api(
    read_request,
    read_messages,
    read_reply,
    ChunkStream,
    _reply_of,
    lambda reply: [reply],
    _pin,
    [("format",)],
    {"tools": []},
)
