"""Its requests, as model calls."""

from typing import Any

from loopwatch._runtime import Patches
from loopwatch.frameworks._clients.chat import CHAT
from loopwatch.frameworks._clients.responses import RESPONSES
from loopwatch.frameworks._clients.stainless import patch_clients, patch_responses, patch_streams

__all__ = ["patch_client", "patch_responses", "patch_streams"]


def patch_client(module: Any, patches: Patches) -> None:
    patch_clients(module, patches, {"/chat/completions": CHAT, "/responses": RESPONSES})
