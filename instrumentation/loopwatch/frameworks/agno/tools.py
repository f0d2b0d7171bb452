"""Tool calls, with the hooks around them."""

import functools
import inspect
from dataclasses import dataclass
from typing import Any

from loopwatch._faults import guarded
from loopwatch._runtime import CANNOT, Call, Patches, StateKey, ToolSteering, current
from loopwatch._runtime.patching.patches import observed, open_call, see_attempt
from loopwatch._runtime.patching.wrappers import Function, Hooks, wrap_by_result
from loopwatch._runtime.steps.guardrails import Rewrite, answered_instead, end_with_rewrites, name_of
from loopwatch._runtime.steps.turns import begin_requested_call, record_refused_call
from loopwatch.frameworks._common import is_a, loaded
from loopwatch.frameworks._steering import fits
from loopwatch_core.formats.fields import text_field
from loopwatch_core.formats.openai_chat import calls_in


@dataclass(slots=True)
class _Hooked:
    hooks: list[Any]
    value: object = None  # the function's own
    has_run: bool = False


_HOOKED = StateKey[_Hooked]()
_FUNCTIONS = StateKey[dict[str, Any]]()  # an agent's, by name
_YIELDED = StateKey[list[str]]()
_WAITS = ("requires_confirmation", "requires_user_input", "external_execution")


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module.FunctionCall, "execute aexecute", _begin, _finish, steer=ToolSteering(_substitute, _fallback))
    patches.after(module.FunctionCall, "_execute _aexecute", _follow_generator)
    patches.replace(module.FunctionCall, "_build_hook_args", _seeing_value)
    # It keeps only the text of a tool's exception, and hands the exception itself to this.
    patches.after(module, "log_exception", _see_exception)


def patch_requests(module: Any, patches: Patches) -> None:
    patches.after(module.Model, "get_function_calls_to_run", _see_requests)


def _see_requests(
    to_run: list[Any], _model: Any, /, assistant_message: Any, messages: Any, functions: Any = None
) -> None:
    """Agno answers by itself a call that names no tool, or whose arguments it cannot read."""
    if (agent := current()) is None:
        return
    agent.state[_FUNCTIONS], running = functions or {}, {each.call_id for each in to_run}
    for asked in calls_in(assistant_message):
        if asked.call_id not in running:
            told = next((each.content for each in reversed(messages) if each.tool_call_id == asked.call_id), None)
            record_refused_call(asked, told, is_known=asked.name in (functions or ()))


def _yields(request: Any) -> bool:
    function = inspect.unwrap(request.function.entrypoint)
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _begin_call(request: Any) -> Call | None:
    function = request.function
    return begin_requested_call(function.name, request.arguments, request.call_id, inspect.unwrap(function.entrypoint))


def _begin(request: Any) -> Call | None:
    call = None if _yields(request) else _begin_call(request)
    if call is not None and request.function.tool_hooks:
        call.state[_HOOKED] = _Hooked(request.function.tool_hooks)
    return call


def _value_of(result: Any) -> object:
    return result.content if is_a(result, "ToolResult") else result


def _see_exception(_: None, error: object = None, *__: Any, **___: Any) -> None:
    if isinstance(error, BaseException) and (call := open_call()) is not None:
        call.raised(error)


def _finish(call: Call, outcome: Any) -> None:
    hooked, value, rewrites = _HOOKED.of(call), _value_of(outcome.result), []
    rule = " or ".join(map(name_of, hooked.hooks)) if hooked else ""
    if outcome.status != "success":
        call.returned(outcome.error)
        call.flagged()
    elif hooked is None:
        call.returned(value)
    elif not hooked.has_run:
        answered_instead(call, rule, value)
    elif value is not hooked.value:
        rewrites = [Rewrite(rule, value)]
    end_with_rewrites(call, rewrites)


def _seeing_value(build: Function) -> Function:
    """The last hook is the one that calls the function."""

    @functools.wraps(build)
    def wrapper(request: Any, hook: Any, name: str, call_next: Function, *args: Any, **kwargs: Any) -> Any:
        if (call := open_call()) and (hooked := _HOOKED.of(call)) and hook is hooked.hooks[-1]:
            call_next = observed(call_next, functools.partial(_see_value, call, hooked))
        return build(request, hook, name, call_next, *args, **kwargs)

    return wrapper


@guarded
def _see_value(call: Call, hooked: _Hooked, result: object, error: BaseException | None, *_: Any) -> None:
    hooked.value, hooked.has_run = _value_of(result), True
    see_attempt(call, hooked.value, error)


def _follow_generator(outcome: Any, request: Any) -> None:
    """Such a tool runs only when Agno reads it, as a team's member does."""
    if outcome.status == "success" and _yields(request):
        made = outcome.result
        hooks = Hooks(functools.partial(_begin_yielding, request), _finish_yielding, _see_item)
        request.result = outcome.result = wrap_by_result(lambda: made, hooks)()


def _begin_yielding(request: Any) -> Call | None:
    if (call := _begin_call(request)) is not None:
        call.state[_YIELDED] = []
    return call


def _see_item(call: Call, item: Any) -> None:
    """Of a member's events, Agno keeps the content."""
    if (yielded := _YIELDED.of(call)) is not None:
        kind = text_field(item, "event")
        yielded.append(str(item) if not kind else str(item.content or "") if kind.endswith("RunContent") else "")


def _finish_yielding(call: Call, _: None) -> None:
    call.returned("".join(call.state[_YIELDED]))


def _substitute(_call: Call, text: str, request: Any, /) -> Any:
    request.result, request.error = None, text
    return loaded("agno.tools.function").FunctionExecutionResult(status="failure", error=text)


def _fallback(call: Call, name: str, request: Any, /) -> Any:
    other = (_FUNCTIONS.of(call.parent) or {}).get(name)
    if other is None or any(getattr(other, each) for each in _WAITS) or not fits(call, other.parameters):
        return CANNOT
    is_async = inspect.iscoroutinefunction(other.entrypoint)
    if is_async and not call.is_async:
        return CANNOT
    instead = request.model_copy(update={"function": other})

    def taken(outcome: Any) -> Any:
        request.result, request.error = instead.result, instead.error
        return outcome

    async def awaiting() -> Any:
        return taken(await instead.aexecute())

    return awaiting if is_async else lambda: taken(instead.execute())
