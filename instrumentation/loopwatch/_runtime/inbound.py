"""Has a run that a web server starts for a request join the trace of the step that sent it."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, Final

from loopwatch._faults import guarded
from loopwatch._import_watcher import watch_imports
from loopwatch._runtime import remote
from loopwatch._runtime.patching.patches import Patches
from loopwatch._runtime.patching.wrappers import Function

_IN_SCOPE: Final = remote.HEADER.encode()
_IN_ENVIRON: Final = "HTTP_" + remote.HEADER.upper().replace("-", "_")


def _asgi(call: Function) -> Function:
    @functools.wraps(call)
    async def serving(app: Any, scope: Any, *args: Any, **kwargs: Any) -> Any:
        with remote.Serving(_header_in(scope)):
            return await call(app, scope, *args, **kwargs)

    return serving


@guarded
def _header_in(scope: Any) -> str | None:
    headers = scope.get("headers")
    given = headers if isinstance(headers, (list, tuple)) else ()  # reading an iterator would use it up
    return next((value.decode("latin-1") for name, value in given if name == _IN_SCOPE), None)


def _wsgi(call: Function) -> Function:
    @functools.wraps(call)
    def serving(app: Any, environ: Any, *args: Any, **kwargs: Any) -> Any:
        with remote.Serving(environ.get(_IN_ENVIRON)):
            return call(app, environ, *args, **kwargs)

    return serving


def _one_request(handle: Function) -> Function:
    """`http.server` reads the headers only inside this call, and keeps those of the connection's last request."""

    @functools.wraps(handle)
    def serving(handler: Any, *args: Any, **kwargs: Any) -> Any:
        with remote.Serving(lambda: getattr(handler, "headers", {}).get(remote.HEADER)):
            return handle(handler, *args, **kwargs)

    return serving


# By module: a class, its method, and what wraps that. FastAPI and A2A's servers are Starlette apps.
_HOOKS: Final[dict[str, tuple[str, str, Callable[[Function], Function]]]] = {
    "starlette.applications": ("Starlette", "__call__", _asgi),
    "django.core.handlers.asgi": ("ASGIHandler", "__call__", _asgi),
    "django.core.handlers.wsgi": ("WSGIHandler", "__call__", _wsgi),
    "flask.app": ("Flask", "__call__", _wsgi),
    "http.server": ("BaseHTTPRequestHandler", "handle_one_request", _one_request),
}


def install(patches: Patches) -> None:
    patches.on_undo(watch_imports(frozenset(_HOOKS), functools.partial(_patch, patches)))


@guarded
def _patch(patches: Patches, module: ModuleType) -> None:
    counted = patches.count  # that tells whether a framework was patched, and these are none
    owner, method, wrap = _HOOKS[module.__name__]
    if hasattr(module, owner):
        patches.replace(getattr(module, owner), method, wrap)
    patches.count = counted
