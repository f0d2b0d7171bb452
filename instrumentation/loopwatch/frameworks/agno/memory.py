"""What a database keeps of a user."""

from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.steps.turns import begin_bookkeeping
from loopwatch_core.formats.fields import field


def patch_memory(module: Any, patches: Patches) -> None:
    for database in (module.BaseDb, module.AsyncBaseDb):
        patches.trace(database, "upsert_user_memory", _begin_write, _finish_write, overrides=True)
        patches.trace(database, "get_user_memories", _begin_read, _finish_read, overrides=True)


def _begin_write(database: Any, /, memory: Any = None, *_: Any, **__: Any) -> Call | None:
    name = f"{type(database).__name__}.upsert_user_memory"
    return begin_call("memory_write", name, {"memory": field(memory, "memory")})


def _finish_write(call: Call, stored: object) -> None:
    """It gives the memory back, or None if it has not stored it."""
    call.returned({"saved": True} if stored is not None else None)
    call.stored(1, int(stored is not None))


def _begin_read(database: Any, /, *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_read", f"{type(database).__name__}.get_user_memories", None)


def _finish_read(call: Call, found: Any) -> None:
    """A memory may well tell of a failure, so it is not read."""
    memories = found[0] if isinstance(found, tuple) else found  # beside their count
    call.returned({"found": len(memories)} if memories else [])
