"""Agents, workflows and their executors."""

from typing import Any

from loopwatch._runtime import Agent, Patches, begin_agent, begin_node, current
from loopwatch.frameworks.agent_framework.deferred import deferred

_UNNAMED = "WorkflowBuilder-"  # followed by a random id


def patch_agents(module: Any, patches: Patches) -> None:
    patches.replace_overrides(module.BaseAgent, "run", deferred(_begin_agent, _finish_agent, _finish_stream))


def patch_workflows(module: Any, patches: Patches) -> None:
    patches.trace(module.Workflow, "_run_core", _begin_workflow, each=_see_event)


def patch_functional(module: Any, patches: Patches) -> None:
    patches.trace(module.FunctionalWorkflow, "_run_core", _begin_workflow, each=_see_event)


def patch_executors(module: Any, patches: Patches) -> None:
    patches.trace(module.Executor, "execute", _begin_executor)


def _begin_agent(agent: Any, /, *_: Any, session: Any = None, **__: Any) -> Agent | None:
    # Inside a workflow or a tool, an agent gets a throwaway session, which is no conversation.
    is_nested = (above := current()) is not None and not above.ended
    conversation = None if is_nested else getattr(session, "session_id", None)
    return begin_agent(agent.name or type(agent).__name__, source=agent, conversation=conversation)


def _finish_agent(agent: Agent, response: Any) -> None:
    _finish_stream(agent, [response])


def _finish_stream(agent: Agent, updates: list[Any]) -> None:
    if any(getattr(update, "user_input_requests", None) for update in updates):
        agent.paused()


def _begin_workflow(workflow: Any, /, *_: Any, **__: Any) -> Agent | None:
    is_named = workflow.name and not workflow.name.startswith(_UNNAMED)
    return begin_agent(workflow.name if is_named else "workflow", source=workflow)


def _see_event(workflow: Agent, event: Any) -> None:
    if event.type == "status" and event.state == "IDLE_WITH_PENDING_REQUESTS":
        workflow.paused()


def _begin_executor(executor: Any, /, *_: Any, **__: Any) -> Agent | None:
    """An agent's executor is one step with it."""
    return begin_node(executor.id, source=getattr(executor, "_agent", None))
