"""History providers and vector collections."""

from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.steps.turns import begin_bookkeeping


def patch_history(module: Any, patches: Patches) -> None:
    patches.trace(module.HistoryProvider, "save_messages", _begin_save, overrides=True)


def patch_vectors(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseVectorCollection, "upsert", _begin_upsert, _finish_upsert, overrides=True)
    patches.trace(module.BaseVectorSearch, "search", _begin_search, _finish_search, overrides=True)


def _begin_save(provider: Any, /, session_id: str | None, messages: Any, *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_write", f"{type(provider).__name__}.save_messages", [session_id, messages])


def _begin_upsert(collection: Any, /, records: Any, *_: Any, **__: Any) -> Call | None:
    return begin_call("memory_write", f"{type(collection).__name__}.upsert", records)


def _finish_upsert(call: Call, keys: list[Any]) -> None:
    """The framework itself raises if the store confirms fewer."""
    call.stored(len(keys), len(keys))


def _begin_search(collection: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_call("retrieval", f"{type(collection).__name__}.search", [*args, kwargs])


def _finish_search(_call: Call, _results: Any) -> None:
    """The results are a stream that only the app may consume, so the step stays unverified."""
