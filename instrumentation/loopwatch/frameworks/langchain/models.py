"""Chat models: whole replies, streams of chunks, and streams of events."""

from typing import Any

from loopwatch._faults import log
from loopwatch._runtime import ModelCall, Patches, PromptRecorder, StateKey, begin_model
from loopwatch.frameworks.langchain import steering
from loopwatch_core.formats.fields import count, field, finish_in, items, text_field
from loopwatch_core.model.replies import ReplyDetails


class _Chunks:
    """A streamed reply. Adding chunks up costs LangChain a third as much as making them, so most are only read."""

    __slots__ = ("kept", "metadata", "texts")

    def __init__(self) -> None:
        self.kept: list[Any] = []  # those that hold more than further text
        self.metadata: object = None  # of the last of those. None has the next chunk kept
        self.texts: list[str] = []


_CHUNKS = StateKey[_Chunks]()
_STREAM = StateKey[Any]()


def patch_models(module: Any, patches: Patches) -> None:
    model = module.BaseChatModel
    # `generate` is public, but takes many prompts at once.
    patches.trace(
        model, "_generate_with_cache _agenerate_with_cache", _begin_model, _finish_model, steer=steering.MODELS
    )
    patches.trace(model, "stream astream", _begin_stream, _finish_stream, each=_keep_chunk, steer=steering.STREAMS)
    if hasattr(model, "_iter_v2_events"):  # behind `stream_events`, in newer versions
        patches.trace(model, "_iter_v2_events _aiter_v2_events", _begin_events, each=_see_event, steer=steering.EVENTS)


def _begin_model(model: Any, /, messages: Any, *_: Any, **options: Any) -> ModelCall | None:
    fields = vars(model)
    names = (options.get("model"), fields.get("model_name"), fields.get("model"), fields.get("model_id"))
    name = next((name for name in names if name and isinstance(name, str)), type(model).__name__)
    tools = [text_field(tool, "function", "name") or text_field(tool, "name") for tool in items(options.get("tools"))]
    limit = options.get("max_tokens") or fields.get("max_tokens") or fields.get("max_output_tokens")
    return begin_model(name, _prompt_of(messages), client=model, tools=tools if any(tools) else None, max_tokens=limit)


def _prompt_of(messages: Any) -> PromptRecorder:
    prompt = PromptRecorder()
    for message in messages:
        role = message.role if message.type == "chat" else message.type
        if role in ("tool", "ToolMessageChunk") and message.type != "chat":
            prompt.result(message.tool_call_id, message.name or "", message.content, message.status == "error")
        elif role in ("ai", "AIMessageChunk", "assistant"):
            prompt.assistant(_text_of(message))
        else:
            prompt.prose(_text_of(message), from_user=role not in ("system", "developer"))
    return prompt


def _text_of(message: Any) -> str:
    if isinstance(message.content, str):
        return message.content
    texts = (block.get("text") if isinstance(block, dict) else block for block in message.content)
    return "".join(text for text in texts if isinstance(text, str))


def _finish_model(call: ModelCall, result: Any) -> None:
    if result.generations:
        _reply(call, result.generations[0].message, result.generations[0].generation_info)


def _reply(call: ModelCall, message: Any, about: object = None, text: str = "") -> None:
    asked = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    usage = getattr(message, "usage_metadata", None) or {}
    requests = [(each.get("id"), each.get("name") or "", each.get("args")) for each in asked]
    call.replied(
        text or _text_of(message),
        requests,
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        _details_of(message, about),
    )


def _details_of(message: Any, about: object) -> ReplyDetails:
    metadata, extras = message.response_metadata, message.additional_kwargs
    cached = field(message, "usage_metadata", "input_token_details")
    details = ReplyDetails(
        finish_in(metadata) or finish_in(about),
        refused=bool(extras.get("refusal")),
        has_other=any(extras.get(name) for name in ("audio", "parsed", "function_call", "images")),
        hosted=bool(extras.get("tool_outputs") or metadata.get("grounding_metadata")),
        model=text_field(metadata, "model_name") or text_field(metadata, "model"),
        cache_read_tokens=count(cached, "cache_read"),
        cache_write_tokens=count(cached, "cache_creation"),
    )
    for block in items(message.content):
        details.note_part(text_field(block, "type") or "text")
    return details


def _begin_stream(model: Any, /, input: Any, *_: Any, **options: Any) -> ModelCall | None:
    try:
        messages = model._convert_input(input).to_messages()
    except (ValueError, NotImplementedError):
        log.debug("loopwatch: a model was given something that is no prompt, which LangChain will now refuse")
        messages = []
    call = _begin_model(model, messages, **options)
    if call is not None:
        call.state[_CHUNKS] = _Chunks()
    return call


def _keep_chunk(call: ModelCall, chunk: Any) -> None:
    chunks, fields = call.state[_CHUNKS], chunk.__dict__
    if type(content := fields["content"]) is str:
        chunks.texts.append(content)
    else:
        chunks.texts.append(_text_of(chunk))
        if any(text_field(block, "type") != "text" for block in content):
            chunks.metadata = None
    has_more = fields["additional_kwargs"] or fields.get("usage_metadata") or fields.get("tool_call_chunks")
    if has_more or fields["response_metadata"] != chunks.metadata:
        chunks.kept.append(chunk)
        chunks.metadata = fields["response_metadata"]


def _finish_stream(call: ModelCall, _: None) -> None:
    if (chunks := _CHUNKS.of(call)) is not None and (kept := chunks.kept):
        _reply(call, kept[0] + kept[1:] if len(kept) > 1 else kept[0], text="".join(chunks.texts))


def _begin_events(model: Any, /, messages: Any, *, stream: Any, **options: Any) -> ModelCall | None:
    call = _begin_model(model, messages, **options)
    if call is not None:
        call.state[_STREAM] = stream
    return call


def _see_event(call: ModelCall, _event: Any) -> None:
    """The reader stops at the last event, and leaves the generator open."""
    if not call.ended and call.state[_STREAM].done:
        if (message := call.state[_STREAM].output_message) is not None:
            _reply(call, message)
        call.end()
