"""The write calls of the real Chroma, Qdrant and Milvus clients, embedded."""

# ruff: noqa: E402

import asyncio
import contextlib
import uuid

import pytest

from tests.frameworks.contract import require

require("chromadb")
require("pymilvus")
require("qdrant_client")
require("langgraph")

import chromadb
import pymilvus
import qdrant_client
from chromadb.api.models.AsyncCollection import AsyncCollection
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore
from qdrant_client import models

from tests.instrumentation import conftest
from tests.support.langgraph_agents import QUESTION, call, pipeline, prebuilt_agent, scripted

GOOD, TOO_SHORT = [0.1, 0.2, 0.3, 0.4], [0.1, 0.2]
OK = ("ok", None, None)

exported = conftest.exported


def new_name():
    return f"notes_{uuid.uuid4().hex}"


def point(vector, id=1):
    return models.PointStruct(id=id, vector=vector, payload={"text": "MARKER"})


@pytest.fixture
def chroma():
    settings = chromadb.Settings(anonymized_telemetry=False)
    collection = chromadb.EphemeralClient(settings).create_collection(new_name(), embedding_function=None)
    collection.add(ids=["first"], embeddings=[GOOD])  # fixes the dimension
    return collection


@pytest.fixture
def qdrant():
    client = qdrant_client.QdrantClient(":memory:")
    client.create_collection("notes", models.VectorParams(size=4, distance=models.Distance.DOT))
    return client


@pytest.fixture(scope="module")
def milvus_file(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("milvus") / "notes.db")
    client = pymilvus.MilvusClient(path)
    client.create_collection("notes", dimension=4)
    yield path, client
    client.close()


@pytest.fixture
def milvus(milvus_file):
    return milvus_file[1]


WRITES = {
    "chroma.add": lambda store, vector: store.add(ids=["a"], embeddings=[vector], documents=["MARKER"]),
    "chroma.upsert": lambda store, vector: store.upsert(["a"], [vector]),
    "chroma.update": lambda store, vector: store.update(ids="first", embeddings=[vector]),
    "qdrant.upsert": lambda store, vector: store.upsert("notes", [point(vector)]),
    "qdrant.upload_points": lambda store, vector: store.upload_points("notes", iter([point(vector)])),
    "milvus.insert": lambda store, vector: store.insert("notes", {"id": 1, "vector": vector, "text": "MARKER"}),
    "milvus.upsert": lambda store, vector: store.upsert(collection_name="notes", data=[{"id": 2, "vector": vector}]),
}


@pytest.fixture(params=WRITES)
def write(request):
    """The store is built before `instrument()`."""
    store = request.getfixturevalue(request.param.partition(".")[0])
    return request.param, lambda vector: WRITES[request.param](store, vector)


def run_swallowing(action):
    def remember(state):
        with contextlib.suppress(Exception):
            action()

    pipeline(remember=remember).invoke(QUESTION)


def test_a_healthy_write_is_one_step_and_no_finding(write, exported, receiver):
    name, store = write
    run_swallowing(lambda: store(GOOD))
    spans = exported()
    assert spans.one(f"upsert_memory {name}").verdict == OK
    assert (spans.findings, spans.signals) == ([], [])
    assert b"MARKER" not in b"".join(receiver.requests)


def test_a_failure_that_the_app_swallows_is_a_lost_write(write, exported):
    name, store = write
    run_swallowing(lambda: store(TOO_SHORT))
    spans = exported()
    step = spans.one(f"upsert_memory {name}")
    assert (step["outcome"], step.agent) == ("failed", "remember")
    assert "FDB-005" in step.findings
    assert [signal[:3] for signal in spans.signals] == [(name, "remember", "lost")]


def test_the_app_still_gets_the_stores_exception(chroma, exported):
    with pytest.raises(chromadb.errors.InvalidArgumentError, match="dimension"):
        chroma.add(ids=["a"], embeddings=[TOO_SHORT])
    assert exported().one("upsert_memory chroma.add").is_error


def test_an_iterator_of_points_is_not_used_up(qdrant, exported):
    qdrant.upload_points("notes", (point(GOOD, id) for id in range(3)))
    assert qdrant.count("notes").count == 3


def test_deleting_nothing_is_fine(chroma, qdrant, milvus, exported):
    chroma.delete(ids=["absent"])
    qdrant.delete("notes", [404])
    milvus.delete("notes", filter="id > 404")
    assert [span.verdict for span in exported()] == [OK] * 3


@pytest.mark.parametrize(
    ("statuses", "confirm", "verdict"),
    [
        (["completed"], "true", OK),
        (["acknowledged"], "false", OK),
        (["acknowledged"], "true", ("failed", "unconfirmed", True)),
        (["wait_timeout"], "false", OK),  # the wait has ended, and the write goes on
        (["completed", "wait_timeout"], "false", OK),
        (["wait_timeout"], "true", ("failed", "unconfirmed", True)),
    ],
)
def test_qdrants_statuses(qdrant, exported, monkeypatch, statuses, confirm, verdict):
    """Only a server gives any status but `completed`."""
    monkeypatch.setenv("LOOPWATCH_REQUIRE_CONFIRMATION", confirm)
    answer = [models.UpdateResult(operation_id=1, status=status) for status in statuses]
    monkeypatch.setattr(qdrant._client, "batch_update_points", lambda **_: answer)
    assert qdrant.batch_update_points("notes", []) is answer
    assert exported().one("upsert_memory qdrant.batch_update_points").verdict == verdict


def test_milvus_counting_fewer_rows_than_it_got_is_partial(milvus, exported, monkeypatch):
    connection = milvus._get_connection()
    insert = connection.insert_rows
    monkeypatch.setattr(connection, "insert_rows", lambda name, rows, **options: insert(name, rows[:1], **options))
    milvus.insert("notes", [{"id": id, "vector": GOOD} for id in (10, 11)])
    step = exported().one("upsert_memory milvus.insert")
    assert step.verdict == ("failed", "partial", True)
    assert "FDB-005" in step.findings


def test_chroma_confirms_nothing(chroma, exported, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_REQUIRE_CONFIRMATION", "true")
    chroma.add(ids=["a"], embeddings=[GOOD])
    assert exported().one("upsert_memory chroma.add").verdict == ("failed", "unconfirmed", True)


@pytest.mark.filterwarnings("ignore")  # the old interface is deprecated
def test_milvuss_older_collection(milvus_file, exported):
    pymilvus.connections.connect("older", uri=milvus_file[0])
    collection = pymilvus.Collection("notes", using="older")
    collection.insert([{"id": 20, "vector": GOOD}])
    with pytest.raises(pymilvus.MilvusException):
        collection.upsert([{"id": 21, "vector": TOO_SHORT}])
    spans = exported()
    assert spans.one("upsert_memory milvus.insert").verdict == OK
    assert spans.one("upsert_memory milvus.upsert")["outcome"] == "failed"


class AsyncServer:
    """Chroma's async collection needs a server. This one is the embedded store."""

    def __init__(self, embedded):
        self._embedded = embedded

    def __getattr__(self, name):
        async def method(*args, **kwargs):
            return getattr(self._embedded, name)(*args, **kwargs)

        return method


def test_the_async_clients(chroma, milvus_file, exported):
    async def remember(state):
        collection = AsyncCollection(AsyncServer(chroma._client), chroma.get_model(), embedding_function=None)
        qdrant = qdrant_client.AsyncQdrantClient(":memory:")
        await qdrant.create_collection("notes", models.VectorParams(size=4, distance=models.Distance.DOT))
        milvus = pymilvus.AsyncMilvusClient(milvus_file[0])
        for id, vector in enumerate((GOOD, TOO_SHORT), 30):
            await asyncio.gather(
                collection.add(ids=[str(id)], embeddings=[vector]),
                qdrant.upsert("notes", [point(vector, id)]),
                milvus.insert("notes", [{"id": id, "vector": vector}]),
                return_exceptions=True,
            )
        await milvus.close()

    asyncio.run(pipeline(remember=remember).ainvoke(QUESTION))
    spans = exported()
    for name in ("chroma.add", "qdrant.upsert", "milvus.insert"):
        assert [span["outcome"] for span in spans.named(f"upsert_memory {name}")] == ["ok", "failed"]


def test_a_tool_that_hides_a_failed_write(chroma, exported):
    @tool
    def save_note(text: str) -> str:
        """Saves a note."""
        with contextlib.suppress(Exception):
            chroma.add(ids=["a"], embeddings=[TOO_SHORT])
        return "Saved."

    prebuilt_agent(scripted(call("save_note", text="likes tea"), "Noted."), [save_note]).invoke(QUESTION)
    assert "FDB-005" in exported().one("upsert_memory chroma.add").findings


@pytest.mark.parametrize(
    ("tries", "outcome"), [([GOOD], "ok"), ([TOO_SHORT], "failed"), ([TOO_SHORT, GOOD], "ok")], ids=str
)
def test_a_write_inside_a_frameworks_memory_call_is_one_step(chroma, exported, tries, outcome):
    class ChromaStore(InMemoryStore):
        def batch(self, operations):
            for vector in tries:
                with contextlib.suppress(Exception):
                    chroma.upsert(ids=["a"], embeddings=[vector])
            return [None]

    ChromaStore().put(("notes",), "a", {"text": "likes tea"})
    assert [(span.name, span["outcome"]) for span in exported().roots] == [("upsert_memory ChromaStore.put", outcome)]
    assert not exported().named("upsert_memory chroma.upsert")
