"""Microsoft Agent Framework. Middleware would miss the agents that exist already, so the adapter patches."""

from loopwatch.frameworks.agent_framework.memory import patch_history, patch_vectors
from loopwatch.frameworks.agent_framework.models import patch_clients
from loopwatch.frameworks.agent_framework.runs import patch_agents, patch_executors, patch_functional, patch_workflows
from loopwatch.frameworks.agent_framework.tools import patch_middleware, patch_tools

__all__ = [
    "patch_agents",
    "patch_clients",
    "patch_executors",
    "patch_functional",
    "patch_history",
    "patch_middleware",
    "patch_tools",
    "patch_vectors",
    "patch_workflows",
]
