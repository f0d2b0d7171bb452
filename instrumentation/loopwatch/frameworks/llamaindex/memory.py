"""Retrievers, memory, and the writes to indexes and vector stores."""

from functools import partial
from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.steps.turns import begin_bookkeeping
from loopwatch._runtime.steps.writes import begin_store_write, finish_store_write
from loopwatch.frameworks._common import is_a


def patch_retrievers(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseRetriever, "retrieve aretrieve", _begin_retrieval, finish_retrieval, overrides=True)


def patch_memory(module: Any, patches: Patches) -> None:
    for verb in ("put", "put_messages", "set"):
        patches.trace(module.BaseMemory, f"{verb} a{verb}", partial(_begin_write, verb), overrides=True)


def patch_memory_blocks(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseMemoryBlock, "aput", partial(_begin_write, "put"))
    patches.trace(module.BaseMemoryBlock, "aget", _begin_read, _finish_read)


def patch_vector_stores(module: Any, patches: Patches) -> None:
    for verb, names in (("add", "add async_add"), ("delete", "delete adelete")):
        begin = partial(begin_store_write, verb)
        patches.trace(module.BasePydanticVectorStore, names, begin, finish_store_write, overrides=True)


def patch_indexes(module: Any, patches: Patches) -> None:
    """An index embeds before it writes to its store, and that can fail too."""
    names, begin = "insert ainsert insert_nodes ainsert_nodes", partial(begin_store_write, "insert")
    patches.trace(module.BaseIndex, names, begin, finish_store_write, overrides=True)


def _begin_retrieval(retriever: Any, /, str_or_query_bundle: Any = None, *_: Any, **__: Any) -> Call | None:
    query = getattr(str_or_query_bundle, "query_str", str_or_query_bundle)
    return begin_call("retrieval", type(retriever).__name__, {"query": query})


def finish_retrieval(call: Call, hits: Any) -> None:
    call.returned([_as_hit(hit) for hit in hits] if isinstance(hits, list) else hits)


def _as_hit(hit: Any) -> Any:
    return {"document": getattr(hit.node, "text", None), "score": hit.score} if is_a(hit, "NodeWithScore") else hit


def _begin_write(verb: str, memory: Any, /, *args: Any, **kwargs: Any) -> Call | None:
    return begin_bookkeeping("memory_write", f"{type(memory).__name__}.{verb}", [*args, kwargs] if kwargs else args)


def _begin_read(block: Any, /, *_: Any, **__: Any) -> Call | None:
    return begin_bookkeeping("memory_read", f"{type(block).__name__}.get", None)


def _finish_read(call: Call, found: Any) -> None:
    """As a hit, so that a remembered failure is not taken for one."""
    call.returned([] if isinstance(found, (str, list, type(None))) and not found else [{"memory": found}])
