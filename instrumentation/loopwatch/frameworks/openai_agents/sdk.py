"""Patches the whole SDK."""

from typing import Any

from loopwatch._runtime import Patches
from loopwatch.frameworks._common import loaded
from loopwatch.frameworks.openai_agents.guardrails import patch_guardrails
from loopwatch.frameworks.openai_agents.memory import patch_sessions
from loopwatch.frameworks.openai_agents.models import patch_models
from loopwatch.frameworks.openai_agents.runs import patch_runs
from loopwatch.frameworks.openai_agents.tools import patch_tools


def patch_sdk(runner: Any, patches: Patches) -> None:
    """All at once, when the SDK's modules have taken each other's functions, so that none keeps a patched one."""
    if not hasattr(runner, "AgentRunner"):  # many programs have a package of their own named `agents`
        return
    patch_runs(runner, patches)
    patch_tools(patches)
    patch_guardrails(patches)
    patch_sessions(patches)
    patch_models(loaded("agents.models.interface").Model, patches)
