"""Model calls, for every subclass of `BaseLlm`."""

from typing import Any

from loopwatch._runtime import ModelCall, Patches, PromptRecorder, StateKey, begin_model
from loopwatch._runtime.raw_clients import ClientTranscript
from loopwatch.frameworks.google_adk.steering import MODELS
from loopwatch_core.formats import gemini
from loopwatch_core.formats.fields import field, word_of
from loopwatch_core.model.replies import ReplyDetails, is_ordinary
from loopwatch_core.outcome.exceptions import Raised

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
    body = {"systemInstruction": field(request.config, "system_instruction"), "contents": request.contents}
    gemini.read_messages(body, transcript := ClientTranscript())
    return transcript.prompt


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
    finish = word_of(last.finish_reason) or ("" if is_ordinary(code) else code)
    details = ReplyDetails(finish, hosted=bool(last.grounding_metadata), model=last.model_version or "")
    gemini.note_usage(last.usage_metadata, details)
    if last.error_code and not parts and is_ordinary(details.finish_reason) and code != details.finish_reason:
        call.step.raised = Raised.described(code or str(last.error_code), last.error_message or "")
        return
    reply = gemini.read_parts(parts, details)
    call.replied(reply.text, reply.calls, details=details)


def _parts_of(responses: list[Any]) -> list[Any]:
    return [part for response in responses if response.content for part in response.content.parts or ()]
