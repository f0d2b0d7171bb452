"""Memory and knowledge."""

from functools import partial
from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.patching.patches import observing
from loopwatch._runtime.steps.turns import begin_bookkeeping


def patch_memory(module: Any, patches: Patches) -> None:
    memory = module.Memory
    # `remember_many` returns at once. This runs on the saving thread, for it and for `remember`.
    patches.trace(memory, "_encode_batch", _begin_remember, _finish_remember)
    for verb in ("update", "forget"):
        patches.trace(memory, verb, partial(_begin_change, verb), _finish_change)
    patches.trace(memory, "recall", _begin_recall, _finish_recall)


def patch_knowledge(module: Any, patches: Patches) -> None:
    patches.trace(module.Knowledge, "query aquery", _begin_query, _finish_query)


def patch_search_clients(module: Any, patches: Patches) -> None:
    """The knowledge storage turns its client's exceptions into "nothing found"."""
    for name in ("search", "asearch"):
        patches.replace_overrides(module.BaseClient, name, observing(_see_search))


def _begin_remember(_memory: Any, /, contents: list[str], *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_write", "Memory.remember", contents)


def _finish_remember(call: Call, records: list[Any]) -> None:
    """Duplicates are rightly left out, and a store that takes less raises."""
    call.stored(len(records), len(records))


def _begin_change(verb: str, _memory: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_call("memory_write", f"Memory.{verb}", [*args, kwargs])


def _finish_change(call: Call, _result: object) -> None:
    call.stored(1, 1)


def _begin_recall(_memory: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_call("memory_read", "Memory.recall", [*args, kwargs])


def _finish_recall(call: Call, matches: list[Any]) -> None:
    call.returned([{"memory": match.record.content, "score": match.score} for match in matches])


def _begin_query(_knowledge: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_call("retrieval", "Knowledge.query", [*args, kwargs])


def _finish_query(call: Call, hits: list[Any]) -> None:
    call.returned([{"document": hit.get("content"), "score": hit.get("score")} for hit in hits])


def _see_search(call: Call, _hits: object, error: BaseException | None, /, *_: Any, **__: Any) -> None:
    if error is not None and call.step.kind == "retrieval":
        call.raised(error)
