"""Tool calls, and the middleware around them."""

from dataclasses import dataclass, field
from typing import Any

from loopwatch._runtime import Call, Patches, StateKey, begin_call
from loopwatch._runtime.patching.patches import observing, open_call, see_attempt
from loopwatch._runtime.patching.wrappers import Function, Hooks, wrap
from loopwatch._runtime.steps.guardrails import Rewrite, answered_instead, end_with_rewrites, name_of
from loopwatch.frameworks._common import is_a, loaded
from loopwatch.frameworks.agent_framework.models import as_result
from loopwatch.frameworks.agent_framework.steering import TOOLS
from loopwatch_core.text.names import UNKNOWN_TOOL

_APPROVAL = "function_approval_request"


@dataclass(slots=True)
class _ToolState:
    answered: bool = False  # by the tool, or by middleware in its place
    passed_on: object = None  # the result, as the next middleware gets it
    rewrites: list[Rewrite] = field(default_factory=list)


_STATE = StateKey[_ToolState]()


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module, "_auto_invoke_function", _begin_asked, _finish_asked, error=_see_error, steer=TOOLS)
    patches.replace(module.FunctionTool, "invoke", _watched)
    # These see the value before it becomes text, and the exception before it becomes "Function failed".
    patches.replace(module.FunctionTool, "_invoke_function", observing(_see_raw_outcome))
    patches.replace(module, "_function_execution_error_result", observing(_see_handled_error))
    patches.after(module, "_try_execute_function_call_groups", _see_approvals)


def patch_middleware(module: Any, patches: Patches) -> None:
    patches.replace(module.MiddlewareWrapper, "process", observing(_see_middleware))
    patches.replace_overrides(module.FunctionMiddleware, "process", observing(_see_middleware))


# Calls that a model asked for


def _begin_asked(function_call_content: Any, *_: Any, tool_map: Any, **__: Any) -> Call | None:
    asked = function_call_content
    if asked.type != "function_call":  # it has been approved
        asked = asked.function_call
        if asked is None or asked.name not in tool_map:  # the provider runs it
            return None
    call = _begin(asked, getattr(tool_map.get(asked.name), "func", None), is_declared=asked.name in tool_map)
    if call is not None:
        call.state[_STATE] = _ToolState()
    return call


def _begin(asked: Any, function: object = None, is_declared: bool = True) -> Call | None:
    name = asked.name or "" if is_declared else UNKNOWN_TOOL
    return begin_call("tool", name, asked.arguments or {}, call_id=asked.call_id, function=function)


def _finish_asked(call: Call, content: Any) -> None:
    if content.type == _APPROVAL:
        call.paused()
    elif content.exception is not None and call.step.raised is None:  # an unknown tool, or refused arguments
        call.returned(content.result)
        call.flagged()
    end_with_rewrites(call, call.state[_STATE].rewrites)


def _see_error(call: Call, error: BaseException) -> None:
    """Middleware that ends the loop after the call was answered takes nothing from its verdict."""
    if not (call.state[_STATE].answered and _is_termination(error)):
        call.raised(error)
    end_with_rewrites(call, call.state[_STATE].rewrites)


def _is_termination(error: BaseException | None) -> bool:
    return is_a(error, "MiddlewareTermination")


def _see_handled_error(call: Call, _content: Any, _error: Any, /, _asked: Any, _name: str, cause: Any, *_: Any) -> None:
    call.raised(cause)


def _see_approvals(outcome: Any, custom_args: Any, function_calls: Any, tools: Any, *_: Any, **__: Any) -> None:
    """A tool that always needs approval is not invoked at all."""
    for asked in (content.function_call for group in outcome[0] for content in group if content.type == _APPROVAL):
        tool = loaded("agent_framework._tools")._get_tool_map(tools).get(asked.name)
        if tool is not None and tool.approval_mode == "always_require" and (call := _begin(asked)):
            call.paused()
            call.end()


# The tool itself


def _watched(invoke: Function) -> Function:
    return wrap(observing(_see_invoked)(invoke), Hooks(_begin_direct, lambda _call, _result: None))


def _begin_direct(tool: Any, /, *, arguments: Any = None, **keywords: Any) -> Call | None:
    """Code may also invoke a tool by itself."""
    if open_call(tool.name) is not None:
        return None
    given = {name: value for name, value in keywords.items() if name not in ("context", "tool_call_id")}
    return begin_call("tool", tool.name, given if arguments is None else arguments, function=tool.func)


def _see_raw_outcome(call: Call, result: Any, error: BaseException | None, /, *_: Any, **__: Any) -> None:
    see_attempt(call, as_result(result), error)


def _see_invoked(call: Call, contents: Any, error: BaseException | None, /, *_: Any, **__: Any) -> None:
    if error is not None:
        call.raised(error)
    if _STATE.of(call) is not None:
        call.state[_STATE].answered, call.state[_STATE].passed_on = True, as_result(contents)


# Middleware, which returns from the innermost outwards


def _see_middleware(
    call: Call, _none: None, error: BaseException | None, middleware: Any, /, context: Any, *_: Any, **__: Any
) -> None:
    state = _STATE.of(call)
    is_ours = getattr(getattr(context, "function", None), "name", "") == call.step.name
    if state is None or not is_ours or (error is not None and not _is_termination(error)):
        return
    if getattr(context.result, "type", None) == _APPROVAL:
        return
    rule, result = name_of(middleware), as_result(context.result)
    if state.answered:
        if result is not state.passed_on and not (isinstance(result, str) and result == state.passed_on):
            state.rewrites.append(Rewrite(rule, result))
    elif result is not None:
        state.answered = True
        answered_instead(call, rule, result)
    elif error is None:  # it let the call go no further, and said nothing
        state.answered = True
        call.blocked(rule)
    state.passed_on = result
