"""Real mem0 on an embedded Qdrant. The model and the embedder are scripted."""

# ruff: noqa: E402

import asyncio
import inspect
import json
import sys
import tempfile

import pytest

from tests.frameworks.contract import require

require("mem0")
require("langgraph")

from qdrant_client import models

from tests.instrumentation import conftest
from tests.support.langgraph_agents import QUESTION, pipeline

OK = ("ok", None, None)
PARTIAL = ("failed", "partial", True)
NONE_STORED = ("failed", "unconfirmed", True)

exported = conftest.exported


class Model:
    reply = ""

    def generate_response(self, messages, **options):
        return self.reply


class Embedder:
    """Fails on one word, and gives a vector that the store refuses for another."""

    def embed(self, text, memory_action=None):
        if "unembeddable" in text:
            raise ConnectionError("MARKER")
        return [0.5] * (2 if "unstorable" in text else 4)

    def embed_batch(self, texts, memory_action="add"):
        return [self.embed(text) for text in texts]


def facts(*texts):
    return json.dumps({"memory": [{"text": text} for text in texts]})


def settled(result):
    return asyncio.run(result) if inspect.iscoroutine(result) else result


@pytest.fixture(scope="module")
def mem0():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setenv("MEM0_DIR", folder)  # it is made at import
        import mem0

        assert not mem0.memory.telemetry.MEM0_TELEMETRY
        yield mem0


@pytest.fixture(params=["Memory", "AsyncMemory"])
def memory(request, mem0, monkeypatch):
    factories = mem0.utils.factory
    monkeypatch.setattr(factories.LlmFactory, "create", lambda *_: Model())
    monkeypatch.setattr(factories.EmbedderFactory, "create", lambda *_: Embedder())
    store = {"provider": "qdrant", "config": {"path": ":memory:", "embedding_model_dims": 4}}
    return getattr(mem0, request.param).from_config({"vector_store": store, "history_db_path": ":memory:"})


def add(memory, reply, **options):
    memory.llm.reply = reply
    return settled(memory.add("Hello, MARKER here.", user_id="ada", **options))["results"]


@pytest.mark.parametrize(
    ("reply", "stored", "verdict"),
    [
        pytest.param(facts("Likes tea", "Lives in Oslo"), 2, OK, id="all stored"),
        pytest.param(facts(), 0, OK, id="small talk"),
        pytest.param(facts("Likes tea", "Likes tea"), 1, OK, id="said twice"),
        pytest.param(facts("Error: her payment failed"), 1, OK, id="a fact about a failure"),
        pytest.param(f"Here you are: {facts('Likes tea')} Anything else?", 1, OK, id="JSON in prose"),
        pytest.param('{"memory": [{"text": "Likes', 0, NONE_STORED, id="bad JSON"),
        pytest.param(facts("unembeddable"), 0, NONE_STORED, id="embedding fails"),
        pytest.param(facts("Likes tea", "unembeddable"), 1, PARTIAL, id="one embedding fails"),
        pytest.param(facts("Likes tea", "unstorable"), 1, PARTIAL, id="one insert fails"),
    ],
)
def test_add_is_judged_by_what_was_stored(memory, exported, receiver, reply, stored, verdict):
    assert len(add(memory, reply)) == stored
    spans = exported()
    assert [span.name for span in spans if span.name != "loopwatch.signal"] == ["upsert_memory mem0.add"]
    assert spans.one("upsert_memory mem0.add").verdict == verdict
    assert ("FDB-005" in spans.findings) == (verdict != OK)
    assert b"MARKER" not in b"".join(receiver.requests)


def test_the_finding_names_what_mem0_swallowed(memory, exported, monkeypatch):
    monkeypatch.setattr("mem0.utils.spacy_models._load_failed_lemma", False)  # so it logs that spaCy is missing
    monkeypatch.setitem(sys.modules, "spacy", None)
    add(memory, facts("Likes tea", "unembeddable"))
    assert "after catching ConnectionError," in exported().one("upsert_memory mem0.add").findings["FDB-005"]


def test_a_write_that_the_inner_store_has_not_confirmed_yet_is_not_lost(memory, exported, monkeypatch):
    timed_out = models.UpdateResult(operation_id=1, status="wait_timeout")
    monkeypatch.setattr(memory.vector_store.client._client, "upsert", lambda **_: timed_out)
    assert len(add(memory, facts("Likes tea"))) == 1
    assert exported().one("upsert_memory mem0.add").verdict == OK


def test_a_fact_that_is_known_already_is_not_lost(memory, exported, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_REQUIRE_CONFIRMATION", "true")
    assert [len(add(memory, facts("Likes tea"))) for _ in range(2)] == [1, 0]
    assert [span.verdict for span in exported()] == [OK, OK]


def test_adds_that_extract_no_facts(memory, exported):
    assert len(add(memory, "unused", infer=False)) == 1
    assert len(add(memory, "First greet, then ask.", agent_id="host", memory_type="procedural_memory")) == 1
    assert [span.verdict for span in exported()] == [OK, OK]


def test_a_store_that_takes_nothing_in_a_node_that_swallows_it(mem0, memory, exported):
    def remember(state):
        with pytest.raises(mem0.exceptions.VectorStoreError):
            add(memory, facts("unstorable"))

    pipeline(remember=remember).invoke(QUESTION)
    assert [signal[:3] for signal in exported().signals] == [("mem0.add", "remember", "lost")]


def test_reads_and_changes(memory, exported):
    ada = {"user_id": "ada"}
    settled(memory.search("tea", filters=ada))
    id = add(memory, facts("Error: her payment failed"))[0]["id"]
    for action in (
        lambda: memory.search("payment", filters=ada),
        lambda: memory.get_all(filters=ada),
        lambda: memory.get(id),
        lambda: memory.update(id, "Paid"),
        lambda: memory.delete(id),
        lambda: memory.get(id),
    ):
        settled(action())
    assert [(span["step"], span["outcome"]) for span in exported()] == [
        ("mem0.search", "empty"),
        ("mem0.add", "ok"),
        ("mem0.search", "ok"),
        ("mem0.get_all", "ok"),
        ("mem0.get", "ok"),
        ("mem0.update", "ok"),
        ("mem0.delete", "ok"),
        ("mem0.get", "empty"),
    ]
