"""How Pydantic AI takes a substitute result, a fallback, a question, a final answer and pinned text."""

from dataclasses import replace
from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, ModelCall, ModelSteering, Raise, ToolSteering
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks._steering import argument, fits, with_argument
from loopwatch.frameworks.pydantic_ai.runs import CAN_PAUSE

# Tools


def _substitute(_call: Call, text: str, manager: Any, /, validated: Any, wrap_validation_errors: bool = True) -> Raise:
    """Not `ModelRetry`, which would use up the tool's retries and then end the run in an error."""
    failure, asked = loaded("pydantic_ai.exceptions").ToolFailed(text), validated.call
    return Raise(manager._wrap_error_as_failed(asked.tool_name, asked, failure) if wrap_validation_errors else failure)


def _fallback(call: Call, name: str, manager: Any, /, validated: Any, **options: Any) -> Any:
    other = manager.get_tool_def(name)
    # Any other kind waits for an approval or a result, which would be taken for the blocked tool's.
    if other is None or other.kind != "function" or not fits(call, other.parameters_json_schema):
        return CANNOT
    return partial(_call_instead, manager, validated.call, name, options)


async def _call_instead(manager: Any, asked: Any, name: str, options: dict[str, Any]) -> Any:
    exceptions = loaded("pydantic_ai.exceptions")
    try:
        validated = await manager.validate_tool_call(replace(asked, tool_name=name), **options)
        return await manager.execute_tool_call(validated, **options)
    except (exceptions.ToolRetryError, exceptions.ToolFailedError) as error:
        part = getattr(error, "tool_retry", None) or error.tool_failed
        part.tool_name = asked.tool_name  # some providers match a result to its call by name
        raise


def _ask(call: Call, question: Any, _manager: Any, /, validated: Any, **_: Any) -> Any:
    """Only a run with `DeferredToolRequests` among its outputs can pause."""
    if validated.ctx.tool_call_approved:
        return True
    if not CAN_PAUSE.of(call.parent):
        return CANNOT
    raise loaded("pydantic_ai.exceptions").ApprovalRequired(question)


# Models


def _parameters(args: Any, kwargs: Any) -> Any:
    return argument(args, kwargs, 3, "model_request_parameters")


def _answer(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    parameters, messages = _parameters(args, kwargs), loaded("pydantic_ai.messages")
    if not parameters.allow_text_output or parameters.output_mode not in ("text", "tool"):
        return CANNOT
    return messages.ModelResponse([messages.TextPart(text)], model_name=args[0].model_name, finish_reason="stop")


def _answer_in_events(call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    if (response := _answer(call, text, *args, **kwargs)) is CANNOT:
        return CANNOT
    stream = loaded("pydantic_ai.models").CompletedStreamedResponse
    return stream(response, model_request_parameters=_parameters(args, kwargs), replay_events=True)


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    parameters = _parameters(args, kwargs)
    parts = loaded("pydantic_ai.models")._instruction_parts_of(argument(args, kwargs, 1, "messages"), parameters)
    parts = [*(parts or ()), loaded("pydantic_ai.messages").InstructionPart(content=text, dynamic=True)]
    return with_argument(args, kwargs, 3, "model_request_parameters", replace(parameters, instruction_parts=parts))


def _without_tools(_call: ModelCall, /, *args: Any, **kwargs: Any) -> Any:
    """The output tools remain."""
    settings = argument(args, kwargs, 2, "model_settings") or {}
    return with_argument(args, kwargs, 2, "model_settings", {**settings, "tool_choice": "none"})


TOOLS = ToolSteering(_substitute, _fallback, _ask)
MODELS = ModelSteering(_answer, _pin, _without_tools)
STREAMS = ModelSteering(_answer_in_events, _pin, _without_tools)
