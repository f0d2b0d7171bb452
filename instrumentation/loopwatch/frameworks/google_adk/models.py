"""Model calls, for every subclass of `BaseLlm`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from loopwatch._runtime import ModelCall, Patches, PromptRecorder, StateKey, begin_model
from loopwatch.frameworks.google_adk.steering import MODELS
from loopwatch_core.formats.fields import count, field, word_of
from loopwatch_core.model.replies import ReplyDetails, is_ordinary
from loopwatch_core.outcome.exceptions import Raised

_MADE_UP_BY_ADK = "adk-"
_RESPONSES = StateKey[list[Any]]()


def patch_models(module: Any, patches: Patches) -> None:
    patches.trace(
        module.BaseLlm,
        "generate_content_async",
        _begin,
        _finish,
        each=_see_response,
        error=_see_error,
        overrides=True,
        steer=MODELS,
    )


def provider_id(call_id: str | None) -> str | None:
    """Gemini gives calls no id. ADK makes one up after the reply, and takes it out of the prompts again."""
    return call_id if call_id and not call_id.startswith(_MADE_UP_BY_ADK) else None


def _with_ids(calls: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """One turn's calls, or their responses, which come in the same order."""
    seen: Counter[str] = Counter()
    for call in calls:
        seen[call.name] += 1
        yield provider_id(call.id) or f"{call.name}:{seen[call.name]}", call


def _begin(model: Any, /, llm_request: Any, *_: Any, **__: Any) -> ModelCall | None:
    call = begin_model(
        llm_request.model or model.model,
        _prompt_of(llm_request),
        client=model,
        tools=list(llm_request.tools_dict),
        max_tokens=field(llm_request.config, "max_output_tokens"),
    )
    if call is not None:
        call.state[_RESPONSES] = []  # the complete responses
    return call


def _prompt_of(request: Any) -> PromptRecorder:
    prompt = PromptRecorder()
    instruction = request.config.system_instruction if request.config is not None else None
    if isinstance(instruction, str):
        prompt.prose(instruction, from_user=False)
    for content in request.contents:
        parts = content.parts or ()
        responses = [part.function_response for part in parts if part.function_response]
        for call_id, response in _with_ids(responses):
            prompt.result(call_id, response.name or "", response.response)
        if content.role == "model" and not responses:
            prompt.assistant(_text_of(parts))
        elif text := _text_of(parts):
            prompt.prose(text, from_user=True)
    return prompt


def _text_of(parts: Iterable[Any]) -> str:
    return "".join(part.text for part in parts if part.text and not part.thought)


def _see_response(call: ModelCall, response: Any) -> None:
    if response.partial:
        return
    asks = any(part.function_call for part in _parts_of([response]))
    if call.ended and not asks:
        return
    responses = [*(_RESPONSES.of(call) or ()), response]
    if asks:  # ADK runs the tools before it resumes this generator
        _reply(call, responses)
        call.end()
    call.state[_RESPONSES] = responses


def _finish(call: ModelCall, _result: None) -> None:
    if _RESPONSES.of(call) and not call.ended:
        _reply(call, call.state[_RESPONSES])


def _see_error(call: ModelCall, error: BaseException) -> None:
    if isinstance(error, GeneratorExit) and _RESPONSES.of(call):  # closed after the answer
        _finish(call, None)
    else:
        call.raised(error)


def _reply(call: ModelCall, responses: list[Any]) -> None:
    parts, last = _parts_of(responses), responses[-1]
    code = word_of(last.error_code)  # ADK puts any finish reason there, if the reply has no parts
    details = ReplyDetails(
        word_of(last.finish_reason) or ("" if is_ordinary(code) else code),
        has_other=any(part.inline_data or part.file_data for part in parts),
        hosted=bool(last.grounding_metadata)
        or any(part.executable_code or part.code_execution_result for part in parts),
        model=last.model_version or "",
        cache_read_tokens=count(last.usage_metadata, "cached_content_token_count"),
    )
    if last.error_code and not parts and is_ordinary(details.finish_reason) and code != details.finish_reason:
        call.step.raised = Raised.described(code or str(last.error_code), last.error_message or "")
        return
    asked = _with_ids(part.function_call for part in parts if part.function_call)
    usage = last.usage_metadata
    call.replied(
        _text_of(parts),
        [(call_id, each.name or "", each.args or {}) for call_id, each in asked],
        usage and usage.prompt_token_count,
        usage and usage.candidates_token_count,
        details,
    )


def _parts_of(responses: list[Any]) -> list[Any]:
    return [part for response in responses if response.content for part in response.content.parts or ()]
