"""An Agent's runs."""

from functools import partial
from typing import Any

from loopwatch._runtime import Agent, Call, Patches, begin_agent, current
from loopwatch.frameworks.haystack.models import patch_generator
from loopwatch_core.formats.fields import text_field


def patch_agents(module: Any, patches: Patches) -> None:
    patches.trace(module.Agent, "run run_async", partial(_begin, patches), _finish)


def _begin(patches: Patches, agent: Any, /, *_: Any, **__: Any) -> Agent | None:
    """An Agent has no name, so it takes the one that it has in a pipeline or as a tool, or else its class's."""
    patch_generator(type(agent.chat_generator), patches)
    as_tool = call.step.name if isinstance(call := current(), Call) else ""
    return begin_agent(text_field(agent, "__component_name__") or as_tool or type(agent).__name__, source=agent)


def _finish(agent: Agent, outputs: dict[str, Any]) -> None:
    if outputs.get("exit_reason") == "max_agent_steps":
        agent.hit_step_limit()
