"""Function tools, and custom, shell and patch tools."""

from functools import partial
from typing import Any

from loopwatch._runtime import Call, Patches, StateKey, current
from loopwatch._runtime.steps.turns import begin_requested_call
from loopwatch.frameworks._common import field, loaded, see_handled_error
from loopwatch.frameworks.openai_agents.steering import ACTIONS, TOOLS
from loopwatch_core.formats.openai_responses import output_of
from loopwatch_core.text.names import UNKNOWN_TOOL

# The class that runs each kind of built-in tool, and the field of its `call` that holds the tool.
_ACTIONS = {
    "ApplyPatchAction": "apply_patch_tool",
    "CustomToolAction": "custom_tool",
    "LocalShellAction": "local_shell_tool",
    "ShellAction": "shell_tool",
}

TOOL = StateKey[Any]()  # the SDK's object for a call's tool


def patch_tools(patches: Patches) -> None:
    execution, actions = loaded("agents.run_internal.tool_execution"), loaded("agents.run_internal.tool_actions")
    executor = execution._FunctionToolBatchExecutor
    patches.trace(executor, "_run_single_tool", _begin_tool, _finish_tool, error=_fail_tool, steer=TOOLS)
    patches.after(execution, "_invoke_function_tool_with_metadata", _see_raw_value)
    for module in (loaded("agents.tool"), execution):
        patches.after(module, "maybe_invoke_function_tool_failure_error_function", _see_handled_error)
    patches.after(loaded("agents.exceptions").ToolTimeoutError, "__init__", see_handled_error)
    patches.after(loaded("agents.run_internal.turn_resolution"), "_build_tool_not_found_output_items", _see_unknown)
    for action, tool_field in _ACTIONS.items():
        begin = partial(_begin_action, tool_field)
        patches.trace(getattr(actions, action), "execute", begin, _finish_action, steer=ACTIONS)
    patches.after(actions, "format_shell_error", see_handled_error)


def _begin_tool(_executor: Any, /, *, func_tool: Any, tool_call: Any, **_: Any) -> Call | None:
    function = getattr(func_tool, "__wrapped__", None)
    call = begin_requested_call(func_tool.name, tool_call.arguments, tool_call.call_id, function)
    if call is not None:
        call.state[TOOL] = func_tool
    return call


def _call_of(tool: Any) -> Call | None:
    call = current()
    return call if isinstance(call, Call) and TOOL.of(call) is tool else None


def _see_raw_value(result: Any, *, function_tool: Any, **_: Any) -> None:
    # After an exception, the output is the SDK's sentence about it.
    if (call := _call_of(function_tool)) and call.step.raised is None:
        call.returned(result.output)


def _see_handled_error(_sentence: str | None, *, function_tool: Any, error: BaseException, **_: Any) -> None:
    if (call := _call_of(function_tool)) and call.step.raised is None:
        call.raised(error)


def _finish_tool(call: Call, result: Any) -> None:
    if type(result).__name__ == "FunctionToolResult" and not call.step.blocked_by:
        call.paused()  # it waits for a person's approval, or was refused it


def _fail_tool(call: Call, error: BaseException) -> None:
    is_wrapped = type(error).__name__ == "UserError" and error.__cause__ is not None
    call.raised(error.__cause__ or error if is_wrapped else error)


def _see_unknown(refusals: Any, *, calls: Any, **_: Any) -> None:
    for unknown, refusal in zip(calls, refusals, strict=True):
        if call := begin_requested_call(UNKNOWN_TOOL, unknown.tool_call.arguments, unknown.tool_call.call_id):
            call.flagged()
            call.returned(refusal.output)
            call.end()


def _begin_action(tool_field: str, _action: type, /, *, call: Any, **_: Any) -> Call | None:
    request = call.tool_call
    arguments = field(request, "input") or field(request, "action") or field(request, "operation")
    return begin_requested_call(getattr(call, tool_field).name, arguments, field(request, "call_id"))


def _finish_action(call: Call, item: Any) -> None:
    if type(item).__name__ == "ToolApprovalItem":
        call.paused()
        return
    if field(item.raw_item, "status") == "failed":
        call.flagged()
    call.returned(output_of(item.raw_item) or "")
