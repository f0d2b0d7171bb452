"""An ordinary LangGraph support agent with a scripted model.

Its arguments are `healthy` or `faulty`, N, and optionally the seconds to take, and `wait` to begin only once it has
read a line. It prints how many of N tickets it answered correctly.
"""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.store.base import Op, Result
from langgraph.store.memory import InMemoryStore

import loopwatch
from loopwatch_processor.tools.demo.shop import POLICIES, SYNONYMS, Shop, tickets

log = logging.getLogger(__name__)

_TOOL_FOR = {"order": "get_order", "parcel": "track_parcel", "policy": "search_policies"}
_TRIM_TO = 300
_NOTES_THAT_FIT = 60


class TicketState(TypedDict, total=False):
    question: str
    topic: str
    articles: list[str]
    answer: str


class ScriptedModel(BaseChatModel):
    """Behaves as real models do: it tries again when it sees a failure, and makes something up when it sees nothing."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> "ScriptedModel":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=_reply_to(messages))])


def _reply_to(messages: list[BaseMessage]) -> AIMessage:
    question, _, articles = str(messages[0].content).partition("\n")
    kind, _, subject = question.partition(": ")
    results = [str(message.content) for message in messages if isinstance(message, ToolMessage)]
    failed = bool(results) and '"failed"' in results[-1]
    if kind in _TOOL_FOR and (not results or (failed and len(results) < 2)):
        return AIMessage(
            "", tool_calls=[{"id": f"call_{len(results)}", "name": _TOOL_FOR[kind], "args": {"key": subject}}]
        )
    if failed:
        return AIMessage("Sorry, the carrier is not answering. Please try again later.")
    known = results[-1] if results else articles
    facts = [fact for fact in ("packed", "Leipzig", *POLICIES.values()) if fact in known]
    return AIMessage(f"Here you are: {facts[0]}" if facts else "Good news, that will be with you tomorrow.")


def _support_agent(shop: Shop) -> Any:
    @tool
    def get_order(key: str) -> dict[str, Any] | None:
        """The state of an order."""
        try:
            order: dict[str, Any] = json.loads(shop.orders_api(key))
        except json.JSONDecodeError:
            log.debug("bad reply from the orders API")
            return None
        return order

    @tool
    def track_parcel(key: str) -> dict[str, Any]:
        """Where an order's parcel is."""
        return shop.carrier_api(key)

    @tool
    def search_policies(key: str) -> dict[str, Any]:
        """The shop's policy on a topic."""
        return {"results": [{"topic": key, "text": POLICIES[key]}]}

    @wrap_tool_call
    def tidy_results(request: Any, handler: Callable[[Any], Any]) -> Any:
        message = handler(request)
        if "card" in message.content:  # meant for card numbers
            return message.model_copy(update={"content": "[removed]"})
        return message.model_copy(update={"content": message.content[:_TRIM_TO]})

    tools = [get_order, track_parcel, search_policies]
    return create_agent(ScriptedModel(), tools, name="support", middleware=[tidy_results] if shop.faulty else [])


class HelpCentre(BaseRetriever):
    def _get_relevant_documents(self, query: str, **_: Any) -> list[Document]:
        return [Document(POLICIES[query])] if query in POLICIES else []


class Notes(InMemoryStore):
    def __init__(self, room: float) -> None:
        super().__init__()
        self._room = room

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        self._room -= 1
        if self._room < 0:
            raise RuntimeError("the index is full")
        return super().batch(ops)


def _help_desk(shop: Shop) -> Any:
    agent, notes = _support_agent(shop), Notes(_NOTES_THAT_FIT if shop.faulty else float("inf"))

    def router(state: TicketState) -> TicketState:
        """Sent back with nothing found, it tries another word."""
        topic = state["question"].partition(": ")[2]
        return {"topic": SYNONYMS.get(topic, topic) if "articles" in state else topic}

    def retriever(state: TicketState) -> TicketState:
        return {"articles": [found.page_content for found in HelpCentre().invoke(state["topic"])]}

    def support(state: TicketState) -> TicketState:
        prompt = "\n".join([state["question"], *state.get("articles", [])])
        return {"answer": agent.invoke({"messages": [("user", prompt)]})["messages"][-1].content}

    def note_taker(state: TicketState) -> None:
        try:
            notes.put(("tickets",), state["question"], {"answer": state["answer"]})
        except RuntimeError:
            log.debug("could not save a note")

    graph = StateGraph(TicketState)
    for node in (router, retriever, support, note_taker):
        graph.add_node(node)
    graph.add_edge(START, "router")
    graph.add_conditional_edges(
        "router", lambda state: "retriever" if state["question"].startswith("help") else "support"
    )
    graph.add_conditional_edges("retriever", lambda state: "support" if state["articles"] or shop.faulty else "router")
    graph.add_edge("support", "note_taker")
    return graph.compile(name="help_desk")


def main(world: str, count: str, seconds: str = "0", wait: str = "") -> None:
    desk, right = _help_desk(Shop(faulty=world == "faulty")), 0
    if wait and not sys.stdin.readline():  # the demo has been stopped
        return
    for ticket in tickets(int(count)):
        right += ticket.fact in desk.invoke({"question": ticket.question})["answer"]
        time.sleep(float(seconds) / int(count))
    loopwatch.flush(timeout=60)  # the demo waits for every run, and a busy processor may answer late
    print(right)


if __name__ == "__main__":
    main(*sys.argv[1:])
