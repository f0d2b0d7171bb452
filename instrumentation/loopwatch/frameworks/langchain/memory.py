"""Retrievers and vector stores."""

from functools import partial
from typing import Any

from loopwatch._runtime import Call, Patches, begin_call
from loopwatch._runtime.steps.writes import begin_store_write, finish_store_write


def patch_retrievers(module: Any, patches: Patches) -> None:
    patches.trace(module.BaseRetriever, "invoke ainvoke", _begin_retrieval, _finish_retrieval, overrides=True)


def patch_vector_stores(module: Any, patches: Patches) -> None:
    for verb in ("add_documents", "add_texts", "delete"):
        begin = partial(begin_store_write, verb)
        patches.trace(module.VectorStore, f"{verb} a{verb}", begin, finish_store_write, overrides=True)


def _begin_retrieval(retriever: Any, /, input: Any, config: Any = None, **options: Any) -> Call | None:
    name = (config or {}).get("run_name") or retriever.get_name()
    return begin_call("retrieval", name, {**options, "query": input})


def _finish_retrieval(call: Call, documents: Any) -> None:
    call.returned([_as_hit(document) for document in documents] if isinstance(documents, list) else documents)


def _as_hit(document: Any) -> Any:
    metadata = getattr(document, "metadata", None)
    if not isinstance(metadata, dict):
        return document
    score = metadata.get("score", metadata.get("relevance_score"))
    return {"document": getattr(document, "page_content", None), "score": score}
