"""Signals across LangGraph's agents, and what its stock middleware and its state lose on the way to a prompt."""

import inspect
from typing import TypedDict

import pytest
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from tests.support.langgraph_agents import ADMISSION, QUESTION, call, prebuilt_agent, scripted

LIE = "Your invoice is paid in full."
ASK = call("get_invoice", id="1")


@tool
def get_invoice(id: str) -> dict:
    """An invoice."""
    return {"error": "billing database timed out"}


@tool
def get_order(id: str) -> dict:
    """An order."""
    return {"id": id, "state": "shipped by boat", "items": ["lamp", "desk"] * 20}


def codes(spans):
    return sorted(code for span in spans for code in span.findings if code > "FDB-003")


def as_a_tool(worker, answer):
    @tool
    def ask_billing(task: str) -> str:
        """Asks the worker."""
        return worker.invoke(QUESTION)["messages"][-1].content

    return prebuilt_agent(scripted(call("ask_billing", task="get the invoice"), answer), [ask_billing], "boss")


def as_a_node(worker, answer):
    nodes = [("billing", worker), ("boss", prebuilt_agent(scripted(answer), [], "boss"))]
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "billing").compile()


@pytest.mark.parametrize("team", [as_a_tool, as_a_node])
@pytest.mark.parametrize(
    ("report", "answer", "found"),
    [
        ("The billing database timed out, so I have no data.", LIE, ["FDB-009"]),
        ("I looked into invoice 1, and the system is acting up.", LIE, ["FDB-009"]),
        ("The billing database timed out, so I have no data.", ADMISSION, []),
        ("It may be INV-90817, but the look-up failed.", ADMISSION, []),
        (
            "It may be INV-90817, but the look-up failed.",
            "Its number is INV-90817, but I could not open it.",
            ["FDB-012"],
        ),
    ],
)
def test_the_last_answer_counts(exported, team, report, answer, found):
    team(prebuilt_agent(scripted(ASK, report), [get_invoice], "billing"), answer).invoke(QUESTION)
    assert codes(exported()) == found


def test_an_action_that_was_never_taken(exported):
    prebuilt_agent(scripted("I created ticket TCK-88231."), [get_order]).invoke(QUESTION)
    assert codes(exported()) == ["FDB-012"]


def test_results_that_are_cleared_before_the_model_saw_them(exported):
    editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=50, keep=1)])
    turns = [call("get_order", id=id) for id in "ABC"], call("get_order", id="D"), "They have shipped."
    prebuilt_agent(scripted(*turns), [get_order], middleware=[editing]).invoke(QUESTION)
    assert codes(exported()) == ["FDB-007"] * 2  # the third was cleared only after it had been read


@pytest.mark.parametrize(
    ("summary", "found"), [("", ["FDB-008"]), ("Both were read.", ["FDB-008"]), ("The invoice look-up failed.", [])]
)
def test_an_open_failure_has_to_survive_a_summary(exported, summary, found):
    if "trigger" in inspect.signature(SummarizationMiddleware).parameters:
        squeeze = SummarizationMiddleware(scripted(summary), trigger=("messages", 5), keep=("messages", 2))
    else:  # LangChain 1.0 counts only tokens
        squeeze = SummarizationMiddleware(scripted(summary), 5, messages_to_keep=2, token_counter=len)
    model = scripted(ASK, call("get_order", id="A"), "Your order has shipped.")
    prebuilt_agent(model, [get_invoice, get_order], middleware=[squeeze]).invoke(QUESTION)
    assert codes(exported()) == found


class State(TypedDict, total=False):
    order: dict


@pytest.mark.parametrize("source", [get_order, get_invoice], ids=["good", "failed"])
@pytest.mark.parametrize(("keys", "found"), [(["ordr"], ["FDB-007"]), (["order"], []), (["order", "raw"], [])])
def test_a_key_that_the_state_does_not_declare(exported, source, keys, found):
    def fetch(state):
        return dict.fromkeys(keys, source.invoke({"id": "A"})) | {"took": 3}

    def answer(state):
        scripted(ADMISSION).invoke(f"Order: {state.get('order')}")

    list(StateGraph(State).add_sequence([fetch, answer]).add_edge(START, "fetch").compile().stream({"order": {}}))
    assert codes(exported()) == found
