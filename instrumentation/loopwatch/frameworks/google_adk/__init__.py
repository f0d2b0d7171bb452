"""Google's Agent Development Kit. A plugin would miss the runners that exist already, so the adapter patches."""

from loopwatch.frameworks.google_adk.memory import patch_memory
from loopwatch.frameworks.google_adk.models import patch_models
from loopwatch.frameworks.google_adk.runs import patch_agents, patch_nodes, patch_runners
from loopwatch.frameworks.google_adk.tools import (
    patch_batches,
    patch_callbacks,
    patch_caller,
    patch_plugins,
    patch_tool_nodes,
    patch_tools,
)

__all__ = [
    "patch_agents",
    "patch_batches",
    "patch_callbacks",
    "patch_caller",
    "patch_memory",
    "patch_models",
    "patch_nodes",
    "patch_plugins",
    "patch_runners",
    "patch_tool_nodes",
    "patch_tools",
]
