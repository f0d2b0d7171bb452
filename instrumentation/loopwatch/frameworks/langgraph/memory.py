"""Stores and checkpointers."""

from functools import partial
from typing import Any, Literal

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.steps.writes import begin_write, step_if_lost
from loopwatch.frameworks._common import is_a


def patch_stores(module: Any, patches: Patches) -> None:
    store = module.BaseStore
    for verb in ("get", "search"):
        patches.trace(
            store, f"{verb} a{verb}", partial(_begin_store, "memory_read", verb), _finish_read, overrides=True
        )
    for verb in ("put", "delete"):
        patches.trace(store, f"{verb} a{verb}", partial(_begin_store, "memory_write", verb), overrides=True)
    patches.trace(store, "batch abatch", _begin_batch, _finish_batch, overrides=True)


def patch_checkpointers(module: Any, patches: Patches) -> None:
    patches.replace_overrides(module.BaseCheckpointSaver, "put aput put_writes aput_writes", step_if_lost)


def _begin_store(
    kind: Literal["memory_read", "memory_write"], verb: str, store: Any, /, *args: Any, **kwargs: Any
) -> Call | None:
    name, arguments = f"{type(store).__name__}.{verb}", [*args, kwargs] if kwargs else args
    return begin_write(name, arguments) if verb in ("put", "delete") else begin_call(kind, name, arguments)


def _finish_read(call: Call, found: Any) -> None:
    """As a list of hits, so that a stored record of some failure is not taken for one."""
    items = found if isinstance(found, list) else [found]
    call.returned([_as_hit(item) for item in items if item is not None])


def _as_hit(item: Any) -> Any:
    if not hasattr(item, "key"):
        return {"key": None, "memory": item}
    return {"key": item.key, "memory": item.value, "score": getattr(item, "score", None)}


def _begin_batch(store: Any, /, ops: Any = None, *_: Any, **__: Any) -> Call | None:
    # That kind of store gathers the single calls, which are steps already, in a task of its own.
    if not isinstance(ops, (list, tuple)) or is_a(store, "AsyncBatchedBaseStore"):
        return None
    return _begin_store("memory_write" if any(is_a(op, "PutOp") for op in ops) else "memory_read", "batch", store, *ops)


def _finish_batch(call: Call, results: Any) -> None:
    if call.step.kind == "memory_write":
        call.returned(None)
    else:
        _finish_read(call, [item for found in results for item in (found if isinstance(found, list) else [found])])
