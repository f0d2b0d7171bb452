"""How Strands takes a substitute result, a fallback and a question."""

from typing import Any

from loopwatch._runtime import CANNOT, Call, Interrupt, ToolSteering
from loopwatch.frameworks._common import field, is_a, loaded
from loopwatch.frameworks._steering import fits


def tool_named(agent: Any, name: str) -> Any:
    registry = agent.tool_registry
    return registry.dynamic_tools.get(name) or registry.registry.get(name)


def _events() -> Any:
    return loaded("strands.types._events")


def _substitute(_call: Call, text: str, /, _agent: Any, tool_use: Any, results: list[Any], *_: Any, **__: Any) -> Any:
    """The model gets what is in `results`."""
    result = {"toolUseId": tool_use["toolUseId"], "status": "error", "content": [{"text": text}]}
    results.append(result)
    return _events().ToolResultEvent(result)


def _fallback(call: Call, name: str, /, agent: Any, tool_use: Any, *args: Any, **kwargs: Any) -> Any:
    """It goes through the app's hooks, as any call does."""
    other = tool_named(agent, name)
    if other is None or not fits(call, field(other.tool_spec, "inputSchema", "json") or {}):
        return CANNOT

    async def run() -> Any:
        stream = loaded("strands.tools.executors._executor").ToolExecutor._stream
        return [event async for event in stream(agent, tool_use | {"name": name}, *args, **kwargs)][-1]

    return run


def _ask(
    _call: Call, question: Any, /, agent: Any, tool_use: Any, _results: Any, state: Any, *_: Any, **__: Any
) -> Any:
    event = loaded("strands.hooks.events").BeforeToolCallEvent
    try:
        return event(agent=agent, selected_tool=None, tool_use=tool_use, invocation_state=state).interrupt(
            "loopwatch", reason=question
        )
    except loaded("strands.interrupt").InterruptException as pause:
        raise Interrupt(_events().ToolInterruptEvent(tool_use, [pause.interrupt])) from None


class _EventSteering(ToolSteering):
    def after(self, operation: Call, result: Any, args: Any, kwargs: Any) -> Any:
        """The executor is going to keep the result that it has yielded, so that very one is changed."""
        changed = super().after(operation, result, (*args[:2], [], *args[3:]), kwargs)
        if changed is not result and is_a(result, "ToolResultEvent"):
            result.tool_result.update(changed.tool_result)
        return result


TOOLS = _EventSteering(_substitute, _fallback, _ask)
