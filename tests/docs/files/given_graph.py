"""The reader's LangGraph agents: `agent` admits a failure, and `graph` repeats a failing call."""

import os
import sys

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import loopwatch
from tests.support.langgraph_agents import ADMISSION, QUESTION, call, prebuilt_agent, scripted


@tool
def get_weather(city: str) -> str:
    """The weather in a city."""
    return "Error: the station timed out"


def enforce_and_ask():
    os.environ.update(LOOPWATCH_MODE="enforce", LOOPWATCH_ON_OPEN="ask")
    loopwatch.instrument()


look_up = call("get_weather", city="Oslo")
agent = prebuilt_agent(scripted(look_up, ADMISSION), [get_weather])
graph = prebuilt_agent(scripted(*[look_up] * 4, ADMISSION), [get_weather], checkpointer=InMemorySaver())
request, thread = QUESTION, {"configurable": {"thread_id": "c-17"}}

__all__ = ["Command", "agent", "enforce_and_ask", "graph", "request", "sys", "thread"]
