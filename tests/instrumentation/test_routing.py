"""Routes in graphs, and across threads, tasks and processes."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from opentelemetry import context
from opentelemetry.propagate import extract

import loopwatch
from loopwatch._runtime import remote

MISROUTED = "search found nothing in retriever: router had to hear of it, and writer got it instead"


class State(TypedDict, total=False):
    question: str
    passages: list
    errors: list
    tries: int
    context: str
    messages: list


@pytest.fixture(autouse=True)
def _route(_isolated, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_ROUTES", "retriever=router")


@tool
def search(query: str) -> list:
    """Finds passages."""
    return ["Oslo is in Norway."] if "Oslo" in query else []


def graph_of(retriever):
    graph = StateGraph(State).add_node("retriever", retriever).add_node("writer", lambda state: None)
    return graph.add_edge(START, "retriever")


def searches(state):
    return {"passages": search.invoke("where is Oslo" if state.get("tries") else "where is Olso"), "tries": 1}


def test_the_finding_names_all_three(exported):
    graph_of(searches).add_edge("retriever", "writer").compile().invoke({})
    assert exported().one("loopwatch.signal").findings == {"FDB-006": MISROUTED}


@pytest.mark.parametrize("run", [lambda graph: graph.invoke({}), lambda graph: asyncio.run(graph.ainvoke({}))])
def test_a_conditional_edge_is_the_router_also_in_a_graph_built_earlier(receiver, monkeypatch, run):
    def router(state):
        return "writer" if state["passages"] else "retriever"

    graph = graph_of(searches).add_conditional_edges("retriever", router).compile()
    monkeypatch.setenv("LOOPWATCH_ENDPOINT", receiver.address)
    loopwatch.instrument()
    run(graph)
    loopwatch.uninstrument()
    assert (receiver.spans.signals, receiver.spans.findings) == ([("search", "router", "delivered", "recovered")], [])


def test_a_node_beside_the_router_does_not_take_its_signal(exported):
    graph = graph_of(searches).add_node("audit", lambda state: None).add_node("router", lambda state: None)
    graph.add_edge("retriever", "audit").add_edge("retriever", "router").add_edge(START, "writer")
    graph.compile().invoke({}, {"max_concurrency": 1})
    assert [signal[2] for signal in exported().signals] == ["delivered"]


@pytest.mark.parametrize(
    ("update", "outcome"),
    [
        ({"passages": []}, "empty"),
        ({"passages": [], "tries": 2, "question": "Where?"}, "empty"),
        ({"passages": ["Oslo is in Norway."], "errors": []}, "ok"),
        ({"tries": 1, "errors": []}, "ok"),
        ({"messages": [AIMessage("No results found.")]}, "empty"),
        ({"messages": [AIMessage("Oslo is in Norway.")]}, "ok"),
        ({}, "ok"),
    ],
)
def test_a_routed_node_of_plain_code_is_judged_by_its_update(exported, update, outcome):
    graph_of(lambda state: state | update).add_edge("retriever", "writer").add_edge("writer", END).compile().invoke(
        {"question": "Where is Oslo? " * 20}
    )
    spans = exported()
    assert spans.one("invoke_agent retriever")["outcome"] == outcome
    assert spans.findings == (["FDB-006"] if outcome == "empty" else [])


@pytest.mark.parametrize(("update", "findings"), [({"context": "In Norway."}, []), ({"tries": 1}, ["FDB-006"])])
def test_an_empty_list_that_is_passed_on_counts_only_where_nothing_was_found(exported, update, findings):
    graph_of(lambda state: state | update).add_edge("retriever", "writer").compile().invoke({"passages": []})
    assert exported().findings == findings


@loopwatch.agent
def retriever():
    return search.invoke("Olso")


def in_a_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(retriever).result()


def in_a_task():
    async def work():
        await asyncio.create_task(asyncio.to_thread(retriever))

    asyncio.run(work())


@pytest.mark.parametrize("retrieve", [in_a_thread, in_a_task])
@pytest.mark.parametrize(("following", "findings"), [("router", {}), ("writer", {"FDB-006": MISROUTED})])
def test_a_route_holds_across_threads_and_tasks(exported, retrieve, following, findings):
    with loopwatch.agent("pipeline"):
        retrieve()
        with loopwatch.agent(following):
            pass
    signal = exported().one("loopwatch.signal")
    assert (signal["delivery"], signal.findings) == ("misrouted" if findings else "delivered", findings)


CHILD = """
import loopwatch
with loopwatch.agent("worker"):
    with loopwatch.agent("retriever"):
        loopwatch.step("retrieval", "search")(list)()
    with loopwatch.agent("writer"):
        pass
"""


def test_a_child_process_takes_the_trace_and_the_routes_from_its_environment(exported):
    with loopwatch.agent("pipeline", conversation="c1"):
        carried = {name.upper(): value for name, value in loopwatch.carrier().items()}
        subprocess.run([sys.executable, "-c", CHILD], env=os.environ | carried | {"LOOPWATCH_ROUTES": ""}, check=True)
    spans = exported()
    assert spans.one("invoke_agent worker").parent_id == spans.one("invoke_agent pipeline").id
    assert spans.one("retrieval search").attributes["gen_ai.conversation.id"] == "c1"
    assert spans.one("loopwatch.signal").findings == {"FDB-006": MISROUTED}


def test_baggage_that_the_app_has_extracted_counts(exported):
    headers = {"baggage": "loopwatch.agent=caller,loopwatch.routes=lookup%3Dplanner%2Cretriever%3Dnobody"}
    token = context.attach(extract(headers))
    loopwatch.step("retrieval", "lookup")(list)()
    loopwatch.tool("fetch")(lambda: "Error: timed out")()
    retriever()
    context.detach(token)
    assert [signal[1:3] for signal in exported().signals] == [(to, "unknown") for to in ("planner", "caller", "router")]


@pytest.mark.parametrize("headers", [{}, {"traceparent": "nonsense", "baggage": "==,,;"}, {"baggage": 7}])
def test_bad_headers_are_ignored(exported, headers):
    with loopwatch.continued(headers), loopwatch.agent("worker"):
        pass
    assert exported().one("invoke_agent worker").parent_id == b""


def test_a_signal_for_an_agent_in_another_process_is_not_called_lost(exported):
    with loopwatch.agent("router"):
        headers = loopwatch.carrier()
    with loopwatch.continued(headers), loopwatch.agent("retriever"):
        loopwatch.signal("NO_RESULTS")
    spans = exported()
    assert [signal[1:3] for signal in spans.signals] == [("router", "unknown")]
    assert len({span.raw.trace_id for span in spans}) == 1


def test_nor_is_one_that_was_waiting_when_the_run_went_to_another_process(exported):
    with loopwatch.agent("retriever"):
        loopwatch.signal("NO_RESULTS")
        loopwatch.carrier()
    assert [signal[1:3] for signal in exported().signals] == [("router", "unknown")]


def describe_origin(queue=None):
    origin = remote.current()
    described = origin and (f"{origin.parent.trace_id:032x}", origin.agent, origin.routes)
    return queue.put(described) if queue else described


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_multiprocessing_carries_the_run_and_a_pool_forgets_it(set_app_provider):
    set_app_provider()
    forking = multiprocessing.get_context("fork")
    queue = forking.SimpleQueue()
    with ProcessPoolExecutor(1, forking) as pool:
        with loopwatch.agent("pipeline"):
            process = forking.Process(target=describe_origin, args=(queue,))
            process.start()
            process.join()
            origins = [queue.get(), pool.submit(describe_origin).result()]
            assert [origin[1:] for origin in origins] == [("pipeline", {"retriever": "router"})] * 2
            assert {origin[0] for origin in origins} == {loopwatch.trace_id()}
        assert pool.submit(describe_origin).result() is None
