"""Tool calls, and the capabilities that change their results."""

from typing import Any

from loopwatch._runtime import Call, Patches, StateKey
from loopwatch._runtime.patching.patches import observing, see_attempt
from loopwatch._runtime.steps.calls import FLAGGED
from loopwatch._runtime.steps.guardrails import Rewrite, end_with_rewrites
from loopwatch._runtime.steps.turns import begin_requested_call
from loopwatch.frameworks.pydantic_ai.steering import TOOLS
from loopwatch_core.outcome.exceptions import Raised
from loopwatch_core.text.names import UNKNOWN_TOOL

_WRAPPED_ERRORS = ("ToolRetryError", "ToolFailedError")
_REWRITES = StateKey[list[Rewrite]]()


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module.ToolManager, "execute_tool_call", _begin, _finish, error=_see_error, steer=TOOLS)
    # Only this sees the value, or the exception, before any capability does.
    patches.replace(module.ToolManager, "_raw_execute", observing(_see_attempt))


def patch_capabilities(module: Any, patches: Patches) -> None:
    patches.replace_overrides(module.AbstractCapability, "after_tool_execute", observing(_see_rewrite))


def _begin(_manager: Any, /, validated: Any, **_: Any) -> Call | None:
    asked = validated.call
    name = UNKNOWN_TOOL if validated.tool is None else asked.tool_name
    call = begin_requested_call(name, asked.args, asked.tool_call_id, _function_of(validated.tool))
    if call is not None:
        call.state[_REWRITES] = []
        if not validated.args_valid:
            call.step.raised = Raised("ModelRetry", str(validated.validation_error)[:200])
    return call


def _function_of(tool: Any) -> object:
    while hasattr(tool, "source_tool"):  # toolsets wrap one another's tools
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _see_attempt(call: Call, result: object, error: BaseException | None, *_: Any, **__: Any) -> None:
    cause = _cause_of(error) if error is not None else None
    # Each error of an MCP server becomes a `ModelRetry`, which would blame the model's arguments for an outage.
    if not (type(cause).__name__ == "ModelRetry" and call.step.raised == FLAGGED):
        see_attempt(call, _value_of(result), cause)


def _see_rewrite(
    call: Call, returned: object, error: BaseException | None, capability: Any, /, *_: Any, **options: Any
) -> None:
    given, rewrites = options.get("result"), _REWRITES.of(call)
    if rewrites is None:  # another adapter began the call
        return
    # A capability that holds others returns what the last of them did.
    if error is None and returned is not given and not (rewrites and rewrites[-1].result is _value_of(returned)):
        rule = getattr(capability, "id", None) or type(capability).__name__
        rewrites.append(Rewrite(rule, _value_of(returned)))


def _finish(call: Call, result: object) -> None:
    if call.step.result is None and call.step.raised is None:  # a capability answered in the tool's place
        call.returned(_value_of(result))
    end_with_rewrites(call, call.state[_REWRITES])


def _see_error(call: Call, error: BaseException) -> None:
    if call.step.raised is None:
        call.raised(_cause_of(error))


def _value_of(result: Any) -> object:
    return result.return_value if type(result).__name__ == "ToolReturn" else result


def _cause_of(error: BaseException) -> BaseException:
    return error.__cause__ or error if type(error).__name__ in _WRAPPED_ERRORS else error
