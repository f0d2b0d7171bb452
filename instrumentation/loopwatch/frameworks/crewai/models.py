"""Model calls, for every subclass of `BaseLLM`."""

from typing import Any

from loopwatch._runtime import ModelCall, Patches, PromptRecorder, StateKey, begin_model
from loopwatch.frameworks.crewai.formats import FINAL_ANSWER, OBSERVATION, native_call, text_call
from loopwatch.frameworks.crewai.steering import MODELS
from loopwatch_core.formats.fields import count
from loopwatch_core.model.replies import ReplyDetails

_DETAILS = StateKey[ReplyDetails]()


def patch_models(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseLLM, "call acall", _begin_model, _finish_model, overrides=True, steer=MODELS)


def _begin_model(model: Any, /, messages: Any = (), *_: Any, **__: Any) -> ModelCall | None:
    return begin_model(getattr(model, "model", None) or type(model).__name__, _prompt_of(messages), client=model)


def _prompt_of(messages: Any) -> PromptRecorder:
    prompt = PromptRecorder()
    for message in [{"content": messages}] if isinstance(messages, str) else messages:
        role, content = message.get("role", "user"), message.get("content")
        if role == "tool":
            prompt.result(message.get("tool_call_id") or "", message.get("name") or "", content)
        elif role == "assistant":
            _add_assistant(prompt, _text_of(content))
        else:
            prompt.prose(_text_of(content), from_user=role not in ("system", "developer"))
    return prompt


def _add_assistant(prompt: PromptRecorder, text: str) -> None:
    """Without native tool calls, a result is appended to the message that asked for it."""
    said, observed, result = text.partition(OBSERVATION)
    if observed and (asked := text_call(said)):
        prompt.assistant(said)
        prompt.result(asked.call_id, asked.name, result.removeprefix(" "))
    else:
        prompt.assistant(text)


def _text_of(content: Any) -> str:
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    return "".join(block.get("text") or "" for block in content if isinstance(block, dict))


def _finish_model(call: ModelCall, reply: Any) -> None:
    details = _DETAILS.of(call)
    if isinstance(reply, list):
        call.replied("", list(filter(None, map(native_call, reply))), details=details)
    elif isinstance(reply, str):
        _, is_final, answer = reply.rpartition(FINAL_ANSWER)
        asked = None if is_final else text_call(reply)
        call.replied(answer.strip(), [asked] if asked else [], details=details)
    elif hasattr(reply, "model_dump_json"):
        call.replied(str(reply), [], details=details)


def see_completion(call: ModelCall, event: Any) -> None:
    usage = event.usage
    call.state[_DETAILS] = ReplyDetails(
        getattr(event, "finish_reason", None) or "",
        input_tokens=count(usage, "prompt_tokens") or count(usage, "input_tokens"),
        output_tokens=count(usage, "completion_tokens") or count(usage, "output_tokens"),
        cache_read_tokens=count(usage, "cached_prompt_tokens"),
        cache_write_tokens=count(usage, "cache_creation_tokens"),
    )
