"""Tool calls: those that an assistant's model asked for, and those that other code makes."""

from typing import Any

from loopwatch._runtime import Call, Patches, StateKey
from loopwatch._runtime.patching.patches import open_call
from loopwatch._runtime.steps.turns import begin_requested_call
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.autogen.steering import ASKED, TOOLS, WORKBENCHES, tool_in

_LATEST = StateKey[Any]()  # item of a stream
_ASKED_ID = StateKey[str]()  # of a call that a model asked for


def patch_assistants(module: Any, patches: Patches) -> None:
    patches.trace(module.AssistantAgent, "_execute_tool_call", _begin_asked, _finish_asked, steer=ASKED)


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseTool, "run_json", _begin_tool, _finish_tool, overrides=True, steer=TOOLS)
    patches.trace(module.BaseStreamTool, "run_json_stream", _begin_tool, _finish_tool_stream, each=_keep_latest)
    patches.after(module.BaseTool, "return_value_as_string", _see_raw_value, overrides=True)


def patch_static_workbenches(module: Any, patches: Patches) -> None:
    patches.after(module.StaticWorkbench, "_format_errors", _see_handled_error)


def patch_workbenches(module: Any, patches: Patches) -> None:
    patches.trace(
        module.Workbench, "call_tool", _begin_workbench_call, _finish_workbench_call, overrides=True, steer=WORKBENCHES
    )


# Calls that an assistant's model asked for


def _begin_asked(tool_call: Any, workbench: Any, handoff_tools: Any, *_: Any, **__: Any) -> Call | None:
    function = _function_of(tool_in(workbench, tool_call.name))
    call = begin_requested_call(tool_call.name, tool_call.arguments, tool_call.id, function)
    if call is not None:
        call.state[_ASKED_ID] = tool_call.id
        if any(tool.name == tool_call.name for tool in handoff_tools):
            call.handed_off()
    return call


def _function_of(tool: Any) -> object:
    return getattr(tool, "_func", None) or getattr(tool, "run", None)


def _asked_call() -> Call | None:
    call = open_call()
    return call if _ASKED_ID.of(call) is not None else None


def _see_raw_value(_text: str, _tool: Any, /, value: Any) -> None:
    if (call := _asked_call()) and call.step.result is None:
        _finish_tool(call, value)


def _see_handled_error(_text: str, _workbench: Any, /, error: BaseException) -> None:
    if call := _asked_call():
        call.raised(error)


def _finish_asked(call: Call, outcome: Any) -> None:
    """Without a raw value, the tool was a server's, or none was reached, as with bad JSON or an unknown name."""
    result = outcome[1]
    if call.step.result is None and call.step.raised is None:
        call.returned(result.content)
    if result.is_error:
        call.flagged()


# Calls from other code


def _begin_call(name: str, arguments: Any, call_id: str | None, function: object = None) -> Call | None:
    if (asked := _asked_call()) is not None and call_id == asked.state[_ASKED_ID]:
        return None
    return begin_requested_call(name, arguments, call_id, function)


def _begin_tool(
    tool: Any, /, args: Any = None, cancellation_token: Any = None, call_id: str | None = None, **_: Any
) -> Call | None:
    return _begin_call(tool.name, args, call_id, _function_of(tool))


def _finish_tool(call: Call, value: Any) -> None:
    if is_a(value, "TaskResult"):  # a sub-agent's whole transcript, with any failure that it got over
        value = value.messages[-1].to_text() if value.messages else ""
    call.returned(value)


def _keep_latest(call: Call, item: Any) -> None:
    call.state[_LATEST] = item


def _finish_tool_stream(call: Call, _: None) -> None:
    _finish_tool(call, _LATEST.of(call))


def _begin_workbench_call(
    workbench: Any,
    /,
    name: str,
    arguments: Any = None,
    cancellation_token: Any = None,
    call_id: str | None = None,
    **_: Any,
) -> Call | None:
    # That kind calls tools, which show their raw values.
    return None if is_a(workbench, "StaticWorkbench") else _begin_call(name, arguments, call_id)


def _finish_workbench_call(call: Call, result: Any) -> None:
    if result.is_error:
        call.flagged()
    if call.step.result is None:
        call.returned(result.to_text(replace_image="[image]"))
