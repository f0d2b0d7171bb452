"""How Agent Framework takes a substitute result, a fallback, a question, a final answer and pinned text."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, ModelCall, ModelSteering, ToolSteering
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import appended, fits


def _types() -> Any:
    return loaded("agent_framework._types")


# Tools


def _request_in(content: Any) -> Any:
    return content if content.type == "function_call" else content.function_call


def _substitute(_call: Call, text: str, /, function_call_content: Any, *_: Any, **__: Any) -> Any:
    """With no `exception`: after three of those running, the framework takes every tool from the model."""
    asked = _request_in(function_call_content)
    return _types().Content.from_function_result(
        call_id=asked.call_id, id=asked.id, result=text, additional_properties=asked.additional_properties
    )


def _fallback(call: Call, name: str, /, function_call_content: Any, *args: Any, **options: Any) -> Any:
    other, asked = options["tool_map"].get(name), _request_in(function_call_content)
    # The framework has asked for approvals by now, so this tool's would be skipped.
    if other is None or other.declaration_only or other.approval_mode == "always_require":
        return CANNOT
    if not fits(call, other.parameters()):
        return CANNOT
    request = _types().Content.from_function_call(
        asked.call_id, name, arguments=asked.arguments, id=asked.id, additional_properties=asked.additional_properties
    )
    return partial(loaded("agent_framework._tools")._auto_invoke_function, request, *args, **options)


def _ask(_call: Call, question: Any, /, function_call_content: Any, *_: Any, **options: Any) -> Any:
    """The framework itself answers a call that was refused. Without a session, it ignores approvals."""
    asked = function_call_content
    if asked.type != "function_call":
        return bool(asked.approved)
    if options.get("invocation_session") is None and not options["config"].get("disable_approval_response_binding"):
        return CANNOT
    request = _types().Content.from_function_approval_request(
        id=asked.id or asked.call_id, function_call=asked, additional_properties={"reason": question["question"]}
    )
    raise loaded("agent_framework._middleware").MiddlewareTermination(result=request)


# Models


def _answer(_call: ModelCall, text: str, client: Any, /, *, options: Any, stream: bool = False, **kwargs: Any) -> Any:
    if options.get("response_format") or options.get("conversation_id") or kwargs.get("conversation_id"):
        return CANNOT
    types = _types()

    async def response() -> Any:
        return types.ChatResponse(messages=[types.Message("assistant", [text])], finish_reason="stop")

    async def updates() -> AsyncIterator[Any]:
        yield types.ChatResponseUpdate(role="assistant", contents=[types.Content.from_text(text)], finish_reason="stop")

    return client._build_response_stream(updates()) if stream else response()


def _pin(_call: ModelCall, text: str, /, *args: Any, options: Any, **kwargs: Any) -> Any:
    instructions = options.get("instructions")
    pinned = [*instructions, text] if isinstance(instructions, list) else appended(instructions, text)
    return args, kwargs | {"options": {**options, "instructions": pinned}}


def _without_tools(_call: ModelCall, /, *args: Any, options: Any, **kwargs: Any) -> Any:
    return args, kwargs | {"options": {**options, "tool_choice": "none"} if options.get("tools") else options}


TOOLS = ToolSteering(_substitute, _fallback, _ask)
MODELS = ModelSteering(_answer, _pin, _without_tools)
