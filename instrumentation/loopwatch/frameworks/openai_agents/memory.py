"""Sessions."""

from typing import Any

from loopwatch._runtime import Call, Patches
from loopwatch._runtime.steps.turns import begin_bookkeeping
from loopwatch.frameworks._common import loaded


def patch_sessions(patches: Patches) -> None:
    session = loaded("agents.memory.session").SessionABC
    patches.trace(session, "add_items", _begin_save, _finish_session, overrides=True)
    patches.trace(session, "get_items", _begin_load, _finish_session, overrides=True)
    # A session need not inherit from anything.
    patches.trace(
        loaded("agents.run_internal.session_persistence"), "_call_session_method", _begin_any, _finish_session
    )


def _begin_save(session: Any, /, items: Any = None, *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_write", f"{type(session).__name__}.add_items", items)


def _begin_load(session: Any, /, limit: Any = None, *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_read", f"{type(session).__name__}.get_items", {"limit": limit})


def _begin_any(method: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    begin = {"add_items": _begin_save, "get_items": _begin_load}.get(getattr(method, "__name__", ""))
    return begin(method.__self__, *args, **kwargs) if begin and hasattr(method, "__self__") else None


def _finish_session(call: Call, result: Any) -> None:
    # As hits, so that an earlier turn's failure is not taken for one of the session.
    call.returned([{"memory": item} for item in result] if isinstance(result, list) else result)
