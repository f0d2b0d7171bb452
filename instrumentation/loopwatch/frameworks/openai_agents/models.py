"""The OpenAI Agents SDK's model calls. Every provider's model class takes and gives items of the Responses API."""

from typing import Any

from loopwatch._runtime import ModelCall, Patches, PromptRecorder, StateKey, begin_model
from loopwatch.frameworks._common import field
from loopwatch.frameworks.openai_agents.steering import MODELS, STREAMS

# What the SDK runs itself. The provider's hosted tools are over by the time of the reply.
_LOCAL_CALLS = frozenset(
    {"function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call", "computer_call"}
)

_ITEMS = StateKey[list[Any]]()  # a stream's finished items


def patch_models(model: Any, patches: Patches) -> None:
    patches.trace(model, "get_response", _begin_model, _finish_model, overrides=True, steer=MODELS)
    patches.trace_streams(model, "stream_response", _begin_model, None, _see_event, STREAMS)


def output_of(item: Any) -> Any:
    """A shell call has a record for each command. The first that went wrong stands for them all."""
    output = field(item, "output")
    for command in output if field(item, "type") == "shell_call_output" and isinstance(output, list) else ():
        outcome = field(command, "outcome")
        if field(outcome, "type") == "timeout":
            return {"error": "the command timed out"}
        if exit_code := field(outcome, "exit_code"):
            return {"exit_code": exit_code, "stdout": field(command, "stdout"), "stderr": field(command, "stderr")}
    return output


def _begin_model(
    model: Any, /, system_instructions: str | None = None, input: Any = (), *_: Any, **__: Any
) -> ModelCall | None:
    prompt = PromptRecorder()
    if system_instructions:
        prompt.prose(system_instructions, from_user=False)
    for item in [{"role": "user", "content": input}] if isinstance(input, str) else input:
        role = field(item, "role")
        if (field(item, "type") or "").endswith("_call_output"):
            prompt.result(field(item, "call_id") or "", "", output_of(item))
        elif role in ("user", "system", "developer"):
            prompt.prose(_text_of(item), from_user=role == "user")
        else:
            prompt.assistant(_text_of(item) if role else "")
    name = getattr(model, "model", None)
    call = begin_model(name if isinstance(name, str) else type(model).__name__, prompt)
    if call is not None:
        call.state[_ITEMS] = []
    return call


def _text_of(message: Any) -> str:
    content = field(message, "content") or ""
    if isinstance(content, str):
        return content
    return "".join(field(part, "text") or field(part, "refusal") or "" for part in content)


def _finish_model(call: ModelCall, response: Any) -> None:
    items = response.output or call.state[_ITEMS]  # some providers leave the last event of a stream empty
    text = "".join(_text_of(item) for item in items if field(item, "type") == "message")
    requests = [
        (field(item, "call_id"), field(item, "name") or field(item, "type"), field(item, "arguments"))
        for item in items
        if field(item, "type") in _LOCAL_CALLS
    ]
    call.replied(text, requests, field(response.usage, "input_tokens"), field(response.usage, "output_tokens"))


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
        call.raised(RuntimeError(kind))  # the SDK now closes the stream, which would look like a pause
        call.end()
