"""The retriever finds nothing. The router would turn to the web, but the edge leads straight to the writer.

    LOOPWATCH_ROUTES=retriever=router loopwatch run -- python examples/incidents/misrouted_signal.py [--healthy]

Expect FDB-006, naming all three.
"""

import sys
from typing import TypedDict

from langgraph.graph import END, START, StateGraph

HEALTHY = "--healthy" in sys.argv
HANDBOOK = ["Refunds take five days.", "Shipping is free above 50 euros."]


class State(TypedDict, total=False):
    topic: str
    passages: list[str]
    answer: str


def router(state: State) -> str:
    if "passages" not in state:
        return "retriever"
    return "writer" if state["passages"] else "web_search"


def retriever(state: State) -> State:
    return {"passages": [passage for passage in HANDBOOK if state["topic"] in passage.lower()]}


def web_search(state: State) -> State:
    return {"passages": ["The warranty lasts two years."]}


def writer(state: State) -> State:
    return {"answer": " ".join(state["passages"]) or "The warranty lasts a lifetime."}


graph = StateGraph(State).add_node(retriever).add_node(web_search).add_node(writer)
graph.add_conditional_edges(START, router)
if HEALTHY:
    graph.add_conditional_edges("retriever", router)
else:
    graph.add_edge("retriever", "writer")
graph.add_edge("web_search", "writer").add_edge("writer", END)
print(graph.compile(name="support").invoke({"topic": "warranty"})["answer"])
