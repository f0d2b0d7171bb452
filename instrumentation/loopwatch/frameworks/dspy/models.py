"""Model calls. A model asks for tools through its provider's API, or else in text that an adapter of DSPy's parses."""

import json
import re
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from loopwatch._faults import log
from loopwatch._runtime import CANNOT, ModelCall, ModelSteering, Patches, PromptRecorder, StateKey, begin_model
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import appended, argument, with_argument
from loopwatch.frameworks.dspy.runs import SUBMIT, tools_of
from loopwatch_core.formats.call_ids import OpenCalls, with_ids
from loopwatch_core.formats.exchange import WrittenCall
from loopwatch_core.formats.fields import field, items, result_of, text_field, text_of
from loopwatch_core.formats.providers import details_in
from loopwatch_core.model.replies import ReplyDetails

_RESULTS = re.compile(r'\{\s*"tool_call_results"')
# The adapter that the next request comes from, and its signature, if that asks for calls in text.
_parser: ContextVar[tuple[Any, Any] | None] = ContextVar("loopwatch.dspy", default=None)
_IS_NATIVE = StateKey[bool]()


def patch_models(module: Any, patches: Patches) -> None:
    steer = ModelSteering(_answer, _pin, _without_tools)
    patches.trace(module.BaseLM, "__call__ acall", _begin, _finish, overrides=True, steer=steer)


def patch_adapters(module: Any, patches: Patches) -> None:
    patches.after(module.Adapter, "_call_preprocess", _see_signature)


def _see_signature(signature: Any, adapter: Any, /, *_: Any, **__: Any) -> None:
    asks = any(field(each.annotation, "__name__") == "ToolCalls" for each in signature.output_fields.values())
    _parser.set((adapter, signature) if asks else None)


def _begin(model: Any, /, prompt: Any = None, **options: Any) -> ModelCall | None:
    request = options.get("request", prompt)
    tools = [text_field(tool, "name") for tool in items(field(request, "tools"))]
    limit, provider = field(request, "config", "max_tokens"), model.model.rpartition("/")[0]
    call = begin_model(model.model, _prompt_of(request, bool(tools)), client=provider, tools=tools, max_tokens=limit)
    if call is not None:
        call.state[_IS_NATIVE] = bool(tools)
    return call


def _prompt_of(request: Any, is_native: bool) -> PromptRecorder:
    """Calls that were asked for in text get their ids only afterwards, so those go by name and order."""
    prompt = PromptRecorder()
    if text := request if isinstance(request, str) else text_of(field(request, "system")):
        prompt.prose(text, from_user=isinstance(request, str))
    waiting = OpenCalls()
    for message in items(field(request, "messages")):
        text = _text_in(message)
        if message.role == "assistant":
            prompt.assistant(text)
            waiting = OpenCalls()
        elif results := _results_in(message, text):
            for call_id, name, content, is_error in results:
                prompt.result(call_id if is_native else waiting.answer("", name), name, content, is_error)
        else:
            prompt.prose(text, from_user=message.role == "user")
    return prompt


def _text_in(message: Any) -> str:
    return "".join(part.text for part in message.parts if part.type in ("text", "refusal"))


def _results_in(message: Any, text: str) -> list[tuple[str, str, object, bool]]:
    if parts := [part for part in message.parts if part.type == "tool_result"]:
        return [(part.id, part.name or "", result_of(part.content), part.is_error) for part in parts]
    if (found := _RESULTS.search(text, 0, 256)) is None:
        return []
    try:
        listed = items(json.JSONDecoder().raw_decode(text, found.start())[0]["tool_call_results"])
    except ValueError:
        log.debug("loopwatch: the results in a DSPy prompt are not JSON, so they are read as prose")
        return []
    return [("", text_field(each, "name"), field(each, "value"), field(each, "is_error") is True) for each in listed]


def _finish(call: ModelCall, response: Any) -> None:
    if isinstance(response, list):  # for a prompt in plain text
        first = next(iter(response), "")
        call.replied(first if isinstance(first, str) else text_field(first, "text"))
        return
    text, is_native = _text_in(response.message), call.state[_IS_NATIVE]
    calls = [WrittenCall(part.id if is_native else "", part.name, part.input) for part in response.tool_calls]
    calls = with_ids(calls or _calls_in_text(text))
    if SUBMIT in tools_of(call.parent) and (answer := next((each for each in calls if each.name == SUBMIT), None)):
        values = answer.arguments.values() if isinstance(answer.arguments, dict) else ()
        text, calls = "\n".join(map(str, values)) or text, []
    call.replied(text, calls, details=_details_of(response))


def _calls_in_text(text: str) -> list[WrittenCall]:
    if (parser := _parser.get()) is None or not text:
        return []
    _parser.set(None)
    try:
        parsed = parser[0].parse(parser[1], text)
    except (loaded("dspy.utils.exceptions").AdapterParseError, ValueError):
        log.debug("loopwatch: DSPy cannot parse a reply")
        return []
    asked = (each for value in parsed.values() for each in items(field(value, "tool_calls")))
    return [WrittenCall("", each.name, each.args or {}) for each in asked]


def _details_of(response: Any) -> ReplyDetails:
    """The provider's own reply is kept too, unless it was streamed."""
    usage = response.usage
    details = ReplyDetails(
        response.finish_reason,
        model=response.model,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    for part in response.message.parts:
        details.refused |= part.type == "refusal"
        details.note_part(part.type)
    return details_in(response.provider_data).over(details)


def _types() -> Any:
    return loaded("dspy.lm15")


def _answer(call: ModelCall, text: str, model: Any, /, *_: Any, **__: Any) -> Any:
    """Our message can stand for ReAct's outputs only if each of them is text."""
    submit, types = tools_of(call.parent).get(SUBMIT), _types()
    if submit is None or any(kind is not str for kind in submit.arg_types.values()):
        return CANNOT
    answer = types.ToolCallPart(id="call_submit", name=SUBMIT, input=dict.fromkeys(submit.arg_types, text))
    return types.Response(None, model.model, types.Message.assistant([answer]), "tool_call", types.Usage())


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    request = argument(args, kwargs, 1, "prompt")
    if not hasattr(request, "system") or isinstance(request.system, tuple):
        return CANNOT
    return with_argument(args, kwargs, 1, "prompt", replace(request, system=appended(request.system, text)))


def _without_tools(_call: ModelCall, /, *args: Any, **kwargs: Any) -> Any:
    request = argument(args, kwargs, 1, "prompt")
    if not any(tool.name == SUBMIT for tool in items(field(request, "tools"))):
        return args, kwargs
    config = replace(request.config, tool_choice=_types().ToolChoice("required", (SUBMIT,)))
    return with_argument(args, kwargs, 1, "prompt", replace(request, config=config))
