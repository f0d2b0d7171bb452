"""The write calls of Milvus's clients and of its older `Collection`. Inserts and upserts count what they stored."""

from functools import partial
from typing import Any

from loopwatch._runtime import Call, Patches, StateKey
from loopwatch._runtime.steps.writes import begin_write

_ROWS = StateKey[int]()


def patch_client(module: Any, patches: Patches) -> None:
    _patch_client(module.MilvusClient, patches)


def patch_async_client(module: Any, patches: Patches) -> None:
    _patch_client(module.AsyncMilvusClient, patches)


def patch_collection(module: Any, patches: Patches) -> None:
    for verb in ("insert", "upsert", "delete"):
        patches.trace(module.Collection, verb, partial(_begin_in_collection, verb), _finish_mutation)


def _patch_client(client: type, patches: Patches) -> None:
    for verb in ("insert", "upsert"):
        patches.trace(client, verb, partial(_begin_rows, verb), partial(_finish_rows, f"{verb}_count"))
    patches.trace(client, "delete", _begin_delete)


def _begin_rows(
    verb: str, _client: Any, /, collection_name: Any = None, data: Any = None, *args: Any, **kwargs: Any
) -> Call | None:
    call = begin_write(f"milvus.{verb}", [collection_name, data, *args, kwargs])
    if call is not None and kwargs.get("write_condition") is None:  # a condition skips rows on purpose
        call.state[_ROWS] = len(data) if isinstance(data, list) else 1
    return call


def _finish_rows(count: str, call: Call, result: Any) -> None:
    call.returned(result)
    if (rows := _ROWS.of(call)) is not None:
        call.stored(rows, result.get(count))


def _begin_delete(_client: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_write("milvus.delete", [*args, kwargs])


def _begin_in_collection(verb: str, collection: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_write(f"milvus.{verb}", [getattr(collection, "_name", None), *args, kwargs])


def _finish_mutation(call: Call, result: Any) -> None:
    call.returned(None)
    if hasattr(result, "err_count"):  # with `_async=True` it is a future
        call.stored(result.succ_count + result.err_count, result.succ_count)
