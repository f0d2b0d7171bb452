"""What a graph loses below its nodes: a retrieval, a write to a vector store, a checkpoint."""

import asyncio
import sqlite3
import sys
from contextlib import closing, suppress
from typing import TypedDict

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from tests.support.langgraph_agents import pipeline


class State(TypedDict, total=False):
    docs: list
    error: str


def query(table):
    with closing(sqlite3.connect(":memory:")) as connection:
        return connection.execute(f"SELECT * FROM {table}").fetchall()


def test_a_node_that_swallows_a_failed_query(exported):
    def retrieve(state):
        try:
            return {"docs": query("passages")}
        except sqlite3.Error:
            return {"docs": []}

    pipeline(State, retrieve=retrieve, generate=lambda state: {}).invoke({})
    found = exported().one("invoke_agent retrieve").findings["FDB-003"]
    assert "OperationalError from sqlite at test_lost_state.py:" in found


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
def test_a_node_that_swallows_any_clients_error(exported):
    async def retrieve(state):
        with suppress(OSError):
            raise ConnectionResetError
        return {"docs": []}

    asyncio.run(pipeline(State, retrieve=retrieve).ainvoke({}))
    assert exported().one("invoke_agent retrieve").verdict == ("failed", "unavailable", True)


def test_a_node_that_falls_back_or_writes_its_error_to_the_state(exported):
    def retrieve(state):
        try:
            return {"docs": query("passages")}
        except sqlite3.Error:
            return {"docs": query("sqlite_master")}

    def report(state):
        try:
            return {"docs": query("passages")}
        except sqlite3.Error as error:
            return {"docs": [], "error": str(error)}

    pipeline(State, retrieve=retrieve, report=report).invoke({})
    assert not exported().findings


def test_a_node_that_loses_a_write(exported):
    def save_memory(state):
        with suppress(sqlite3.Error), closing(sqlite3.connect(":memory:")) as connection:
            connection.execute("INSERT INTO facts VALUES (1)")

    pipeline(State, save_memory=save_memory).invoke({})
    assert "FDB-005" in exported().one("invoke_agent save_memory").findings


class Embedder(Embeddings):
    def embed_documents(self, texts):
        if "unembeddable" in texts:
            raise ConnectionError
        return [[1.0] for _ in texts]

    def embed_query(self, text):
        return [1.0]


@pytest.mark.parametrize(("text", "findings"), [("Likes tea", []), ("unembeddable", ["FDB-005"])])
def test_a_write_to_any_vector_store(exported, text, findings):
    def remember(state):
        with suppress(ConnectionError):
            InMemoryVectorStore(Embedder()).add_documents([Document(text)])

    pipeline(State, remember=remember).invoke({})
    spans = exported()
    assert spans.one("upsert_memory InMemoryVectorStore.add_documents").agent == "remember"
    assert spans.findings == findings


class FullDisk(InMemorySaver):
    failures = 100

    def put(self, *args):
        if self.failures:
            self.failures -= 1
            raise OSError("disk is full")
        return super().put(*args)


class Tolerant(FullDisk):
    def put(self, config, *args):
        for _ in range(2):
            with suppress(OSError):
                return super().put(config, *args)
        return config


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("kind", "failures"), [(FullDisk, 0), (FullDisk, 100), (Tolerant, 1), (Tolerant, 100)])
def test_a_checkpoint_is_a_step_only_if_it_is_lost(exported, kind, failures, is_async):
    saver, thread = kind(), {"configurable": {"thread_id": "t"}}
    saver.failures = failures
    graph = StateGraph(State).add_node("work", lambda state: {}).add_edge(START, "work").compile(checkpointer=saver)
    with suppress(OSError):
        asyncio.run(graph.ainvoke({}, thread)) if is_async else graph.invoke({}, thread)
    writes = [span for span in exported() if span.name.startswith("upsert_memory")]
    assert {(span["step"], "FDB-005" in span.findings) for span in writes} == (
        {(f"{kind.__name__}.put", True)} if failures > 1 else set()
    )
