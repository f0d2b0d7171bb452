"""A memory manager's writes and searches."""

from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch_core.formats.fields import field, items


def patch_memory(module: Any, patches: Patches) -> None:
    patches.trace(module.MemoryManager, "add", _begin_add, _finish_add, error=_see_error)
    patches.trace(module.MemoryManager, "search", _begin_search, _finish_search)


def _begin_add(_manager: Any, /, content: Any = None, *_: Any, **__: Any) -> Call | None:
    return begin_call("memory_write", "MemoryManager.add", {"content": content})


def _finish_add(call: Call, _: None) -> None:
    call.returned({"saved": True})


def _see_error(call: Call, error: BaseException) -> None:
    """It gathers its stores' errors in one of its own."""
    call.raised(next((each for each in items(field(error, "errors")) if isinstance(each, BaseException)), error))


def _begin_search(_manager: Any, /, query: Any = None, *_: Any, **__: Any) -> Call | None:
    return begin_call("memory_read", "MemoryManager.search", {"query": query})


def _finish_search(call: Call, entries: list[Any]) -> None:
    """A memory may well tell of a failure, so it is not read."""
    call.returned({"found": len(entries)} if entries else [])
