"""Runners, agents and the nodes of workflows."""

from asyncio import CancelledError
from dataclasses import dataclass
from typing import Any

from loopwatch._runtime import Agent, Operation, Patches, StateKey, begin_agent, begin_node, current
from loopwatch.frameworks._common import is_a

_CONTEXT = StateKey[Any]()  # ADK's, of a node


@dataclass(slots=True)
class _Progress:
    last: Any = None  # event
    waiting: bool = False  # for a confirmation, credentials, input or a long-running tool
    leaves_loops: bool = False


_PROGRESS = StateKey[_Progress]()


def patch_runners(module: Any, patches: Patches) -> None:
    patches.trace(module.Runner, "run_async", _begin_run, _finish, each=_see_event, error=_see_run_error)


def patch_agents(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseAgent, "run_async", _begin_agent, _finish, each=_see_event, error=_see_agent_error)


def patch_nodes(module: Any, patches: Patches) -> None:
    patches.trace(module.NodeRunner, "_execute_node", _begin_node, _finish_node, error=_see_node_error)


def _begin_run(runner: Any, /, *, session_id: str | None = None, **_: Any) -> Agent | None:
    # An agent that serves as a tool gets a throwaway session, which is no conversation.
    is_nested = (above := current()) is not None and not above.ended and bool(above.conversation)
    return _following(
        begin_agent(runner.agent.name, source=runner.agent, conversation=None if is_nested else session_id)
    )


def _begin_agent(agent: Any, /, *_: Any, **__: Any) -> Agent | None:
    return None if _is_under_way(agent) else _following(begin_agent(agent.name, source=agent))


def _following(agent: Agent | None) -> Agent | None:
    if agent is not None:
        agent.state[_PROGRESS] = _Progress()
    return agent


def _is_under_way(node: Any) -> bool:
    """By name, because ADK runs copies of agents. Names are unique in a tree."""
    above = current()
    return isinstance(above, Agent) and not above.ended and above.step.name == node.name


def leave_loops(agent: Operation | None) -> None:
    """The run has ended. A `LoopAgent` around this agent would have it give the final answer for ever."""
    above = agent
    while isinstance(above, Agent) and not is_a(above.source, "LoopAgent"):
        above = above.parent
    if isinstance(above, Agent) and (progress := _PROGRESS.of(agent)) is not None:
        progress.leaves_loops = True


def _see_event(agent: Agent, event: Any) -> None:
    progress = agent.state[_PROGRESS]
    progress.last = event
    if progress.leaves_loops and _is_answer(event):
        event.actions.escalate = True
    if event.long_running_tool_ids:
        progress.waiting = True
    elif event.content is not None and event.content.role == "model":  # it went on without waiting
        progress.waiting = False


def _finish(agent: Agent, _result: None) -> None:
    if agent.state[_PROGRESS].waiting:
        agent.paused()


def _see_run_error(agent: Agent, error: BaseException) -> None:
    """Apps commonly stop reading at the final response, which interrupts nothing."""
    last = agent.state[_PROGRESS].last
    if isinstance(error, (GeneratorExit, CancelledError)) and last is not None and _is_answer(last):
        _finish(agent, None)
    else:
        agent.raised(error)


def _see_agent_error(agent: Agent, error: BaseException) -> None:
    """ADK itself closes an agent that has transferred or delegated."""
    last = agent.state[_PROGRESS].last
    if isinstance(error, GeneratorExit) and last is not None and not last.partial:
        _finish(agent, None)
    else:
        _see_run_error(agent, error)


def _is_answer(event: Any) -> bool:
    return event.content is not None and bool(event.is_final_response())


def _begin_node(runner: Any, /, ctx: Any, *_: Any, **__: Any) -> Agent | None:
    node, above = runner._node, current()
    is_in_workflow = isinstance(above, Agent) and is_a(above.source, "Workflow")
    if _is_under_way(node) or (is_a(node, "BaseAgent") and not is_in_workflow):
        return None
    step = begin_node(node.name, source=node) if is_in_workflow else begin_agent(node.name, source=node)
    if step is not None:
        step.state[_CONTEXT] = ctx
    return step


def _finish_node(node: Agent, _result: None) -> None:
    if node.state[_CONTEXT]._interrupt_ids:
        node.paused()
    elif node.state[_CONTEXT]._error is not None:  # a workflow notes the error of one of its nodes, and returns
        node.raised(node.state[_CONTEXT]._error)


def _see_node_error(node: Agent, error: Any) -> None:
    node.raised(error.error if is_a(error, "DynamicNodeFailError") else error)
