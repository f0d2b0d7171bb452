"""Tool calls, from a ToolCallingAgent or from code, and managed agents."""

from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.patching.patches import open_call
from loopwatch._runtime.steps.turns import begin_requested_call
from loopwatch.frameworks.smolagents.runs import cause_of, current_transcript
from loopwatch.frameworks.smolagents.steering import ASKED, FINAL, IN_CODE
from loopwatch.frameworks.smolagents.transcript import REQUEST
from loopwatch_core.text.names import UNKNOWN_TOOL


def patch_calls(module: Any, patches: Patches) -> None:
    patches.trace(module.MultiStepAgent, "__call__", _begin_delegation, steer=IN_CODE)
    patches.trace(
        module.ToolCallingAgent, "execute_tool_call", _begin_requested, _finish_requested, error=_fail_call, steer=ASKED
    )


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module.Tool, "__call__", _begin_tool, overrides=True, steer=IN_CODE)
    # Only this sees a None from a tool of the type "string" before it becomes "None".
    patches.after(module, "handle_agent_output_types", _see_raw_value)


def _begin_requested(agent: Any, /, tool_name: str, arguments: Any) -> Call | None:
    if tool_name == FINAL:
        return None
    asked = transcript.claim(tool_name, arguments) if (transcript := current_transcript()) else None
    function = getattr(agent.tools.get(tool_name), "forward", None)
    name = tool_name if tool_name in agent.tools or tool_name in agent.managed_agents else UNKNOWN_TOOL
    call = begin_requested_call(name, arguments, asked.request.id if asked else None, function)
    if call is not None:
        call.state[REQUEST] = asked
    return call


def _finish_requested(call: Call, value: Any) -> None:
    if call.step.result is None:
        call.returned(value)


def _fail_call(call: Call, error: BaseException) -> None:
    if (asked := REQUEST.of(call)) is not None:
        asked.error = error
    call.raised(cause_of(error))


def _begin_tool(tool: Any, /, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Call | None:
    """For a call from code, the model's or the program's."""
    if tool.name == FINAL or open_call(tool.name) is not None:
        return None
    return begin_call("tool", tool.name, dict(zip(tool.inputs, args, strict=False)) | kwargs, function=tool.forward)


def _begin_delegation(agent: Any, /, task: Any = None, **_: Any) -> Call | None:
    """A managed agent that the model's code calls is a tool, as it is for a ToolCallingAgent."""
    if current_transcript() is None or not agent.name:
        return None
    return begin_call("tool", agent.name, {"task": task})


def _see_raw_value(_converted: Any, output: Any, *_: Any, **__: Any) -> None:
    if (call := open_call()) is not None:
        call.returned(output)
