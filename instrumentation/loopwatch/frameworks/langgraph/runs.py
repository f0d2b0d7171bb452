"""Graphs, their nodes, and the handoffs and interrupts in them."""

from functools import wraps
from typing import Any, NamedTuple

from loopwatch._faults import guarded
from loopwatch._runtime import Agent, Operation, Patches, StateKey, begin_agent, begin_node, current, hand_off
from loopwatch.frameworks._common import is_a
from loopwatch.frameworks.langchain.steering import read_questions
from loopwatch.frameworks.langgraph.updates import GO_TO, as_said, see_writes, update_of
from loopwatch_core.formats.fields import field, items, text_field

_UNNAMED = "LangGraph"
_END = "__end__"
_WAVE_BITS = 2**62 - 1
_SENDS = "__pregel_tasks"
# The node that calls the model in each prebuilt agent, and the module that defines it.
_PREBUILT = (("model", "langchain.agents.factory"), ("agent", "langgraph.prebuilt.chat_agent_executor"))


class _Visit(NamedTuple):
    graph: Any
    task: Any
    routers: list[str]  # the conditional edges that ran after the node


_VISIT = StateKey[_Visit]()


def patch_graphs(module: Any, patches: Patches) -> None:
    patches.trace(module.Pregel, "stream astream", _begin_graph, error=_see_error)


def patch_nodes(module: Any, patches: Patches) -> None:
    patches.trace(module, "run_with_retry arun_with_retry", _begin_node, _finish_node, error=_see_error)


def patch_edges(module: Any, patches: Patches) -> None:
    patches.after(module.BranchSpec, "_finish", _see_edge)  # a compiled graph holds the other methods, bound


def patch_writes(module: Any, patches: Patches) -> None:
    patches.after(module, "_assemble_writes", see_writes)


def patch_interrupts(module: Any, patches: Patches) -> None:
    patches.after(module.PregelLoop, "_suppress_interrupt", _see_exit)
    patches.replace(module.PregelLoop, "_first", _reading_questions)


def _begin_graph(graph: Any, /, input: Any = None, config: Any = None, **_: Any) -> Agent | None:
    configs = [each for each in (config, graph.config) if each]
    name = next((each["run_name"] for each in configs if each.get("run_name")), graph.get_name())
    if name == _UNNAMED and (caller := current()) is not None and not caller.ended:
        name = caller.step.name  # the tool or the node that stands for it
    threads = ((each.get("configurable") or {}).get("thread_id", each.get("thread_id")) for each in configs)
    return begin_agent(name, source=graph, conversation=next((id for id in threads if id is not None), None))


def _begin_node(task: Any, *_: Any, **__: Any) -> Agent | None:
    above = current()
    graph = above.source if isinstance(above, Agent) else None
    if task.name == "__start__" or _is_prebuilt(graph):
        return None
    runnable = _runnable_of(graph, task.name)
    if isinstance(above, Agent) and is_a(runnable, "ToolNode"):
        following = _fixed_targets(graph, task.name) - {_END}
        above.presumed_caller = following.pop() if len(following) == 1 else ""
        return None
    # A subgraph that is a node is one agent with it. The path of a `Send` holds its place in the fan-out.
    branch = task.path[1] if len(task.path) > 1 and isinstance(task.path[1], int) else 0
    node = begin_node(task.name, source=runnable if is_a(runnable, "Pregel") else None, branch=branch)
    if node is not None:
        node.state[_VISIT] = _Visit(graph, task, [])
        if node.run.rules.routes:
            node.step.wave = hash((id(above), task.config.get("metadata", {}).get("langgraph_step"))) & _WAVE_BITS
    return node


def _finish_node(node: Agent, _result: Any) -> None:
    graph, task, routers = node.state[_VISIT]
    if task.name in node.run.rules.routes or node.below is not None:
        update = update_of(task)
        node.wrote(update if node.last_reply else as_said(update))
    _find_handoffs(node, graph, task)
    if routers:  # they ran inside the node's task, but on the state that it had written
        node.end()
        for router in routers:
            _visit(router, node.parent)


def _see_edge(_result: Any, branch: Any, *_: Any, **__: Any) -> None:
    """The function of a conditional edge counts as an agent if a route is addressed to it."""
    around, name = current(), getattr(branch.path, "name", "")
    if not isinstance(around, Agent) or name not in around.run.rules.routes.values():
        return
    if around.step.node and (visit := _VISIT.of(around)) is not None:
        visit.routers.append(name)
    else:
        _visit(name, around)


def _visit(router: str, graph: Operation | None) -> None:
    if (node := begin_node(router, parent=graph)) is not None:
        node.step.wave = 0
        node.end()


def _find_handoffs(node: Agent, graph: Any, task: Any) -> None:
    """A `Command` is a handoff once a model has had its say. From plain code, or to run tools, it is an edge."""
    builder = getattr(graph, "builder", None)
    if builder is None or node.last_reply is None or node.last_reply.requests or builder.branches.get(task.name):
        return
    # A streamed node's result is not passed on, so it is its writes that tell.
    targets = {channel.removeprefix(GO_TO) for channel, _ in task.writes if channel.startswith(GO_TO)}
    targets |= {send.node for channel, send in task.writes if channel == _SENDS}
    for target in sorted(targets - _fixed_targets(graph, task.name) - {task.name, _END}):
        hand_off(target, parent=node)


def _see_error(agent: Agent, error: BaseException) -> None:
    if not is_a(error, "ParentCommand"):  # that is how a subgraph hands off, and it has not paused
        agent.raised(error)


def _see_exit(suppressed: bool | None, loop: Any, *_: Any, **__: Any) -> None:
    """The outermost graph swallows an interrupt, and returns as if it had finished."""
    if (graph := current()) is None:
        return
    if suppressed:
        graph.paused()
    elif (channel := getattr(loop, "channels", {}).get("messages")) is not None and channel.is_available():
        last = next(reversed(items(channel.get())), None)
        if field(last, "type") == "ai" and not field(last, "tool_calls"):
            graph.answer = text_field(last, "content")


def _reading_questions(first: Any) -> Any:
    """Before the input is applied, as an answer may take the place of its question."""
    read = guarded(read_questions)

    @wraps(first)
    def reading(loop: Any, /, *args: Any, **kwargs: Any) -> Any:
        read(loop)
        return first(loop, *args, **kwargs)

    return reading


def _is_prebuilt(graph: Any) -> bool:
    functions = ((getattr(_runnable_of(graph, node), "func", None), module) for node, module in _PREBUILT)
    return any(function is not None and getattr(function, "__module__", "") == module for function, module in functions)


def _runnable_of(graph: Any, node: str) -> Any:
    runnable: Any = getattr(getattr(graph, "nodes", {}).get(node), "bound", None)
    while is_a(runnable, "RunnableBindingBase", "RunnableWithFallbacks"):
        runnable = vars(runnable).get("bound") or runnable.runnable
    return runnable


def _fixed_targets(graph: Any, node: str) -> set[str]:
    return {end for start, end in getattr(getattr(graph, "builder", None), "edges", ()) if start == node}
