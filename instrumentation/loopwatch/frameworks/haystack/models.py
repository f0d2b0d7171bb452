"""The calls of an Agent's chat generator. Generators have no base class, so each is patched when an Agent has it."""

from typing import Any

from loopwatch._runtime import CANNOT, Agent, ModelCall, ModelSteering, Patches, PromptRecorder, begin_model, current
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import appended, argument, forces_a_tool, with_argument
from loopwatch_core.formats.call_ids import OpenCalls, with_ids
from loopwatch_core.formats.exchange import WrittenCall
from loopwatch_core.formats.fields import count, field, finish_in, items, result_of, text_field
from loopwatch_core.model.replies import ReplyDetails


def patch_generator(generator: type, patches: Patches) -> None:
    for name in ("run", "run_async"):
        if hasattr(generator, name):
            patches.trace(generator, name, _begin, _finish, steer=ModelSteering(_answer, _pin, _without_tools))


def _begin(generator: Any, /, messages: Any = (), *_: Any, **given: Any) -> ModelCall | None:
    """Outside an Agent, it is a hand-written loop's, which the provider's client tells of."""
    if not isinstance(agent := current(), Agent) or field(agent.source, "chat_generator") is not generator:
        return None
    options = _options_of(generator, given)
    return begin_model(
        text_field(generator, "model") or type(generator).__name__,
        _prompt_of(messages),
        client=generator,
        tools=[text_field(tool, "name") for tool in items(given.get("tools"))],
        max_tokens=options.get("max_completion_tokens") or options.get("max_tokens"),
    )


def _options_of(generator: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {**(field(generator, "generation_kwargs") or {}), **(given.get("generation_kwargs") or {})}


def _prompt_of(messages: Any) -> PromptRecorder:
    prompt, waiting = PromptRecorder(), OpenCalls()
    for message in items(messages):
        if message.role == "assistant":
            prompt.assistant("".join(message.texts))
            waiting = OpenCalls(_calls_in(message))
        elif message.role != "tool":
            prompt.prose("".join(message.texts), from_user=message.role == "user")
        for each in message.tool_call_results:
            name = each.origin.tool_name
            prompt.result(waiting.answer(each.origin.id or "", name), name, result_of(each.result), each.error)
    return prompt


def _calls_in(message: Any) -> list[WrittenCall]:
    return with_ids(WrittenCall(each.id or "", each.tool_name, each.arguments) for each in message.tool_calls)


def _finish(call: ModelCall, outputs: dict[str, Any]) -> None:
    if not (replies := outputs["replies"]):
        call.replied("")
        return
    meta, usage = replies[-1].meta, replies[-1].meta.get("usage")
    details = ReplyDetails(
        finish_in(meta),
        has_other=any(reply.images for reply in replies),
        model=text_field(meta, "model"),
        input_tokens=count(usage, "prompt_tokens") or count(usage, "input_tokens"),
        output_tokens=count(usage, "completion_tokens") or count(usage, "output_tokens"),
        cache_read_tokens=count(usage, "prompt_tokens_details", "cached_tokens"),
    )
    requests = [asked for reply in replies for asked in _calls_in(reply)]
    call.replied("".join(replies[-1].texts), requests, details=details)


def _messages() -> Any:
    return loaded("haystack.dataclasses").ChatMessage


def _answer(_call: ModelCall, text: str, generator: Any, /, *_: Any, **given: Any) -> Any:
    options = _options_of(generator, given)
    if options.get("response_format") or options.get("text_format") or forces_a_tool(options.get("tool_choice")):
        return CANNOT
    return {"replies": [_messages().from_assistant(text, meta={"finish_reason": "stop"})]}


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    messages = list(argument(args, kwargs, 1, "messages"))
    first = messages.pop(0) if messages and messages[0].role == "system" else None
    pinned = _messages().from_system(appended(field(first, "text"), text), meta=field(first, "meta"))
    return with_argument(args, kwargs, 1, "messages", [pinned, *messages])


def _without_tools(_call: ModelCall, /, *args: Any, **kwargs: Any) -> Any:
    options = {**(kwargs.get("generation_kwargs") or {}), "tool_choice": "none"}
    return args, kwargs | {"generation_kwargs": options} if kwargs.get("tools") else kwargs
