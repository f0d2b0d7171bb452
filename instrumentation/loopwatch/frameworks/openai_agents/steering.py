"""How the OpenAI Agents SDK takes a substitute result, a fallback, a question, a final answer and pinned text."""

from dataclasses import replace
from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, Interrupt, ModelCall, ModelSteering, ToolSteering
from loopwatch.frameworks._clients import responses
from loopwatch.frameworks._common import field, loaded
from loopwatch.frameworks._steering import appended, argument, fits, with_argument

# Function tools


def _substitute(_call: Call, text: str, executor: Any, /, *, task_state: Any, tool_call: Any, **_: Any) -> str:
    key = id(task_state.tool_run)
    executor.schema_bypassed_tool_runs.add(key)  # as for the SDK's own errors, which fit no tool's output type
    if (item := executor.output_items_by_tool_run.get(key)) is not None:  # the run holds this very object already
        item.output, item.raw_item = text, loaded("agents.items").ItemHelpers.tool_call_output_item(tool_call, text)
    return text


def _fallback(call: Call, name: str, executor: Any, /, *, task_state: Any, tool_call: Any, **_: Any) -> Any:
    other = next((tool for tool in executor.available_function_tools if tool.name == name), None)
    # An approval would be recorded for the call that the model made, and so for the blocked tool.
    if other is None or other.needs_approval or not fits(call, other.params_json_schema):
        return CANNOT
    return partial(_run_instead, executor, task_state, other, tool_call.model_copy(update={"name": name}))


async def _run_instead(executor: Any, task_state: Any, tool: Any, request: Any) -> Any:
    """The SDK has bound the call's id to the blocked tool, and must find it so again afterwards."""
    records = executor.context_wrapper._tool_invocations
    bound = records.pop(request.call_id, None)
    task_state.tool_run._approval_evaluation = None
    try:
        return await executor._run_single_tool(task_state=task_state, func_tool=tool, tool_call=request)
    finally:
        used = records.pop(request.call_id, None)
        if bound is not None:
            records[request.call_id] = bound
            if used is not None:
                bound.executed, bound.completed = used.executed, used.completed


def _ask(_call: Call, _question: Any, executor: Any, /, *, func_tool: Any, tool_call: Any, **_: Any) -> Any:
    sdk, context = loaded("agents.run_internal.tool_execution"), executor.context_wrapper
    place = {
        "tool_namespace": sdk.get_tool_call_namespace(tool_call),
        "tool_lookup_key": sdk.get_function_tool_lookup_key_for_tool(func_tool),
    }
    origin = sdk.get_function_tool_origin(func_tool)
    item = sdk.ToolApprovalItem(executor.public_agent, tool_call, tool_name=func_tool.name, tool_origin=origin, **place)
    status = context.get_approval_status(func_tool.name, tool_call.call_id, current_invocation=item, **place)
    if status is None:
        raise Interrupt(sdk.FunctionToolResult(tool=func_tool, output=None, run_item=item))
    return status or context.get_rejection_message(func_tool.name, tool_call.call_id, existing_pending=item, **place)


# Custom, shell and patch tools


def _substitute_action(_call: Call, text: str, _action: type, /, *, agent: Any, call: Any, **_: Any) -> Any:
    items, request = loaded("agents.items"), call.tool_call
    kind, call_id = (field(request, name) for name in ("type", "call_id"))
    raw: dict[str, Any] = {"type": f"{kind}_output", "call_id": call_id, "output": text}
    if kind == "shell_call":
        raw["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]
    elif kind == "apply_patch_call":
        raw["status"] = "failed"
    items.ItemHelpers.copy_tool_call_caller(request, raw)
    return items.ToolCallOutputItem(agent=agent, output=text, raw_item=raw)


# Models


def _can_answer(args: Any, kwargs: Any) -> bool:
    schema = argument(args, kwargs, 5, "output_schema")
    is_kept_by_provider = kwargs.get("previous_response_id") or kwargs.get("conversation_id")
    return not is_kept_by_provider and (schema is None or schema.is_plain_text())


def _reply(text: str) -> dict[str, Any]:
    """With the id that the SDK takes out before it sends an item to the provider."""
    return responses.reply_of(text, "", loaded("agents.models.fake_id").FAKE_RESPONSES_ID)


def _typed(name: str, value: object) -> Any:
    return loaded("openai._models").construct_type(type_=getattr(loaded("openai.types.responses"), name), value=value)


def _answer(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    if not _can_answer(args, kwargs):
        return CANNOT
    output = _typed("Response", _reply(text)).output
    return loaded("agents.items").ModelResponse(output=output, usage=loaded("agents.usage").Usage(), response_id=None)


def _answer_in_events(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    if not _can_answer(args, kwargs):
        return CANNOT
    return [_typed("ResponseStreamEvent", event) for event in responses.events_of(_reply(text))]


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    instructions = argument(args, kwargs, 1, "system_instructions")
    return with_argument(args, kwargs, 1, "system_instructions", appended(instructions, text))


def _without_tools(_call: ModelCall, /, *args: Any, **kwargs: Any) -> Any:
    if not (argument(args, kwargs, 4, "tools") or argument(args, kwargs, 6, "handoffs")):
        return args, kwargs
    settings = argument(args, kwargs, 3, "model_settings")
    return with_argument(args, kwargs, 3, "model_settings", replace(settings, tool_choice="none"))


TOOLS = ToolSteering(_substitute, _fallback, _ask)
ACTIONS = ToolSteering(_substitute_action)
MODELS = ModelSteering(_answer, _pin, _without_tools)
STREAMS = ModelSteering(_answer_in_events, _pin, _without_tools)
