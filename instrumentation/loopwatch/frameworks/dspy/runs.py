"""The outermost module is the run. Inside it, a module that has tools is an agent of its own."""

from typing import Any

from loopwatch._runtime import Agent, Operation, Patches, begin_agent, current
from loopwatch._runtime.steps.operation import open_parent
from loopwatch.frameworks._common import is_a

SUBMIT = "submit"  # the tool by which ReAct's model gives its answer


def patch_modules(module: Any, patches: Patches) -> None:
    patches.trace(module.Module, "__call__ acall", _begin)


def patch_agents(module: Any, patches: Patches) -> None:
    patches.after(module.ReAct, "_forced_submit _aforced_submit", _see_forced_answer)


def tools_of(operation: Operation | None) -> dict[str, Any]:
    """Those of the module that this step is, by name."""
    return _tools_in(operation.source) if isinstance(operation, Agent) else {}


def _tools_in(module: object) -> dict[str, Any]:
    tools = vars(module).get("tools") if is_a(module, "Module") else None
    return tools if isinstance(tools, dict) else {}


def _begin(module: Any, /, *_: Any, **__: Any) -> Agent | None:
    """A module has no name, so it takes that of the attribute which holds it, or else of its class."""
    around = open_parent(None)
    if around is not None and not _tools_in(module):
        return None
    holder = around.source if isinstance(around, Agent) and is_a(around.source, "Module") else None
    names = [name for name, value in vars(holder).items() if value is module] if holder is not None else []
    return begin_agent(names[0] if names else type(module).__name__, source=module)


def _see_forced_answer(_: Any, _module: Any, /, _history: Any, _inputs: Any, break_reason: str, *__: Any) -> None:
    if break_reason == "max_iters" and isinstance(agent := current(), Agent):
        agent.hit_step_limit()
