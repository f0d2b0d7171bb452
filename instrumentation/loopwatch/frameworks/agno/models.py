"""Model calls, for every subclass of `Model`. Each attempt is one."""

from dataclasses import dataclass, field
from typing import Any

from loopwatch._runtime import CANNOT, ModelCall, ModelSteering, Patches, StateKey, begin_model
from loopwatch._runtime.raw_clients import ClientTranscript
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import appended, argument, forces_a_tool, with_argument, with_no_tool_choice
from loopwatch_core.formats import openai_chat
from loopwatch_core.formats.fields import count, finish_in, items, text_field, text_of
from loopwatch_core.model.replies import ReplyDetails

_OTHER_CONTENT = ("parsed", "audio", "images", "videos", "files")


@dataclass(slots=True)
class _Streamed:
    model: Any
    texts: list[str] = field(default_factory=list)
    responses: list[Any] = field(default_factory=list)  # those that are more than text


_STREAMED = StateKey[_Streamed]()


def patch_models(module: Any, patches: Patches) -> None:
    whole = ModelSteering(_answer, _pin, with_no_tool_choice)
    streamed = ModelSteering(_answer_in_stream, _pin, with_no_tool_choice)
    patches.trace(module.Model, "invoke ainvoke", _begin, _finish, overrides=True, steer=whole)
    patches.trace_streams(module.Model, "invoke_stream ainvoke_stream", _begin, _finish_stream, _see_delta, streamed)


def _begin(model: Any, /, messages: Any = (), *_: Any, **given: Any) -> ModelCall | None:
    compresses = given.get("compress_tool_results", False)
    sent = [
        {"role": each.role, "content": each.get_content(compresses), "tool_call_id": each.tool_call_id}
        for each in messages
    ]
    openai_chat.read_messages({"messages": sent}, transcript := ClientTranscript())
    tools = [text_field(tool, "function", "name") or text_field(tool, "name") for tool in items(given.get("tools"))]
    limit = count(model, "max_tokens") or count(model, "max_completion_tokens") or count(model, "max_output_tokens")
    call = begin_model(model.id, transcript.prompt, client=model.provider or model, tools=tools, max_tokens=limit)
    if call is not None:
        call.state[_STREAMED] = _Streamed(model)
    return call


def _see_delta(call: ModelCall, response: Any) -> None:
    if (streamed := call.state.get(_STREAMED)) is None:
        return
    text = response.content
    streamed.texts.append(text if type(text) is str else text_of(text))
    if not text or response.tool_calls or response.response_usage:
        streamed.responses.append(response)


def _finish(call: ModelCall, response: Any) -> None:
    _reply(call, text_of(response.content), [response], list(response.tool_calls or ()))


def _finish_stream(call: ModelCall, _: None) -> None:
    streamed = call.state[_STREAMED]
    pieces = [piece for response in streamed.responses for piece in response.tool_calls or ()]
    _reply(call, "".join(streamed.texts), streamed.responses, streamed.model.parse_tool_calls(pieces) if pieces else [])


def _reply(call: ModelCall, text: str, responses: list[Any], asked: list[Any]) -> None:
    """Its own record of a reply keeps little of how that ended, so most of that comes from the client below."""
    usage = next((each.response_usage for each in reversed(responses) if each.response_usage), None)
    details = ReplyDetails(
        finish_in(responses[-1].provider_data) if responses else "",
        has_other=not text and any(getattr(each, name) for each in responses for name in _OTHER_CONTENT),
        hosted=any(each.citations and each.citations.urls for each in responses),
        cache_read_tokens=count(usage, "cache_read_tokens") or None,
        cache_write_tokens=count(usage, "cache_write_tokens") or None,
    )
    requests = openai_chat.calls_in({"tool_calls": asked})
    call.replied(text, requests, count(usage, "input_tokens"), count(usage, "output_tokens"), details)


def _answer(_call: ModelCall, text: str, /, *_: Any, **given: Any) -> Any:
    if given.get("response_format") or forces_a_tool(given.get("tool_choice")):
        return CANNOT
    return loaded("agno.models.response").ModelResponse(role="assistant", content=text)


def _answer_in_stream(call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    return CANNOT if (response := _answer(call, text, *args, **kwargs)) is CANNOT else [response]


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    messages = list(argument(args, kwargs, 1, "messages"))
    has_one = messages and messages[0].role in ("system", "developer")
    first = messages.pop(0) if has_one else loaded("agno.models.message").Message(role="system")
    pinned = first.model_copy(update={"content": appended(first.content, text)})
    return with_argument(args, kwargs, 1, "messages", [pinned, *messages])
