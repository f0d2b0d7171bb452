"""LlamaIndex's model calls, for every class of LLM."""

import re
from typing import Any

from loopwatch._runtime import ModelCall, Patches, PromptRecorder, StateKey, begin_model, current
from loopwatch.frameworks.llamaindex.steering import CHAT_STREAMS, CHATS, COMPLETION_STREAMS, COMPLETIONS
from loopwatch_core.formats.providers import details_in

_OBSERVATION = "Observation: "
_ACTION = re.compile(r"^Action: *(\S+)", re.MULTILINE)
_ANSWER = re.compile(r"^Answer:", re.MULTILINE)
_CODE = "<execute>"
_LATEST = StateKey[Any]()


class TextProtocol:
    """The `source` of an agent that asks for tools in prose, and so gets results that name no call."""

    def __init__(self) -> None:
        self.call_ids: list[str] = []  # in the order of their observations


def patch_models(module: Any, patches: Patches) -> None:
    llm = module.BaseLLM
    patches.trace(llm, "chat achat", _begin_chat, _reply, overrides=True, steer=CHATS)
    patches.trace(llm, "complete acomplete", _begin_completion, _reply, overrides=True, steer=COMPLETIONS)
    patches.trace_streams(llm, "stream_chat astream_chat", _begin_chat, _finish_stream, _keep_latest, CHAT_STREAMS)
    patches.trace_streams(
        llm, "stream_complete astream_complete", _begin_completion, _finish_stream, _keep_latest, COMPLETION_STREAMS
    )


def _name_of(llm: Any) -> str:
    names = (vars(llm).get(field) for field in ("model", "model_name", "model_id"))
    return next((name for name in names if name and isinstance(name, str)), type(llm).__name__)


def _begin_completion(llm: Any, /, prompt: Any = "", *_: Any, **__: Any) -> ModelCall | None:
    builder = PromptRecorder()
    builder.prose(str(prompt), from_user=True)
    return begin_model(_name_of(llm), builder, client=llm)


def _begin_chat(llm: Any, /, messages: Any = (), *_: Any, **__: Any) -> ModelCall | None:
    if isinstance(around := current(), ModelCall) and not around.ended:  # `achat` often calls `chat`
        return None
    is_readable = isinstance(messages, (list, tuple)) and all(hasattr(message, "blocks") for message in messages)
    return begin_model(_name_of(llm), _prompt_of(messages, _protocol_of(around)) if is_readable else None, client=llm)


def _protocol_of(agent: Any) -> TextProtocol | None:
    source = getattr(agent, "source", None)
    return source if isinstance(source, TextProtocol) else None


def _prompt_of(messages: Any, protocol: TextProtocol | None) -> PromptRecorder:
    prompt = PromptRecorder()
    texts = [message.content or "" for message in messages]
    observed = [index for index, text in enumerate(texts) if text.startswith(_OBSERVATION)]
    # From the end, because it is the oldest that are cut or come from an earlier run.
    call_ids = dict(zip(reversed(observed), reversed(protocol.call_ids), strict=False)) if protocol else {}
    for index, (message, text) in enumerate(zip(messages, texts, strict=True)):
        if index in call_ids:
            prompt.result(call_ids[index], "", text.removeprefix(_OBSERVATION))
        elif message.role in ("tool", "function"):
            prompt.result(message.additional_kwargs.get("tool_call_id") or "", "", content_of(message.blocks))
        elif message.role in ("assistant", "model", "chatbot"):
            prompt.assistant(text)
        else:
            prompt.prose(text, from_user=message.role == "user")
    return prompt


def content_of(blocks: Any) -> Any:
    """The text, or where there is only an image or a file, a note of that, which is not blank."""
    texts = [block.text for block in blocks if block.block_type == "text"]
    return "\n".join(texts) if texts or not blocks else [{"type": block.block_type} for block in blocks]


def _keep_latest(call: ModelCall, response: Any) -> None:
    call.state[_LATEST] = response  # each holds everything so far


def _finish_stream(call: ModelCall, _: None) -> None:
    _reply(call, _LATEST.of(call))


def _reply(call: ModelCall, response: Any) -> None:
    message = getattr(response, "message", None)
    text = getattr(response, "text", None) if message is None else message.content or ""
    if not isinstance(text, str):
        return
    requests = _requests_in(message) if message is not None else []
    if _protocol_of(call.parent) is not None:
        requests += [(None, name, None) for name in _ACTION.findall(text) or ["execute"] * (_CODE in text)]
        text = _ANSWER.split(text)[-1]  # the user does not see the thought
    usage, details = response.additional_kwargs, details_in(response.raw)
    for block in message.blocks if message is not None else ():
        details.note_part(block.block_type)
    call.replied(text, requests, usage.get("prompt_tokens"), usage.get("completion_tokens"), details)


def _requests_in(message: Any) -> list[tuple[str | None, str, object]]:
    blocks = [block for block in message.blocks if block.block_type == "tool_call"]
    if blocks:
        return [(block.tool_call_id, block.tool_name, block.tool_kwargs) for block in blocks]
    # Older integrations keep the provider's own objects, in which only the id can be relied on.
    calls = [
        each if isinstance(each, dict) else getattr(each, "__dict__", {})
        for each in message.additional_kwargs.get("tool_calls") or ()
    ]
    return [(each.get("id") or each.get("tool_id"), "", None) for each in calls]
