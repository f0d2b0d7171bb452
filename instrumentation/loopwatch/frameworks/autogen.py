"""AutoGen: AgentChat's agents and teams, and the core's model clients, tools and memory."""

from typing import Any

from loopwatch._runtime import (
    Agent,
    Call,
    ModelCall,
    Patches,
    PromptBuilder,
    begin_agent,
    begin_call,
    begin_model,
    begin_node,
    current,
)
from loopwatch._runtime.turns import begin_bookkeeping, begin_requested_call


def patch_agents(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseChatAgent, "on_messages", _begin_agent, overrides=True)
    patches.trace_streams(module.BaseChatAgent, "on_messages_stream", _begin_agent, None, _see_message)


def patch_assistants(module: Any, patches: Patches) -> None:
    patches.after(module.AssistantAgent, "_execute_tool_call", _see_unwatched_call)


def patch_teams(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseGroupChat, "run_stream", _begin_agent, each=_see_team_message)


def patch_models(module: Any, patches: Patches) -> None:
    patches.trace(module.ChatCompletionClient, "create", _begin_model, _reply, overrides=True)
    patches.trace_streams(module.ChatCompletionClient, "create_stream", _begin_model, None, _see_chunk)


def patch_tools(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseTool, "run_json", _begin_tool, _finish_tool, overrides=True)
    patches.trace(module.BaseStreamTool, "run_json_stream", _begin_tool, _finish_tool_stream, each=_keep_latest)


def patch_workbenches(module: Any, patches: Patches) -> None:
    patches.trace(module.Workbench, "call_tool", _begin_workbench_call, _finish_workbench_call, overrides=True)


def patch_memory(module: Any, patches: Patches) -> None:
    patches.trace(module.Memory, "add", _begin_write, overrides=True)
    patches.trace(module.Memory, "query", _begin_query, _finish_read, overrides=True)
    patches.trace(module.Memory, "update_context", _begin_recall, _finish_read, overrides=True)


def _is_a(value: Any, *class_names: str) -> bool:
    return any(base.__name__ in class_names for base in type(value).__mro__)


# Agents and teams


def _begin_agent(source: Any, /, *_: Any, **__: Any) -> Agent | None:
    """A team's members are its nodes: they share its messages, and each goes on where its last turn ended."""
    above = current()
    in_team = isinstance(above, Agent) and not above.ended and _is_a(above.source, "BaseGroupChat")
    agent = (begin_node if in_team else begin_agent)(source.name, source=source)
    if agent is not None:
        agent.notes = set()  # ids of the calls under way that are steps already
    return agent


def _see_message(agent: Agent, message: Any) -> None:
    if _is_a(message, "Response"):  # many readers stop here, and leave the generator open
        agent.end()


def _see_team_message(team: Agent, message: Any) -> None:
    if _is_a(message, "TaskResult"):
        if (message.stop_reason or "").startswith("Handoff to "):  # to a person, who is to resume the team
            team.paused()
        team.end()


# Models


def _begin_model(client: Any, /, messages: Any = (), *_: Any, **__: Any) -> ModelCall | None:
    prompt = PromptBuilder()
    for message in messages:
        if _is_a(message, "FunctionExecutionResultMessage"):
            for result in message.content:
                # Without `is_error`, which the clients do not send to the model.
                prompt.result(result.call_id, result.name, result.content)
        elif _is_a(message, "AssistantMessage"):
            prompt.assistant(_text_of(message))
        else:
            prompt.prose(_text_of(message), from_user=_is_a(message, "UserMessage"))
    name = getattr(client, "_create_args", {}).get("model")
    return begin_model(name if isinstance(name, str) else type(client).__name__, prompt)


def _text_of(message: Any) -> str:
    content = getattr(message, "content", "")
    return content if isinstance(content, str) else "".join(part for part in content if isinstance(part, str))


def _reply(call: ModelCall, result: Any) -> None:
    asked = [] if isinstance(result.content, str) else result.content
    requests = [(each.id, each.name, each.arguments) for each in asked]
    call.replied(_text_of(result), requests, result.usage.prompt_tokens, result.usage.completion_tokens)


def _see_chunk(call: ModelCall, chunk: Any) -> None:
    if _is_a(chunk, "CreateResult") and not call.ended:
        _reply(call, chunk)
        call.end()


# Tools


def _begin_call(name: str, arguments: Any, call_id: str | None, function: object = None) -> Call | None:
    agent = current()
    call = begin_requested_call(name, arguments, call_id, function)
    if call is not None and isinstance(agent, Agent) and isinstance(agent.notes, set):
        if call_id:
            agent.notes.add(call_id)
        if name in getattr(agent.source, "_handoffs", ()):
            call.handed_off()
    return call


def _begin_tool(
    tool: Any, /, args: Any = None, cancellation_token: Any = None, call_id: str | None = None, **_: Any
) -> Call | None:
    return _begin_call(tool.name, args, call_id, getattr(tool, "_func", None) or tool.run)


def _finish_tool(call: Call, value: Any) -> None:
    if _is_a(value, "TaskResult"):  # a sub-agent's whole transcript, with any failure that it got over
        value = value.messages[-1].to_text() if value.messages else ""
    call.returned(value)


def _keep_latest(call: Call, item: Any) -> None:
    call.notes = item


def _finish_tool_stream(call: Call, _: None) -> None:
    _finish_tool(call, call.notes)


def _begin_workbench_call(
    workbench: Any,
    /,
    name: str,
    arguments: Any = None,
    cancellation_token: Any = None,
    call_id: str | None = None,
    **_: Any,
) -> Call | None:
    # That kind calls tools, which show their raw values.
    return None if _is_a(workbench, "StaticWorkbench") else _begin_call(name, arguments, call_id)


def _finish_workbench_call(call: Call, result: Any) -> None:
    if result.is_error:
        call.flagged()
    if call.step.result is None:
        call.returned(result.to_text(replace_image="[image]"))


def _see_unwatched_call(outcome: Any, *_: Any, **__: Any) -> None:
    """No tool was reached, as with bad JSON or an unknown name, or one that inherits from nothing of AutoGen's."""
    request, result = outcome
    agent = current()
    if not isinstance(agent, Agent) or not isinstance(agent.notes, set):
        return
    if request.id in agent.notes:
        agent.notes.discard(request.id)
    elif request.id and (call := begin_requested_call(request.name, request.arguments, request.id)):
        if result.is_error:
            call.flagged()
        call.returned(result.content)
        call.end()


# Memory


def _begin_write(memory: Any, /, content: Any = None, *_: Any, **__: Any) -> Call | None:
    return begin_call("memory_write", f"{type(memory).__name__}.add", getattr(content, "content", content))


def _begin_query(memory: Any, /, query: Any = "", *_: Any, **__: Any) -> Call | None:
    return begin_call("memory_read", f"{type(memory).__name__}.query", {"query": getattr(query, "content", query)})


def _begin_recall(memory: Any, /, *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_read", f"{type(memory).__name__}.update_context", None)


def _finish_read(call: Call, found: Any) -> None:
    """As a list of hits, so that a stored record of some failure is not taken for one."""
    items = getattr(getattr(found, "memories", found), "results", ())
    call.returned([{"memory": item.content, "score": (item.metadata or {}).get("score")} for item in items])
