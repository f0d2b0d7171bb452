"""Tool calls."""

import inspect
import json
from functools import partial
from typing import Any

from loopwatch._runtime import CANNOT, Call, Patches, ToolSteering, begin_call, current
from loopwatch._runtime.steps.turns import record_refused_call
from loopwatch.frameworks._steering import takes
from loopwatch.frameworks.dspy.runs import SUBMIT, tools_of
from loopwatch_core.formats.exchange import WrittenCall


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module.Tool, "__call__ acall", _begin, error=_see_error, steer=ToolSteering(_substitute, _fallback))


def patch_requests(module: Any, patches: Patches) -> None:
    patches.after(module.ReAct, "_execute_tool_calls _aexecute_tool_calls", _see_results)


def _begin(tool: Any, /, **arguments: Any) -> Call | None:
    if tool.name == SUBMIT and tools_of(current()).get(SUBMIT) is tool:
        return None
    return begin_call("tool", tool.name, arguments, function=tool.func)


def _see_error(call: Call, error: BaseException) -> None:
    """ReAct shows the model a few frames of the traceback, and our wrapper's is not to take the place of one."""
    call.raised(error)
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


def _see_results(outcome: Any, agent: Any, /, tool_calls: Any) -> None:
    for asked, result in zip(tool_calls.tool_calls, outcome[0].tool_call_results, strict=True):
        if asked.name not in agent.tools:
            record_refused_call(WrittenCall("", asked.name, asked.args), result.value, is_known=False)


def _substitute(call: Call, text: str, /, *_: Any, **__: Any) -> object:
    """The app's own code may well test for None."""
    return CANNOT if call.ended and not call.step.call_id else json.loads(text)


def _fallback(call: Call, name: str, _tool: Any, /, **arguments: Any) -> object:
    other = tools_of(call.parent).get(name)
    if other is None or not takes(other.func, arguments):
        return CANNOT
    if call.is_async:
        return partial(other.acall, **arguments)
    return CANNOT if inspect.iscoroutinefunction(other.func) else partial(other, **arguments)
