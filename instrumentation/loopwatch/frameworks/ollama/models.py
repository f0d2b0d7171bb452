"""`chat` and `generate`, as model calls."""

from collections.abc import Callable
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import Patches
from loopwatch._runtime.steering import Args, Kwargs
from loopwatch.frameworks._clients.api import Api, Body
from loopwatch.frameworks._clients.chat import pin_to_messages
from loopwatch.frameworks._clients.patching import begin_request, patch_requests
from loopwatch.frameworks._clients.reader import Reader
from loopwatch.frameworks._steering import Replay
from loopwatch_core.formats.fields import field
from loopwatch_core.formats.ollama import CACHED_TOKENS, ChunkStream, read_messages, read_reply, read_request


def patch_clients(module: Any, patches: Patches) -> None:
    for client in (module.Client, module.AsyncClient):
        patch_requests(client, "_request", patches, _begin)


def _begin(client: Any, /, *args: Any, json: Any = None, **_: Any) -> tuple[Reader, Body] | None:
    """A request with no message only loads or unloads the model."""
    if args[2:3] not in (("/api/chat",), ("/api/generate",)) or not (json.get("messages") or json.get("prompt")):
        return None
    return begin_request(OllamaReader, OLLAMA, json, client)


class OllamaReader(Reader):
    """A reply is read as the app gets it, and so without its calls' ids, which the client drops.

    It also drops the count of cached tokens, which is therefore taken from the server's own words.
    """

    assembly: ChunkStream
    _cached: object = None

    def watch(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        client, response_class, *others = args

        def parse(**sent: Any) -> Any:
            self._cached = sent.get(CACHED_TOKENS)
            return response_class(**sent)

        return (args if kwargs.get("stream") else (client, parse, *others)), kwargs

    def see_result(self, result: Any) -> Any:
        if hasattr(result, "done"):
            return self.see_reply(vars(result) | {CACHED_TOKENS: self._cached})
        texts = self.assembly.texts

        def see(chunk: Any) -> None:
            """The client takes only 5 µs for a chunk, so most that hold plain text go no further."""
            fields = chunk.__dict__  # pydantic's attributes are slow to read
            message = fields["message"].__dict__ if "message" in fields else None
            if message and not fields["done"] and not message["tool_calls"] and len(texts) & 63:
                texts.append(message["content"])
            else:
                self._see_chunk(chunk, result)

        return self.following(result, see)

    @guarded
    def _see_chunk(self, chunk: Any, stream: Any) -> None:
        """To pass every chunk through `parse` would cost a fifth more CPU, so the last is read where it waits."""
        cached = None
        if chunk.done:
            cached = field(field(stream, "gi_frame") or field(stream, "ag_frame"), "f_locals", "part", CACHED_TOKENS)
        message = vars(chunk.message) if hasattr(chunk, "message") else None
        self.see_event(vars(chunk) | {"message": message, CACHED_TOKENS: cached})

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
