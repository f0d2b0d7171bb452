"""The OpenAI Agents SDK's model calls. Every provider's model class takes and gives items of the Responses API."""

from typing import Any

from loopwatch._runtime import ModelCall, Patches, StateKey, begin_model
from loopwatch._runtime.raw_clients import ClientTranscript
from loopwatch.frameworks._common import field
from loopwatch.frameworks.openai_agents.steering import MODELS, STREAMS
from loopwatch_core.formats.fields import finish_in
from loopwatch_core.formats.openai_responses import read_messages, read_output

_ITEMS = StateKey[list[Any]]()  # a stream's finished items


def patch_models(model: Any, patches: Patches) -> None:
    patches.trace(model, "get_response", _begin_model, _finish_model, overrides=True, steer=MODELS)
    patches.trace_streams(model, "stream_response", _begin_model, None, _see_event, STREAMS)


def _begin_model(
    model: Any, /, system_instructions: str | None = None, input: Any = (), *_: Any, **__: Any
) -> ModelCall | None:
    transcript = ClientTranscript()
    read_messages({"instructions": system_instructions, "input": input}, transcript)
    name = getattr(model, "model", None)
    call = begin_model(name if isinstance(name, str) else type(model).__name__, transcript.prompt, client=model)
    if call is not None:
        call.state[_ITEMS] = []
    return call


def _finish_model(call: ModelCall, response: Any) -> None:
    reply = read_output(response.output or call.state[_ITEMS], response.usage)  # a stream's last event may be empty
    reply.details.finish_reason = finish_in(response)
    call.replied(reply.text, reply.calls, details=reply.details)


def _see_event(call: ModelCall, event: Any) -> None:
    if call.ended:
        return
    kind = field(event, "type")
    if kind == "response.output_item.done":
        call.state[_ITEMS].append(event.item)
    elif kind == "response.completed":
        _finish_model(call, event.response)
        call.end()
    elif kind in ("response.failed", "response.incomplete", "response.error", "error"):
        if kind == "response.incomplete":
            _finish_model(call, event.response)
        call.raised(RuntimeError(kind))  # the SDK now closes the stream, which would look like a pause
        call.end()
