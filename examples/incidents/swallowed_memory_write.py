"""A graph node writes to Qdrant inside `except: pass`. The embedding's size has changed, so nothing is stored.

    loopwatch run -- python examples/incidents/swallowed_memory_write.py [--healthy]

Expect FDB-005. It needs `qdrant-client`, and no server.
"""

import sys
from typing import TypedDict

from langgraph.graph import START, StateGraph
from qdrant_client import QdrantClient, models

HEALTHY = "--healthy" in sys.argv

store = QdrantClient(":memory:")
store.create_collection("memories", vectors_config=models.VectorParams(size=4, distance=models.Distance.COSINE))


class State(TypedDict, total=False):
    message: str
    reply: str


def embed(text: str) -> list[float]:
    return [float(ord(letter)) for letter in text[: 4 if HEALTHY else 6]]


def remember(state: State) -> None:
    try:  # noqa: SIM105
        store.upsert("memories", [models.PointStruct(id=1, vector=embed(state["message"]), payload=dict(state))])
    except Exception:  # noqa: S110 (this is the incident)
        pass


def reply(state: State) -> State:
    return {"reply": "Noted, I will remember that."}


graph = StateGraph(State).add_sequence([remember, reply]).add_edge(START, "remember").compile(name="assistant")
print(graph.invoke({"message": "I am allergic to peanuts."})["reply"])
