"""Tool calls, and the callbacks and plugins around them."""

from dataclasses import dataclass, field
from typing import Any

from loopwatch._runtime import Call, Patches, StateKey, begin_call
from loopwatch._runtime.patching.patches import observing, see_attempt
from loopwatch._runtime.steps.guardrails import Rewrite, answered_instead, end_with_rewrites, name_of
from loopwatch.frameworks.google_adk.steering import ASKED, NODES
from loopwatch_core.formats.gemini import provider_id


@dataclass(slots=True)
class _CallbackState:
    tool: Any
    context: Any
    callback: str = ""  # the one that ran last, and so the one whose answer counts
    rewrites: list[Rewrite] = field(default_factory=list)


_STATE = StateKey[_CallbackState]()


def patch_batches(module: Any, patches: Patches) -> None:
    patches.trace(module, "_execute_single_prepared_call_async", _begin_asked, _finish_asked, steer=ASKED)


def patch_tool_nodes(module: Any, patches: Patches) -> None:
    patches.trace(module._ToolNode, "_run_tool_with_plugin_callbacks", _begin_node, _finish, steer=NODES)


def patch_tools(module: Any, patches: Patches) -> None:
    patches.replace_overrides(module.BaseTool, "run_async", observing(_see_outcome))


def patch_caller(module: Any, patches: Patches) -> None:
    patches.replace(module, "_run_callbacks", observing(_see_callbacks))


def patch_callbacks(module: Any, patches: Patches) -> None:
    patches.replace(module, "_invoke_callback", observing(_see_callback))


def patch_plugins(module: Any, patches: Patches) -> None:
    patches.replace(module.PluginManager, "_run_callbacks", observing(_see_plugins))


def _begin_asked(invocation_context: Any, prepared_call: Any, *_: Any, **__: Any) -> Call | None:
    call_id = provider_id(prepared_call.function_call.id or "") or None
    call = _begin(prepared_call.tool, prepared_call.function_args, prepared_call.tool_context, call_id)
    if call is not None and prepared_call.tool_lookup_error is not None:
        call.raised(prepared_call.tool_lookup_error)
    return call


def _begin_node(node: Any, /, *, ctx: Any, args: Any) -> Call | None:
    return _begin(node.tool, args, ctx, None)


def _begin(tool: Any, arguments: Any, context: Any, call_id: str | None) -> Call | None:
    call = begin_call("tool", tool.name, arguments, call_id=call_id, function=getattr(tool, "func", None))
    if call is not None:
        call.state[_STATE] = _CallbackState(tool, context)
    return call


def _finish_asked(call: Call, event: Any) -> None:
    if event is None:  # a long-running tool, whose result comes later
        call.paused()
    _finish(call, event)


def _finish(call: Call, result: Any) -> None:
    context = call.state[_STATE].context
    actions, confirmation = context.actions, context.tool_confirmation
    is_declined = confirmation is not None and not confirmation.confirmed
    if actions.requested_tool_confirmations or actions.requested_auth_configs or is_declined or _is_a_request(result):
        call.paused()
    if actions.transfer_to_agent:
        call.handed_off()
    end_with_rewrites(call, call.state[_STATE].rewrites)


def _is_a_request(result: Any) -> bool:
    """In a workflow, a tool's node asks for a confirmation by returning this."""
    return type(result).__name__ == "RequestInput"


def _see_outcome(call: Call, result: Any, error: BaseException | None, tool: Any, /, *_: Any, **__: Any) -> None:
    if _STATE.of(call) is not None and call.state[_STATE].tool is tool:
        see_attempt(call, result, error)


def _see_callback(call: Call, _result: Any, _error: Any, callback: Any, /, *_: Any, **__: Any) -> None:
    if _STATE.of(call) is not None:
        call.state[_STATE].callback = name_of(callback)


def _see_callbacks(call: Call, answer: Any, _error: Any, /, *_: Any, **given: Any) -> None:
    if answer is not None and _STATE.of(call) is not None:
        _see_answer(call, call.state[_STATE].callback, answer, "tool_response" in given, given.get("tool_response"))


def _see_plugins(call: Call, answer: Any, _error: Any, manager: Any, /, callback_name: str, **given: Any) -> None:
    is_around_tool = callback_name in ("before_tool_callback", "after_tool_callback")
    if answer is not None and is_around_tool and _STATE.of(call) is not None:
        # The manager does not say which of them answered.
        names = [plugin.name for plugin in manager.plugins if _overrides(plugin, callback_name)]
        _see_answer(call, " or ".join(names), answer, "result" in given, given.get("result"))


def _overrides(plugin: Any, method: str) -> bool:
    return not getattr(getattr(plugin, method), "__qualname__", "").startswith("BasePlugin.")


def _see_answer(call: Call, rule: str, answer: Any, has_run: bool, result: Any) -> None:
    if not has_run:
        answered_instead(call, rule, answer)
    elif answer is not result:
        call.state[_STATE].rewrites.append(Rewrite(rule, answer))
