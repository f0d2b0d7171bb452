"""Agents and teams."""

from typing import Any

from loopwatch._runtime import Agent, Patches, begin_agent, begin_node, current
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.autogen.steering import stopping


def patch_agents(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseChatAgent, "on_messages", _begin_agent, overrides=True)
    patches.trace_streams(module.BaseChatAgent, "on_messages_stream", _begin_agent, None, _see_message)


def patch_teams(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseGroupChat, "run_stream", _begin_agent, each=_see_team_message)


def patch_managers(module: Any, patches: Patches) -> None:
    patches.replace(module.BaseGroupChatManager, "_apply_termination_condition", stopping)


def _begin_agent(source: Any, /, *_: Any, **__: Any) -> Agent | None:
    """A team's members are its nodes: they share its messages, and each goes on where its last turn ended."""
    above = current()
    in_team = isinstance(above, Agent) and not above.ended and is_a(above.source, "BaseGroupChat")
    return (begin_node if in_team else begin_agent)(source.name, source=source)


def _see_message(agent: Agent, message: Any) -> None:
    if is_a(message, "Response"):  # many readers stop here, and leave the generator open
        agent.end()


def _see_team_message(team: Agent, message: Any) -> None:
    if is_a(message, "TaskResult"):
        if (message.stop_reason or "").startswith("Handoff to "):  # to a person, who is to resume the team
            team.paused()
        team.end()
