"""Its requests, as model calls."""

from typing import Any

from loopwatch._runtime import Patches
from loopwatch.frameworks._clients.chat import CHAT
from loopwatch.frameworks._clients.patching import patch_requests, patch_responses, patch_streams
from loopwatch.frameworks._clients.responses import RESPONSES

__all__ = ["patch_client", "patch_responses", "patch_streams"]


def patch_client(module: Any, patches: Patches) -> None:
    patch_requests(module, patches, {"/chat/completions": CHAT, "/responses": RESPONSES})
