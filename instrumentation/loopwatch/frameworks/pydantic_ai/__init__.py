"""Pydantic AI: runs, models, tools and conversation stores."""

from loopwatch.frameworks.pydantic_ai.models import patch_models
from loopwatch.frameworks.pydantic_ai.runs import patch_runs, patch_stores
from loopwatch.frameworks.pydantic_ai.tools import patch_capabilities, patch_tools

__all__ = ["patch_capabilities", "patch_models", "patch_runs", "patch_stores", "patch_tools"]
