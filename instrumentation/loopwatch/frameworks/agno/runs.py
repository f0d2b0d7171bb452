"""Runs of agents and of teams. Agno catches whatever ends a run, and tells of it in the run's status."""

from typing import Any

from loopwatch._runtime import Agent, Patches, StateKey, begin_agent
from loopwatch._runtime.steps.turns import begin_requested_call
from loopwatch_core.formats.fields import field, items, text_field, word_of
from loopwatch_core.outcome.exceptions import Raised

# The public methods only choose one of these, and a run in the background outlives them.
_RUNS = "_run _run_stream _arun _arun_stream _continue_run _continue_run_stream _acontinue_run"
_OUTPUT = StateKey[Any]()
_ENDINGS = {
    f"{team}Run{event}": status
    for team in ("", "Team")
    for event, status in (("Error", "ERROR"), ("Paused", "PAUSED"), ("Cancelled", "CANCELLED"))
}


def patch_runs(module: Any, patches: Patches) -> None:
    patches.trace(module, _RUNS, _begin, _finish)
    patches.trace(module, "_acontinue_run_stream", _begin, each=_see_event)  # which may be given only the run's id


def _begin(*args: Any, **kwargs: Any) -> Agent | None:
    owner = args[0] if args else kwargs.get("agent") or kwargs["team"]
    session = kwargs.get("session_id") or field(kwargs.get("run_context"), "session_id")
    agent = begin_agent(owner.name or type(owner).__name__, source=owner, conversation=session)
    if agent is not None:
        agent.state[_OUTPUT] = args[1] if args[1:] else kwargs.get("run_response")
    return agent


def _finish(agent: Agent, output: Any) -> None:
    """A stream fills in the output that it was given."""
    output = output or _OUTPUT.of(agent)
    _see_ending(agent, word_of(field(output, "status")).upper(), output)


def _see_event(agent: Agent, event: Any) -> None:
    """A team passes on its members' events too."""
    if (status := _ENDINGS.get(getattr(event, "event", ""))) is not None:
        owner = text_field(event, "team_id" if event.event.startswith("Team") else "agent_id")
        if owner == field(agent.source, "id"):
            _see_ending(agent, status, event)


def _see_ending(agent: Agent, status: str, output: Any) -> None:
    if status == "ERROR":
        agent.step.raised = Raised.described("", str(output.content or ""))
    elif status in ("PAUSED", "CANCELLED"):
        for waiting in (tool for tool in items(field(output, "tools")) if tool.is_paused):
            if call := begin_requested_call(waiting.tool_name, waiting.tool_args, waiting.tool_call_id, parent=agent):
                call.paused()
                call.end()
        agent.paused()
