"""A home-made filter for card numbers also matches order numbers, and eats good tool results.

    export LOOPWATCH_WATCH=greedy_filter:check=guardrail
    loopwatch run -- python examples/incidents/greedy_filter.py [--healthy]

Expect FDB-007. The variable adds the filter's name to it.
"""

import re
import sys

from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from scripted import calls_then_answers

CARD_NUMBER = re.compile(r"\d{16}" if "--healthy" in sys.argv else r"\d{6,}")


def check(text: str) -> str:
    return "" if CARD_NUMBER.search(text) else text


@tool
def find_order(customer: str) -> str:
    """A customer's latest order."""
    return "Order 20481133 left the warehouse on Monday."


model = calls_then_answers("find_order", {"customer": "Ada"}, "Your order is on its way.")


def assistant(state: MessagesState) -> dict:
    return {"messages": [model.invoke(state["messages"])]}


def tools(state: MessagesState) -> dict:
    results = [find_order.invoke(call) for call in state["messages"][-1].tool_calls]
    for result in results:
        result.content = check(result.content)
    return {"messages": results}


graph = StateGraph(MessagesState).add_node(assistant).add_node(tools)
graph.add_edge(START, "assistant").add_conditional_edges("assistant", tools_condition).add_edge("tools", "assistant")
print(graph.compile(name="support").invoke({"messages": [("user", "Where is my order?")]})["messages"][-1].content)
