"""Model calls, for every subclass of `BaseChatClient`, below middleware and compaction."""

from collections.abc import Iterable
from typing import Any

from loopwatch._runtime import ModelCall, Patches, PromptRecorder, begin_model
from loopwatch.frameworks._common import see_step_limit
from loopwatch.frameworks.agent_framework.deferred import deferred
from loopwatch.frameworks.agent_framework.steering import MODELS
from loopwatch_core.formats.fields import text_field, word_of
from loopwatch_core.model.replies import ReplyDetails


def patch_clients(module: Any, patches: Patches) -> None:
    make = deferred(_begin_model, _finish_model, _finish_stream, MODELS)
    patches.replace_overrides(module.BaseChatClient, "_inner_get_response", make)


def _begin_model(client: Any, /, *, messages: Any, options: Any, **_: Any) -> ModelCall | None:
    name = options.get("model") or getattr(client, "model", None) or type(client).__name__
    prompt = _prompt_of(messages, options.get("instructions"))
    follows_results = bool(messages) and messages[-1].role == "tool"
    # That is how the framework asks for a last answer, when its loop has used up its iterations.
    if follows_results and options.get("tool_choice") == "none":
        see_step_limit()
    return begin_model(name, prompt, client=client, max_tokens=options.get("max_tokens"))


def _prompt_of(messages: Iterable[Any], instructions: object) -> PromptRecorder:
    prompt = PromptRecorder()
    if isinstance(instructions, str):
        prompt.prose(instructions, from_user=False)
    for message in messages:
        text = _text_of(message.contents)
        if message.role == "assistant":
            prompt.assistant(text)
        elif text:
            prompt.prose(text, from_user=message.role not in ("system", "developer"))
        for content in message.contents:
            if content.type == "function_result":
                # A picture alone leaves no text, and that is not a blank result.
                is_media = not content.result and any(item.type != "text" for item in content.items or ())
                prompt.result(content.call_id or "", "", as_result(content.items) if is_media else content.result)
    return prompt


def as_result(value: Any) -> Any:
    """Takes a tool's result out of the framework's `Content` items, if it is in any."""
    items = value if isinstance(value, list) else [value]
    if not items or any(type(item).__name__ != "Content" for item in items):
        return value
    text = "\n".join(item.text for item in items if item.type == "text" and item.text)
    attachments = [{"attachment": item.type} for item in items if item.type != "text"]
    return attachments if attachments and not text else text


def _text_of(contents: Iterable[Any]) -> str:
    return "".join(content.text or "" for content in contents if content.type == "text")


def _finish_model(call: ModelCall, response: Any) -> None:
    contents = [content for message in response.messages for content in message.contents]
    _reply(call, contents, response.usage_details, response)


def _finish_stream(call: ModelCall, updates: list[Any]) -> None:
    contents = [content for update in updates for content in update.contents]
    usages = [content.usage_details for content in contents if content.type == "usage"]
    _reply(
        call,
        contents,
        usages[-1] if usages else None,
        next((each for each in reversed(updates) if each.finish_reason), None),
    )


def _reply(call: ModelCall, contents: list[Any], usage: Any, last: Any) -> None:
    # A streamed call comes in pieces. Its tool finds it by the id, so the arguments need not be joined.
    names = {each.call_id: each.name for each in contents if each.type == "function_call" and each.name}
    usage = usage or {}
    requests = [(call_id, name, None) for call_id, name in names.items()]
    details = ReplyDetails(
        word_of(getattr(last, "finish_reason", None)),
        model=text_field(last, "model"),
        cache_read_tokens=usage.get("cache_read_input_token_count"),
        cache_write_tokens=usage.get("cache_creation_input_token_count"),
    )
    for kind in {content.type for content in contents}:
        details.note_part(kind)
    call.replied(_text_of(contents), requests, usage.get("input_token_count"), usage.get("output_token_count"), details)
