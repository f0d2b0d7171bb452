"""Agents, swarms and graphs. Every way to call one ends in `stream_async`."""

from typing import Any

from loopwatch._runtime import Agent, Patches, begin_agent
from loopwatch_core.formats.fields import field, text_field, word_of

_PAUSES = ("interrupt", "interrupted", "checkpoint", "cancelled")


def patch_agents(module: Any, patches: Patches) -> None:
    patches.trace(module.Agent, "stream_async", _begin_agent, each=_see_event)


def patch_teams(module: Any, patches: Patches) -> None:
    patches.trace(module.MultiAgentBase, "stream_async", _begin_team, each=_see_event, overrides=True)


def _begin_agent(agent: Any, /, *_: Any, **__: Any) -> Agent | None:
    return begin_agent(agent.name, conversation=field(agent, "_session_manager", "session_id"))


def _begin_team(team: Any, /, *_: Any, **__: Any) -> Agent | None:
    name = text_field(team, "id") or type(team).__name__
    return begin_agent(name, source=team, conversation=field(team, "session_manager", "session_id"))


def _see_event(agent: Agent, event: Any) -> None:
    """An app may stop reading once it has the result."""
    if (result := event.get("result")) is None or not (hasattr(result, "stop_reason") or hasattr(result, "status")):
        return
    ending = text_field(result, "stop_reason") or word_of(field(result, "status"))
    if ending in _PAUSES:
        agent.paused()
    elif ending.startswith("limit_"):
        agent.hit_step_limit()
    agent.end()
