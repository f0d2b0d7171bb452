"""How AutoGen takes a substitute result, a fallback, a final answer and pinned text. A tool cannot pause an agent."""

from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

from loopwatch import _faults
from loopwatch._runtime import CANNOT, Agent, Call, ModelCall, ModelSteering, Operation, StateKey, ToolSteering, current
from loopwatch._runtime.breakers.enforcement import RunEnded
from loopwatch._runtime.patching.wrappers import Function
from loopwatch._runtime.steering import Args, Instead, Kwargs, Proceed
from loopwatch.frameworks._common import is_a, loaded
from loopwatch.frameworks._steering import Replay, appended, argument, fits, with_argument, with_no_tool_choice


@dataclass(frozen=True)
class _Ending:
    """The state of each team whose run a breaker has ended."""

    message: str


_ENDING = StateKey[_Ending]()


def tool_in(workbenches: Any, name: str) -> Any:
    """Only a static workbench shows its tools without being awaited."""
    return next((tool for bench in workbenches for tool in _tools_of(bench) if tool.name == name), None)


def _tools_of(workbench: Any) -> Any:
    tools = getattr(workbench, "_tools", None)
    return [tool for tool in tools if hasattr(tool, "run_json")] if isinstance(tools, list) else ()


# Calls that an assistant's model asked for


class _AskedSteering(ToolSteering):
    async def before_async(self, operation: Call, args: Args, kwargs: Kwargs) -> Instead | Proceed:
        try:
            return await super().before_async(operation, args, kwargs)
        except RunEnded:
            _close_events(args, kwargs)
            raise


@_faults.guarded
def _close_events(args: Args, kwargs: Kwargs) -> None:
    """The agent reads its calls' events until this mark, and would wait for ever without it."""
    argument(args, kwargs, 5, "stream").put_nowait(None)


def _substitute(
    _call: Call, text: str, /, tool_call: Any, workbench: Any, handoff_tools: Any, *_: Any, **__: Any
) -> Any:
    if any(tool.name == tool_call.name for tool in handoff_tools):  # the agent hands off whatever the result
        return CANNOT
    result = _models().FunctionExecutionResult(content=text, name=tool_call.name, call_id=tool_call.id, is_error=True)
    return tool_call, result


def _fallback(call: Call, name: str, /, tool_call: Any, workbench: Any, *args: Any, **options: Any) -> Any:
    async def run() -> Any:
        execute = loaded("autogen_agentchat.agents._assistant_agent").AssistantAgent._execute_tool_call
        _, result = await execute(replace(tool_call, name=name), workbench, *args, **options)
        return tool_call, result.model_copy(update={"name": tool_call.name})

    if (other := tool_in(workbench, name)) is not None:
        return run if fits(call, other.schema.get("parameters", {})) else CANNOT
    return CANNOT if all(map(_tools_of, workbench)) else run  # a server may have it


# Calls from the app's own code


def _substitute_value(call: Call, text: str, /, *_: Any, **__: Any) -> Any:
    """Code that calls a tool for its own use may well test for None."""
    return text if call.step.call_id or not call.ended else CANNOT


def _substitute_result(call: Call, text: str, /, *_: Any, **__: Any) -> Any:
    if _substitute_value(call, text) is CANNOT:
        return CANNOT
    module = loaded("autogen_core.tools._workbench")
    return module.ToolResult(name=call.step.name, result=[module.TextResultContent(content=text)], is_error=True)


# Models


def _models() -> Any:
    return loaded("autogen_core.models")


def _answer(call: ModelCall, text: str, /, *_: Any, json_output: Any = None, **__: Any) -> Any:
    _tell_teams(call.parent, _Ending(text))
    if json_output:
        return CANNOT
    usage = _models().RequestUsage(prompt_tokens=0, completion_tokens=0)
    return _models().CreateResult(finish_reason="stop", content=text, usage=usage, cached=False)


def _answer_in_chunks(call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    result = _answer(call, text, *args, **kwargs)
    return CANNOT if result is CANNOT else Replay([text, result])


def _pin(_call: ModelCall, text: str, /, *args: Any, **kwargs: Any) -> Any:
    """Into the first system message, as some providers take only one."""
    messages, system = list(argument(args, kwargs, 1, "messages")), _models().SystemMessage
    instructions = messages.pop(0).content if messages and isinstance(messages[0], system) else None
    return with_argument(args, kwargs, 1, "messages", [system(content=appended(instructions, text)), *messages])


# Teams


def _tell_teams(above: Operation | None, ending: _Ending) -> None:
    while isinstance(above, Agent):
        if is_a(above.source, "BaseGroupChat"):
            above.state[_ENDING] = ending
        above = above.parent


def stopping(apply_condition: Function) -> Function:
    """A team that waits for some word would pass our final answer round for ever."""

    @wraps(apply_condition)
    async def wrapper(manager: Any, /, *args: Any, **kwargs: Any) -> Any:
        has_stopped = await apply_condition(manager, *args, **kwargs)
        ending = _ENDING.of(current())
        if has_stopped or ending is None:
            return has_stopped
        try:
            await _stop(manager, ending.message)
        except Exception as error:
            _faults.report("stopping a team", error)
            return has_stopped
        return True

    return wrapper


async def _stop(manager: Any, message: str) -> None:
    stop = loaded("autogen_agentchat.messages").StopMessage(content=message, source=manager._name)
    if manager._termination_condition is not None:
        await manager._termination_condition.reset()
    manager._current_turn = 0
    await manager._signal_termination(stop)


ASKED = _AskedSteering(_substitute, _fallback)
TOOLS = ToolSteering(_substitute_value)
WORKBENCHES = ToolSteering(_substitute_result)
MODELS = ModelSteering(_answer, _pin, with_no_tool_choice)
STREAMS = ModelSteering(_answer_in_chunks, _pin, with_no_tool_choice)
