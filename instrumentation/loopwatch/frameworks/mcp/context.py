"""Carries a step's place in its trace to the runs that a server starts for it, in the request's `_meta`."""

from functools import wraps
from importlib import import_module
from typing import Any

from loopwatch._runtime import Patches, remote
from loopwatch._runtime.outbound import parent_for_peer


def patch_requests(_module: Any, patches: Patches) -> None:
    patches.after(import_module("mcp.types").CallToolRequest, "__init__", _carry)


def _carry(_result: None, request: Any, /, **_: Any) -> None:
    """A session makes one for each call. Its parameters are copied, as they and their `_meta` may be the app's."""
    if (parent := parent_for_peer()) is not None:
        request.params = request.params.model_copy(
            update={"meta": {**(request.params.meta or {}), remote.HEADER: parent}}
        )


def patch_server(module: Any, patches: Patches) -> None:
    patches.replace(module.OpenTelemetryMiddleware, "__call__", _serving)  # every server has that one


def _serving(handle: Any) -> Any:
    @wraps(handle)
    async def serving(middleware: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        meta = getattr(context, "meta", None)
        with remote.Serving(meta.get(remote.HEADER) if isinstance(meta, dict) else None):
            return await handle(middleware, context, *args, **kwargs)

    return serving
