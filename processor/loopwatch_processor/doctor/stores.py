"""The stores that a program may import, and which of its functions probably writes to one."""

import ast
import logging
import re
from pathlib import Path
from typing import Final

from msgspec import Struct

log = logging.getLogger(__name__)

# A module, and how the names of its write steps start. "" stands for a store that has no adapter.
STORES: Final = {
    **dict.fromkeys(("chromadb", "langchain_chroma", "llama_index.vector_stores.chroma"), "chroma."),
    **dict.fromkeys(("qdrant_client", "langchain_qdrant", "llama_index.vector_stores.qdrant"), "qdrant."),
    **dict.fromkeys(("pymilvus", "langchain_milvus", "llama_index.vector_stores.milvus"), "milvus."),
    "mem0": "mem0.",
    **dict.fromkeys(("faiss", "lancedb", "pgvector", "pinecone", "redisvl", "weaviate", "zep_cloud"), ""),
    **dict.fromkeys(("langchain_pinecone", "langchain_postgres", "langchain_weaviate"), ""),
}
_WRITES: Final = re.compile(r"(?:^|_)(?:save|store|remember|memori[sz]e|persist|write|upsert|insert|add)(?:_|$)")


class Import(Struct, frozen=True):
    module: str
    by: str | None
    file: str | None

    @property
    def is_the_users(self) -> bool:
        """Frameworks import stores that the program never uses."""
        return not re.search(r"(?:site|dist)-packages", self.file or "")


def likely_writer(imported: Import) -> str:
    """As LOOPWATCH_WATCH names it. Capitals stand for what is not known."""
    try:
        tree = ast.parse(Path(imported.file or "").read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        log.debug("cannot read the module that imported %s: %s", imported.module, error)
        return "MODULE:FUNCTION"
    scopes = [("", tree.body), *((f"{node.name}.", node.body) for node in tree.body if isinstance(node, ast.ClassDef))]
    writers = (
        prefix + node.name
        for prefix, body in scopes
        for node in body
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and _WRITES.search(node.name)
    )
    return f"{imported.by}:{next(writers, 'FUNCTION')}"
