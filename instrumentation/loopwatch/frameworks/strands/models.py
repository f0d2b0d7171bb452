"""Model calls, for every subclass of `Model`. Whatever the provider, Strands speaks Bedrock's Converse."""

from typing import Any

from loopwatch._runtime import CANNOT, ModelCall, ModelSteering, Patches, StateKey, begin_model
from loopwatch._runtime.raw_clients import ClientTranscript
from loopwatch.frameworks._clients.converse import CONVERSE
from loopwatch.frameworks._steering import appended, argument, with_argument
from loopwatch_core.formats.bedrock import ConverseStream
from loopwatch_core.formats.exchange import ProviderReply
from loopwatch_core.formats.fields import field, items, text_field

_STREAM = StateKey[ConverseStream]()
_REPLY = StateKey[ProviderReply]()
_OUTPUT_TOOLS = StateKey[list[str]]()


def patch_models(module: Any, patches: Patches) -> None:
    steer = ModelSteering(_answer, _pin)
    patches.trace(module.Model, "stream", _begin, _finish, each=_see_event, overrides=True, steer=steer)


def _begin(
    model: Any, /, messages: Any, tool_specs: Any = None, system_prompt: Any = None, *_: Any, **__: Any
) -> ModelCall | None:
    config = model.get_config()
    CONVERSE.read_messages(
        {"system": [{"text": system_prompt}], "messages": messages}, transcript := ClientTranscript()
    )
    call = begin_model(
        CONVERSE.read_request({"modelId": field(config, "model_id")}).model or type(model).__name__,
        transcript.prompt,
        client=model,
        tools=[spec["name"] for spec in items(tool_specs)],
        max_tokens=field(config, "max_tokens"),
    )
    if call is not None:
        call.state[_STREAM] = ConverseStream()
        typed = (spec for spec in items(tool_specs) if "StructuredOutputTool" in text_field(spec, "description")[:40])
        call.state[_OUTPUT_TOOLS] = [spec["name"] for spec in typed]
    return call


def _see_event(call: ModelCall, event: Any) -> None:
    if (stream := _STREAM.of(call)) is not None and (reply := stream.add(event)) is not None:
        call.state[_REPLY] = reply


def _finish(call: ModelCall, _: None) -> None:
    """A call of the tool that takes typed output is the answer."""
    if (reply := _REPLY.of(call) or call.state[_STREAM].so_far()) is None:
        return
    outputs = [each for each in reply.calls if each.name in call.state[_OUTPUT_TOOLS]]
    requests = [each for each in reply.calls if each not in outputs]
    call.replied(str(outputs[0].arguments) if outputs else reply.text, requests, details=reply.details)


def _answer(_call: ModelCall, text: str, /, *_: Any, tool_choice: Any = None, **__: Any) -> Any:
    if CONVERSE.forces_a_call({"toolConfig": {"toolChoice": tool_choice}}):
        return CANNOT
    return list(CONVERSE.events_of(CONVERSE.reply_of(text, "")))


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    """Some models read the instructions as blocks, and others as text."""
    if blocks := kwargs.get("system_prompt_content"):
        kwargs["system_prompt_content"] = [*blocks, {"text": text}]
    return with_argument(args, kwargs, 3, "system_prompt", appended(argument(args, kwargs, 3, "system_prompt"), text))
