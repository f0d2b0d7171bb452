"""CrewAI.

Its hooks get an exception only as text, and its listeners run on other threads, so the adapter patches instead.
A function that other modules import by name is patched in those, where it can be restored.
"""

from loopwatch.frameworks.crewai.memory import patch_knowledge, patch_memory, patch_search_clients
from loopwatch.frameworks.crewai.models import patch_models
from loopwatch.frameworks.crewai.runs import patch_agents, patch_crews, patch_flows, patch_lite_agents, patch_tasks
from loopwatch.frameworks.crewai.tools import (
    patch_events,
    patch_executor,
    patch_hooks,
    patch_step_executor,
    patch_structured_tools,
    patch_tools,
)

__all__ = [
    "patch_agents",
    "patch_crews",
    "patch_events",
    "patch_executor",
    "patch_flows",
    "patch_hooks",
    "patch_knowledge",
    "patch_lite_agents",
    "patch_memory",
    "patch_models",
    "patch_search_clients",
    "patch_step_executor",
    "patch_structured_tools",
    "patch_tasks",
    "patch_tools",
]
