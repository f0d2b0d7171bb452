"""The guardrails of agents and of tools."""

from typing import Any

from loopwatch._runtime import Guardrail, Patches, begin_guardrail
from loopwatch.frameworks._common import loaded


def patch_guardrails(patches: Patches) -> None:
    of_agents, of_tools = loaded("agents.guardrail"), loaded("agents.tool_guardrails")
    for guardrail in (of_agents.InputGuardrail, of_agents.OutputGuardrail):
        patches.trace(guardrail, "run", _begin_guardrail, _finish_guardrail)
    for guardrail in (of_tools.ToolInputGuardrail, of_tools.ToolOutputGuardrail):
        patches.trace(guardrail, "run", _begin_guardrail, _finish_tool_guardrail)


def _begin_guardrail(guardrail: Any, /, *_: Any, **__: Any) -> Guardrail | None:
    return begin_guardrail(guardrail.get_name(), None)


def _finish_guardrail(guardrail: Guardrail, result: Any) -> None:
    if result.output.tripwire_triggered:
        guardrail.blocked(guardrail.step.name)


def _finish_tool_guardrail(guardrail: Guardrail, output: Any) -> None:
    if output.behavior["type"] != "allow":
        guardrail.blocked(guardrail.step.name)
