"""Crews, agents, flows, and the guardrails on their answers."""

import asyncio
from typing import Any

from loopwatch._runtime import Agent, Guardrail, Patches, begin_agent, begin_guardrail, begin_node, current
from loopwatch._runtime.steps.guardrails import name_of
from loopwatch.frameworks._common import is_a, see_step_limit
from loopwatch.frameworks.crewai.tools import patch_text_calls

# CrewAI builds some of its own parts as flows.
_INNER_FLOWS = frozenset({"AgentExecutor", "EncodingFlow", "RecallFlow"})


def patch_crews(module: Any, patches: Patches) -> None:
    patches.trace(module.Crew, "kickoff akickoff", _begin_crew)


def patch_agents(module: Any, patches: Patches) -> None:
    patches.trace(module.Agent, "execute_task aexecute_task kickoff_async", _begin_agent)
    patches.trace(module.Agent, "kickoff", _begin_kickoff)
    patch_tasks(module, patches)


def patch_lite_agents(module: Any, patches: Patches) -> None:
    patches.trace(module.LiteAgent, "kickoff", _begin_agent)
    patch_text_calls(module, patches)
    patch_tasks(module, patches)


def patch_limits(module: Any, patches: Patches) -> None:
    patches.after(module, "handle_max_iterations_exceeded", see_step_limit)


def patch_tasks(module: Any, patches: Patches) -> None:
    patches.trace(module, "process_guardrail", _begin_guardrail, _finish_guardrail)


def patch_flows(module: Any, patches: Patches) -> None:
    patches.trace(module.Flow, "kickoff_async resume_async", _begin_flow, _finish_flow, error=_see_flow_error)
    patches.trace(module.Flow, "_execute_method", _begin_method, error=_see_flow_error)


def _begin_crew(crew: Any, /, *_: Any, **__: Any) -> Agent | None:
    # To stream, it returns at once, and calls itself again from the stream with the flag off.
    return None if crew.stream else begin_agent(crew.name or "crew", source=crew)


def _begin_agent(agent: Any, /, *_: Any, **__: Any) -> Agent | None:
    # The role as the program wrote it, before `kickoff` put the user's inputs into it.
    return begin_agent((getattr(agent, "_original_role", None) or agent.role).strip(), source=agent)


def _begin_kickoff(agent: Any, /, *_: Any, **__: Any) -> Agent | None:
    """Inside an event loop, `kickoff` only returns the coroutine of `kickoff_async`."""
    return _begin_agent(agent) if asyncio._get_running_loop() is None else None


def _begin_guardrail(output: Any, guardrail: Any, *_: Any, **__: Any) -> Guardrail | None:
    return begin_guardrail(name_of(guardrail), getattr(output, "raw", None))


def _finish_guardrail(guardrail: Guardrail, result: Any) -> None:
    if not result.success:
        guardrail.blocked(guardrail.step.name)


def _begin_flow(flow: Any, /, *_: Any, **__: Any) -> Agent | None:
    if flow.stream or is_a(flow, *_INNER_FLOWS):
        return None
    return begin_agent(flow.name or type(flow).__name__, source=flow)


def _begin_method(flow: Any, /, method_name: str, *_: Any, **__: Any) -> Agent | None:
    above = current()
    return begin_node(str(method_name)) if isinstance(above, Agent) and above.source is flow else None


def _finish_flow(flow: Agent, result: object) -> None:
    if _waits_for_a_person(result):
        flow.paused()


def _see_flow_error(step: Agent, error: BaseException) -> None:
    if _waits_for_a_person(error):
        step.paused()
    else:
        step.raised(error)


def _waits_for_a_person(value: object) -> bool:
    return is_a(value, "HumanFeedbackPending")
