"""Memory."""

from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.steps.turns import begin_bookkeeping


def patch_memory(module: Any, patches: Patches) -> None:
    patches.trace(module.Memory, "add", _begin_write, overrides=True)
    patches.trace(module.Memory, "query", _begin_query, _finish_read, overrides=True)
    patches.trace(module.Memory, "update_context", _begin_recall, _finish_read, overrides=True)


def _begin_write(memory: Any, /, content: Any = None, *_: Any, **__: Any) -> Call | None:
    return begin_call("memory_write", f"{type(memory).__name__}.add", getattr(content, "content", content))


def _begin_query(memory: Any, /, query: Any = "", *_: Any, **__: Any) -> Call | None:
    return begin_call("memory_read", f"{type(memory).__name__}.query", {"query": getattr(query, "content", query)})


def _begin_recall(memory: Any, /, *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_read", f"{type(memory).__name__}.update_context", None)


def _finish_read(call: Call, found: Any) -> None:
    """As a list of hits, so that a stored record of some failure is not taken for one."""
    items = getattr(getattr(found, "memories", found), "results", ())
    call.returned([{"memory": item.content, "score": (item.metadata or {}).get("score")} for item in items])
