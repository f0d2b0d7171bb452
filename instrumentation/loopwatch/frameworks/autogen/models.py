"""Model calls, for every `ChatCompletionClient`."""

from typing import Any

from loopwatch._runtime import ModelCall, Patches, PromptRecorder, begin_model
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.autogen.steering import MODELS, STREAMS
from loopwatch_core.model.replies import ReplyDetails


def patch_models(module: Any, patches: Patches) -> None:
    patches.trace(module.ChatCompletionClient, "create", _begin_model, _reply, overrides=True, steer=MODELS)
    patches.trace_streams(module.ChatCompletionClient, "create_stream", _begin_model, None, _see_chunk, STREAMS)


def _begin_model(client: Any, /, messages: Any = (), *_: Any, **__: Any) -> ModelCall | None:
    prompt = PromptRecorder()
    for message in messages:
        if is_a(message, "FunctionExecutionResultMessage"):
            for result in message.content:
                # Without `is_error`, which the clients do not send to the model.
                prompt.result(result.call_id, result.name, result.content)
        elif is_a(message, "AssistantMessage"):
            prompt.assistant(_text_of(message))
        else:
            prompt.prose(_text_of(message), from_user=is_a(message, "UserMessage"))
    name = getattr(client, "_create_args", {}).get("model")
    return begin_model(name if isinstance(name, str) else type(client).__name__, prompt, client=client)


def _text_of(message: Any) -> str:
    content = getattr(message, "content", "")
    return content if isinstance(content, str) else "".join(part for part in content if isinstance(part, str))


def _reply(call: ModelCall, result: Any) -> None:
    asked = [] if isinstance(result.content, str) else result.content
    requests = [(each.id, each.name, each.arguments) for each in asked]
    details = ReplyDetails("" if result.finish_reason == "unknown" else result.finish_reason)
    call.replied(_text_of(result), requests, result.usage.prompt_tokens, result.usage.completion_tokens, details)


def _see_chunk(call: ModelCall, chunk: Any) -> None:
    if is_a(chunk, "CreateResult") and not call.ended:
        _reply(call, chunk)
        call.end()
