"""Tool calls."""

from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.patching.patches import open_call
from loopwatch._runtime.steps.turns import begin_requested_call
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.llamaindex.memory import finish_retrieval
from loopwatch.frameworks.llamaindex.models import TextProtocol, content_of
from loopwatch.frameworks.llamaindex.runs import agent_named, agent_of_turn, current_handoffs
from loopwatch.frameworks.llamaindex.steering import OFFERED_TOOLS, TOOLS


def patch_agents(module: Any, patches: Patches) -> None:
    _patch_turns(module.BaseWorkflowAgent, patches)


def patch_teams(module: Any, patches: Patches) -> None:
    _patch_turns(module.AgentWorkflow, patches)


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module.AsyncBaseTool, "call acall", _begin_direct_call, _finish_call, overrides=True)


def patch_function_tools(module: Any, patches: Patches) -> None:
    # Only this sees the value before a callback can replace it.
    patches.after(module.FunctionTool, "_parse_tool_output", _see_raw_value)


def _patch_turns(workflow: Any, patches: Patches) -> None:
    patches.run_within(workflow, "run_agent_step", agent_of_turn)
    patches.trace(workflow, "call_tool", _begin_tool, _finish_tool, steer=TOOLS)


def _begin_tool(workflow: Any, /, ctx: Any, ev: Any) -> Call | None:
    holder = handoffs.holder if (handoffs := current_handoffs()) else None
    agent = agent_named(workflow, holder.step.name if holder else "")
    tools = getattr(agent, "tools", None) or ()
    function = next((_function_of(tool) for tool in tools if tool.metadata.name == ev.tool_name), None)
    # A CodeAct agent gets its result as a message of the user's, in which only the words can be looked for.
    call_id = None if is_a(agent, "CodeActAgent") else ev.tool_id
    if holder is not None and isinstance(holder.source, TextProtocol) and call_id:
        known = holder.source.call_ids
        if call_id not in known[-1:]:  # a call that has waited for a person is made again
            known.append(call_id)
    call = begin_requested_call(ev.tool_name, ev.tool_kwargs, call_id, function, holder)
    if call is not None:
        call.state[OFFERED_TOOLS] = tools  # among which a fallback is looked for
    return call


def _function_of(tool: Any) -> Any:
    return getattr(tool, "_real_fn", None)


def _finish_tool(call: Call, event: Any) -> None:
    _finish_call(call, event.tool_output)


def _begin_direct_call(tool: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    if open_call(tool.metadata.name) is not None:
        return None
    kwargs.pop(getattr(tool, "ctx_param_name", None) or "", None)
    name = tool.metadata.name or type(tool).__name__
    return begin_call("tool", name, [*args, kwargs] if args else kwargs, function=_function_of(tool))


def _see_raw_value(blocks: Any, tool: Any, raw_output: Any) -> None:
    if call := open_call(tool.metadata.name):
        call.is_filtered = tool._callback is not None
        first = raw_output[0] if isinstance(raw_output, list) and raw_output else raw_output
        is_content = is_a(first, "BaseNode") or any(first is block for block in blocks[:1])
        call.returned([{"document": content_of([block])} for block in blocks] if is_content else raw_output)


def _finish_call(call: Call, output: Any) -> None:
    if not is_a(output, "ToolOutput"):
        call.returned(output)
    elif output.exception is not None:
        call.raised(output.exception)
    else:
        if output.is_error:
            call.flagged()
        if call.step.result is None:
            raw = output.raw_output
            holds_hits = isinstance(raw, list) and all(is_a(hit, "NodeWithScore") for hit in raw[:1])
            finish_retrieval(call, raw if holds_hits else content_of(output.blocks))
