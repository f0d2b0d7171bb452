"""uvicorn shuts down on SIGTERM and then raises the signal again, so `atexit` never sends the last spans."""

from typing import Any

from loopwatch._runtime import Patches, session


def patch_server(module: Any, patches: Patches) -> None:
    patches.after(module.Server, "shutdown", _flush)


def _flush(*_: Any, **__: Any) -> None:
    session.flush()
