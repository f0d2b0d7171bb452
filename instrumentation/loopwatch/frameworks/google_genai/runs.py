"""Automatic function calling, in which the client runs the loop itself, as a run."""

from typing import Any

from loopwatch._runtime import Agent, Patches, begin_agent
from loopwatch._runtime.patching.wrappers import Hooks, wrap_stream
from loopwatch._runtime.raw_clients import AGENT_NAME
from loopwatch._runtime.steps.operation import open_parent
from loopwatch_core.formats.fields import field, items


def patch_models(module: Any, patches: Patches) -> None:
    for models in (module.Models, module.AsyncModels):
        _patch(models, "generate_content", patches, _begin_generation)


def patch_chats(module: Any, patches: Patches) -> None:
    for chat in (module.Chat, module.AsyncChat):
        _patch(chat, "send_message", patches, _begin_message)


def _patch(owner: type, name: str, patches: Patches, begin: Any) -> None:
    patches.trace(owner, name, begin, _finish)
    patches.replace(owner, f"{name}_stream", lambda stream: wrap_stream(stream, Hooks(begin, _finish)))


def _begin_generation(_models: Any, /, *, config: Any = None, **_: Any) -> Agent | None:
    """Inside an agent, the steps are that agent's."""
    calling, around = field(config, "automatic_function_calling"), open_parent(None)
    is_off = field(calling, "disable") or field(calling, "maximum_remote_calls") == 0
    if is_off or (around is not None and around.step.kind != "tool"):
        return None
    tools = items(field(config, "tools"))
    runs_all = all(callable(tool) or not field(tool, "function_declarations") for tool in tools)
    has_own = any(callable(tool) or hasattr(tool, "call_tool") for tool in tools)  # a function, or an MCP session
    return begin_agent(AGENT_NAME) if has_own and runs_all else None


def _begin_message(chat: Any, /, message: Any = None, config: Any = None, **_: Any) -> Agent | None:
    return _begin_generation(chat, config=config or chat._config)


def _finish(agent: Agent, _response: object) -> None:
    """At `maximum_remote_calls`, the app gets a request for a call in the place of an answer."""
    if agent.last_reply is not None and agent.last_reply.requests:
        agent.hit_step_limit()
