"""Tool calls. A step spans the executor's whole handling of a call, and the tool inside it gives the raw value."""

from collections.abc import Iterable
from typing import Any

from loopwatch._runtime import Call, ModelCall, Patches, StateKey, begin_call, current
from loopwatch._runtime.patching.patches import observing, open_call, see_attempt
from loopwatch._runtime.patching.wrappers import Function, Hooks, wrap
from loopwatch._runtime.steps.guardrails import Rewrite, end_with_rewrites, name_of
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.crewai.formats import Asked, native_call, text_call, tool_name
from loopwatch.frameworks.crewai.models import see_completion
from loopwatch.frameworks.crewai.steering import NATIVE, PLANNED, TEXT
from loopwatch_core.text.names import UNKNOWN_TOOL

_REWRITES = StateKey[list[Rewrite]]()


def patch_executor(module: Any, patches: Patches) -> None:
    patches.trace(
        module.AgentExecutor, "_execute_single_native_tool_call", _begin_native, _finish, error=_see_error, steer=NATIVE
    )
    patch_text_calls(module, patches)


def patch_step_executor(module: Any, patches: Patches) -> None:
    patches.trace(module, "execute_single_native_tool_call", _begin_planned, _finish, error=_see_error, steer=PLANNED)
    patch_text_calls(module, patches)


def patch_text_calls(module: Any, patches: Patches) -> None:
    patches.trace(module, "execute_tool_and_check_finality", _begin_text, _finish, error=_see_error, steer=TEXT)


def patch_tools(module: Any, patches: Patches) -> None:
    for tool in (module.BaseTool, module.Tool):
        patches.replace(tool, "run", _watched)
        patches.replace(tool, "arun", _watched)


def patch_structured_tools(module: Any, patches: Patches) -> None:
    patches.replace(module.CrewStructuredTool, "invoke", _watched)
    patches.replace(module.CrewStructuredTool, "ainvoke", _watched)


def patch_hooks(module: Any, patches: Patches) -> None:
    patches.replace(module, "_invoke_hook", observing(_see_hook))


def patch_events(module: Any, patches: Patches) -> None:
    patches.after(module.CrewAIEventsBus, "emit", _see_event)


# The executor's side


def _begin_native(executor: Any, /, tool_call: Any) -> Call | None:
    return _begin_asked(native_call(tool_call), executor.tools)


def _begin_planned(tool_call: Any, *, structured_tools: Any, **_: Any) -> Call | None:
    return _begin_asked(native_call(tool_call), structured_tools)


def _begin_text(agent_action: Any, tools: Any, *_: Any, **__: Any) -> Call | None:
    """A fallback comes with the id of the call that it stands for."""
    return _begin_asked(getattr(agent_action, "loopwatch_asked", None) or text_call(agent_action.text), tools)


def _begin_asked(asked: Asked | None, tools: Iterable[Any] | None) -> Call | None:
    if asked is None:
        return None
    tool = next((tool for tool in tools or () if tool_name(tool.name) == asked.name), None)
    name, function = (UNKNOWN_TOOL, None) if tool is None and tools else (asked.name, _function_of(tool))
    call = begin_call("tool", name, asked.arguments, call_id=asked.call_id, function=function)
    if call is not None:
        call.state[_REWRITES] = []  # what hooks have made of its result
    return call


def _finish(call: Call, outcome: Any) -> None:
    if call.step.result is None and not call.step.blocked_by:  # from the cache, or the text of an error
        call.returned(outcome["result"] if isinstance(outcome, dict) else outcome.result)
    end_with_rewrites(call, call.state[_REWRITES])


def _see_error(call: Call, error: BaseException) -> None:
    """A failure policy or a hook may end the run with an exception of its own, which says less than the cause."""
    if call.step.raised is None and not call.step.blocked_by:
        call.raised(error)


def _see_hook(
    call: Call, changed: bool | None, error: BaseException | None, point: str, hook: Any, context: Any, *_: Any
) -> None:
    if point not in ("pre_tool_call", "post_tool_call"):
        return
    if isinstance(error, Exception):  # all but `HookAborted` are swallowed
        call.blocked(name_of(hook))
    elif changed and _REWRITES.of(call) is not None and not call.step.blocked_by:
        call.state[_REWRITES].append(Rewrite(name_of(hook), context.tool_result))


def _see_event(_future: Any, _bus: Any, source: Any, event: Any) -> None:
    if event.type == "llm_call_completed" and isinstance(model := current(), ModelCall):
        see_completion(model, event)
    elif (call := open_call()) is not None and call.step.kind == "tool":
        # An executor that is older than the patches holds the tool's own `run`, and only this tells.
        if event.type == "tool_usage_error" and isinstance(event.error, Exception):
            call.raised(event.error)
        elif event.type == "tool_failure_detected":  # an unknown tool, arguments that cannot be parsed, a spent quota
            call.flagged()


# The tool's side


def _watched(run: Function) -> Function:
    return wrap(observing(_see_outcome)(run), Hooks(_begin_direct, lambda _call, _result: None))


def _begin_direct(tool: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    """Code may also run a tool by itself, as a flow's method does."""
    name = tool_name(tool.name)
    if open_call(name) is not None:
        return None
    return begin_call("tool", name, [*args, kwargs] if args else kwargs, function=_function_of(tool))


def _see_outcome(call: Call, result: Any, error: BaseException | None, tool: Any, /, *_: Any, **__: Any) -> None:
    is_declared_failure = is_a(result, "ToolFailure")
    see_attempt(call, result.as_agent_message() if is_declared_failure else result, error)
    if is_declared_failure:
        call.flagged()


def _function_of(tool: Any) -> object:
    tool = getattr(tool, "_original_tool", None) or tool
    return getattr(tool, "func", None) or getattr(tool, "_run", None)
