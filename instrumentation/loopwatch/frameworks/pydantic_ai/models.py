"""Model requests, with the messages as they are after every history processor."""

from typing import Any

from loopwatch._runtime import ModelCall, Patches, PromptRecorder, StateKey, begin_model
from loopwatch._runtime.patching.wrappers import Hooks
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.pydantic_ai.scopes import scoped
from loopwatch.frameworks.pydantic_ai.steering import MODELS, STREAMS
from loopwatch_core.formats.fields import field, finish_in
from loopwatch_core.model.replies import ReplyDetails

_PASSING_ON = ("WrapperModel", "FallbackModel")  # each request that they make is a step
_ERRORS = ("failed", "retried", "denied")
_OUTPUT_TOOLS = StateKey[set[str]]()


def patch_models(module: Any, patches: Patches) -> None:
    patches.trace(module.Model, "request", _begin, _reply, overrides=True, steer=MODELS)
    stream_hooks = Hooks(_begin, _finish_stream, steer=STREAMS)
    patches.replace_overrides(module.Model, "request_stream", scoped(stream_hooks, covers_body=False))


def _begin(
    model: Any,
    /,
    messages: Any = (),
    model_settings: Any = None,
    model_request_parameters: Any = None,
    *_: Any,
    **__: Any,
) -> ModelCall | None:
    if is_a(model, *_PASSING_ON):
        return None
    call = begin_model(
        model.model_name, _prompt_of(messages), client=model, max_tokens=field(model_settings, "max_tokens")
    )
    if call is not None:
        call.state[_OUTPUT_TOOLS] = {tool.name for tool in getattr(model_request_parameters, "output_tools", ())}
    return call


def _prompt_of(messages: Any) -> PromptRecorder:
    prompt = PromptRecorder()
    if messages and (instructions := getattr(messages[-1], "instructions", None)):
        prompt.prose(instructions, from_user=False)
    for message in messages:
        if message.kind == "response":
            prompt.assistant(_text_of(message))
        else:
            for part in message.parts:
                _add_part(prompt, part)
    return prompt


def _add_part(prompt: PromptRecorder, part: Any) -> None:
    kind = part.part_kind
    if kind == "tool-return":
        prompt.result(part.tool_call_id, part.tool_name, part.content, part.outcome in _ERRORS)
    elif kind == "retry-prompt" and part.tool_name:
        prompt.result(part.tool_call_id, part.tool_name, part.model_response(), is_error=True)
    elif kind in ("system-prompt", "user-prompt", "retry-prompt", "retry-feedback"):
        pieces = part.content if isinstance(part.content, (list, tuple)) else [part.content]
        prompt.prose("".join(piece for piece in pieces if isinstance(piece, str)), from_user=kind == "user-prompt")


def _text_of(response: Any) -> str:
    return "".join(part.content for part in response.parts if part.part_kind == "text")


def _reply(call: ModelCall, response: Any) -> None:
    """A call of an output tool is the answer."""
    asked = [part for part in response.parts if part.part_kind == "tool-call"]
    output_tools = _OUTPUT_TOOLS.of(call) or ()
    outputs = "".join(part.args_as_json_str() for part in asked if part.tool_name in output_tools)
    requests = [(part.tool_call_id, part.tool_name, part.args) for part in asked if part.tool_name not in output_tools]
    usage = response.usage
    details = ReplyDetails(
        "pause_turn" if response.state == "suspended" else finish_in(response.provider_details) or finish_in(response),
        model=response.model_name or "",
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        tools=() if outputs else None,
    )
    for part in response.parts:
        details.note_part(part.part_kind)
    call.replied(_text_of(response) + outputs, requests, usage.input_tokens, usage.output_tokens, details)


def _finish_stream(call: ModelCall, stream: Any) -> None:
    response = stream.get()
    if response.state in ("incomplete", "interrupted"):
        call.paused()
    else:
        _reply(call, response)
