"""Agents and teams."""

from typing import Any

from loopwatch._runtime import Agent, Patches, begin_agent, begin_node, current
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.autogen.steering import stopping

_LIMITS = ("Maximum number of turns", "Maximum number of messages")
# These stop a team whether or not its work is done.
_NO_GOALS = (
    "MaxMessageTermination",
    "TokenUsageTermination",
    "TimeoutTermination",
    "ExternalTermination",
    "HandoffTermination",
)


def patch_agents(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseChatAgent, "on_messages", _begin_agent, _see_response, overrides=True)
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
        _see_response(agent, message)
        agent.end()


def _see_response(agent: Agent, response: Any) -> None:
    if not agent.step.node and _used_up_its_iterations(agent.source, response):  # a member gets another turn
        agent.hit_step_limit()


def _used_up_its_iterations(assistant: Any, response: Any) -> bool:
    """With the default of one iteration, a tool's result is meant to be the answer."""
    limit = getattr(assistant, "_max_tool_iterations", 1)
    if limit == 1 or is_a(response.chat_message, "HandoffMessage"):
        return False
    own = (each for each in response.inner_messages or () if each.source == assistant.name)
    return bool(sum(is_a(each, "ToolCallExecutionEvent") for each in own) >= limit)


def _see_team_message(team: Agent, message: Any) -> None:
    if is_a(message, "TaskResult"):
        if (message.stop_reason or "").startswith("Handoff to "):  # to a person, who is to resume the team
            team.paused()
        elif _was_cut_short(team.source, message.stop_reason or ""):
            team.hit_step_limit()
        team.end()


def _was_cut_short(team: Any, reason: str) -> bool:
    """A limit is how a team with no other way to end is meant to, as is one turn at a time."""
    if reason == "Max rounds reached.":  # Magentic-One, whose orchestrator says when the work is done
        return True
    reasons = reason.replace(", current message count", "").split(", ")
    is_limit = all(each.startswith(_LIMITS) for each in reasons) and team._max_turns != 1
    return is_limit and _has_a_goal(team._termination_condition)


def _has_a_goal(condition: Any) -> bool:
    if is_a(condition, "OrTerminationCondition"):
        return any(map(_has_a_goal, condition._conditions))
    return condition is not None and not is_a(condition, *_NO_GOALS)
