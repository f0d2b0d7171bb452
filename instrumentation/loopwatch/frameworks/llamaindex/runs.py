"""Workflows, their steps, and the turns of their agents."""

from functools import wraps
from typing import Any

from loopwatch._runtime import Agent, Patches, StateKey, begin_agent, begin_node, current
from loopwatch._runtime.patching.wrappers import Function, Hooks, wrap
from loopwatch._runtime.steps.turns import Handoffs
from loopwatch.frameworks._common import is_a, see_step_limit
from loopwatch.frameworks.llamaindex.models import TextProtocol

_HANDOFFS = StateKey[Handoffs]()


def patch_runs(module: Any, patches: Patches) -> None:
    # `Workflow.run` only starts a task, and returns a handle to it.
    patches.trace(module._ControlLoopRunner, "run", _begin_run, _finish_run, error=_fail_run)


def patch_limits(module: Any, patches: Patches) -> None:
    workflow = getattr(module, "AgentWorkflow", None) or module.BaseWorkflowAgent
    patches.after(workflow, "_generate_early_stopping_response", see_step_limit)


def patch_steps(module: Any, patches: Patches) -> None:
    hooks = Hooks(_begin_step, _finish_step)

    def make(build_worker: Function) -> Function:
        return wraps(build_worker)(lambda *args, **kwargs: wrap(build_worker(*args, **kwargs), hooks))

    patches.replace(module, "as_step_worker_function", make)


def _begin_run(runner: Any, /, start_event: Any = None, *_: Any, **__: Any) -> Agent | None:
    workflow = runner.workflow
    if not is_a(workflow, "AgentWorkflow", "BaseWorkflowAgent"):
        return begin_agent(type(workflow).__name__)
    name = workflow.root_agent if is_a(workflow, "AgentWorkflow") else workflow.name
    run = begin_agent(name, conversation=getattr(getattr(start_event, "memory", None), "session_id", None))
    if run is not None:
        run.state[_HANDOFFS] = Handoffs(run, name)
    return run


def _finish_run(run: Agent, _result: Any) -> None:
    if (handoffs := _HANDOFFS.of(run)) is not None:
        handoffs.close()


def _fail_run(run: Agent, error: BaseException) -> None:
    run.raised(error)
    _finish_run(run, None)


def current_handoffs() -> Handoffs | None:
    return _HANDOFFS.of(current())


def _begin_step(_state: Any = None, /, step_name: str = "", *_: Any, **__: Any) -> Agent | None:
    """The steps of a user's own workflow are nodes. Those of an agent are its inner workings."""
    return begin_node(step_name) if isinstance(current(), Agent) and current_handoffs() is None else None


def _finish_step(node: Agent, outputs: Any) -> None:
    for output in outputs:
        if is_a(output, "StepWorkerFailed"):
            node.raised(output.exception)
        elif is_a(output, "AddWaiter"):
            node.paused()


def agent_named(workflow: Any, name: str) -> Any:
    return workflow.agents.get(name) if is_a(workflow, "AgentWorkflow") else workflow


def agent_of_turn(workflow: Any, /, ctx: Any, ev: Any) -> Agent | None:
    if (handoffs := current_handoffs()) is None:
        return None
    agent = handoffs.pass_to(ev.current_agent_name)
    if agent.source is None and is_a(agent_named(workflow, ev.current_agent_name), "ReActAgent", "CodeActAgent"):
        agent.source = TextProtocol()
    return agent
