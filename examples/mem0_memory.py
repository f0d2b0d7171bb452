"""mem0 loses a memory, and `add` returns as if all were well. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/mem0_memory.py

The model finds two facts, and the embedder fails on one. Look for FDB-005 (memory write lost) in the spans.
"""

import json
import os

os.environ["MEM0_TELEMETRY"] = "false"

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import FakeListChatModel
from mem0 import Memory


class FlakyEmbedding(DeterministicFakeEmbedding):
    """Stands in for a real embedding service."""

    def embed_query(self, text):
        if text == "Is allergic to nuts":
            raise TimeoutError("the embedding service timed out")
        return super().embed_query(text)


facts = json.dumps({"memory": [{"text": "Lives in Oslo"}, {"text": "Is allergic to nuts"}]})
memory = Memory.from_config(
    {
        "llm": {"provider": "langchain", "config": {"model": FakeListChatModel(responses=[facts])}},
        "embedder": {"provider": "langchain", "config": {"model": FlakyEmbedding(size=8)}},
        "vector_store": {"provider": "qdrant", "config": {"path": ":memory:", "embedding_model_dims": 8}},
        "history_db_path": ":memory:",
    }
)
print(memory.add("I live in Oslo, and I am allergic to nuts.", user_id="ada"))
