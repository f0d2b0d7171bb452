"""Tool calls."""

from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, Patches, Raise, StateKey, ToolSteering, begin_call, current
from loopwatch._runtime.steps.turns import record_refused_call
from loopwatch.frameworks._common import field, is_a, loaded
from loopwatch.frameworks._steering import fits
from loopwatch_core.formats.exchange import WrittenCall

_TOOLS = StateKey[dict[str, Any]]()  # an agent's, by name


def patch_tools(module: Any, patches: Patches) -> None:
    steer = ToolSteering(_substitute, _fallback)
    patches.trace(module.Tool, "invoke invoke_async", _begin, _finish, error=_see_error, overrides=True, steer=steer)


def patch_requests(module: Any, patches: Patches) -> None:
    patches.after(module, "_resolve_tool_calls", _see_requests)


def _see_requests(resolved: Any, /, messages_with_tool_calls: Any, tools_with_names: Any, **_: Any) -> None:
    if (agent := current()) is not None:
        agent.state[_TOOLS] = tools_with_names
    for refusal in (message.tool_call_result for message in resolved[2]):
        asked = refusal.origin
        record_refused_call(WrittenCall(asked.id or "", asked.tool_name, asked.arguments), refusal.result, False)


def _begin(tool: Any, /, **given: Any) -> Call | None:
    """The agent's state is no argument of the model's."""
    injected = (tool.inputs_from_state or {}).values()
    arguments = {name: value for name, value in given.items() if name not in injected and not is_a(value, "State")}
    arguments.pop("streaming_callback", None)
    return begin_call("tool", tool.name, arguments, function=tool.function or tool.async_function)


def _finish(call: Call, result: object) -> None:
    """An Agent that serves as a tool gives all its messages, and the model gets the last."""
    call.returned(last.text if is_a(last := field(result, "last_message"), "ChatMessage") else result)


def _see_error(call: Call, error: BaseException) -> None:
    call.raised(error.__cause__ or error if is_a(error, "ToolInvocationError") else error)


def _is_plain(tool: Any) -> bool:
    """Whether its result goes to the model as it is, and not through handlers that expect its own form."""
    return not (tool.outputs_to_string or tool.outputs_to_state)


def _substitute(call: Call, text: str, tool: Any, /, **_: Any) -> Any:
    """An error, unless that would end the run, or reach the app's own code."""
    agent = field(call.parent, "source")
    if field(agent, "raise_on_tool_invocation_failure") is False:
        return Raise(loaded("haystack.tools.errors").ToolInvocationError(text, tool_name=tool.name))
    return text if _is_plain(tool) and (agent is not None or not call.ended) else CANNOT


def _fallback(call: Call, name: str, tool: Any, /, **_: Any) -> Any:
    """A hook that asks for a confirmation has been shown the blocked call, and not this one."""
    other, arguments = (_TOOLS.of(call.parent) or {}).get(name), call.arguments_by_name()
    if other is None or arguments is None or field(call.parent, "source", "hooks", "before_tool"):
        return CANNOT
    if not (_is_plain(tool) and _is_plain(other) and fits(call, other.parameters)) or other.inputs_from_state:
        return CANNOT
    if call.is_async:
        return partial(other.invoke_async, **arguments)
    return CANNOT if other.function is None else partial(other.invoke, **arguments)
