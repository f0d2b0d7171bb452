"""Runs, and the stores that keep conversations between them."""

from typing import Any

from loopwatch._runtime import Agent, Call, Patches, StateKey, begin_agent
from loopwatch._runtime.patching.wrappers import Hooks
from loopwatch._runtime.steps.turns import begin_bookkeeping, begin_requested_call
from loopwatch.frameworks.pydantic_ai.scopes import scoped

CAN_PAUSE = StateKey[bool]()  # whether a run has deferred tools among its outputs


def patch_runs(module: Any, patches: Patches) -> None:
    # The public `run` and `iter` name an agent from their caller's frame, which a wrapper would take the place of.
    patches.replace(module._PreparedAgentRun, "open", scoped(Hooks(_begin_run, _finish_run), covers_body=True))


def patch_stores(module: Any, patches: Patches) -> None:
    patches.trace(module.ConversationStore, "load", _begin_load, _finish_load, overrides=True)
    patches.trace(module.ConversationStore, "save", _begin_save, _finish_save, overrides=True)


def _begin_run(prepared: Any) -> Agent | None:
    agent = begin_agent(prepared.agent_name, conversation=prepared.state.conversation_id)
    if agent is not None:
        agent.state[CAN_PAUSE] = getattr(prepared.graph_deps.output_schema, "allows_deferred_tools", False)
    return agent


def _finish_run(agent: Agent, run: Any) -> None:
    if run.result is None:  # the app has stopped iterating
        agent.paused()
    elif type(output := run.result.output).__name__ == "DeferredToolRequests":
        _record_deferred(agent, [*output.approvals, *output.calls])
        agent.paused()


def _record_deferred(agent: Agent, deferred: list[Any]) -> None:
    """A tool that deferred itself has a step already. The others were never started."""
    started = {step.call_id for step in agent.run.recent_calls() if step.verdict.outcome == "paused"}
    for asked in deferred:
        if asked.tool_call_id not in started and (
            call := begin_requested_call(asked.tool_name, asked.args, asked.tool_call_id, parent=agent)
        ):
            call.paused()
            call.end()


def _begin_load(store: Any, /, conversation_id: Any = None, *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_read", f"{type(store).__name__}.load", {"conversation": conversation_id})


def _finish_load(call: Call, conversation: Any) -> None:
    """A stored chat may well tell of a failure, so it is not read."""
    call.returned(None if conversation is None else {"found": True})


def _begin_save(store: Any, /, conversation: Any = None, *_: Any, **__: Any) -> Call | None:
    arguments = {"conversation": getattr(conversation, "conversation_id", None)}
    return begin_bookkeeping("memory_write", f"{type(store).__name__}.save", arguments)


def _finish_save(call: Call, _entries: Any) -> None:
    call.returned({"saved": True})
