import asyncio
import contextlib
import copy
import gc
import pickle
import sqlite3
import sys
import threading
import urllib.request
import weakref

import aiohttp
import httpx
import psycopg
import pytest
import redis.asyncio
import requests
import sqlalchemy

import loopwatch
from loopwatch._runtime.evidence import handlers
from loopwatch._runtime.patching.patches import is_ours


@pytest.fixture(autouse=True)
def _no_handlers(monkeypatch):
    """As before Python 3.12, so that only the clients speak."""
    monkeypatch.setattr(handlers, "_SPARE_TOOL_IDS", ())


async def _with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url):
        pass


async def _with_httpx(url):
    async with httpx.AsyncClient(verify=False) as client:
        await client.get(url)


GETS = {
    "httpx": lambda url: httpx.get(url, verify=False),
    "httpx async": lambda url: asyncio.run(_with_httpx(url)),
    "requests": lambda url: requests.get(url),
    "urllib": lambda url: urllib.request.urlopen(url).close(),
    "aiohttp": lambda url: asyncio.run(_with_aiohttp(url)),
}


def swallowing(action, name="search_orders", result=()):
    def program(world, query):
        with contextlib.suppress(Exception):
            action(world, query)
        return result

    program.__name__ = name
    return program


@pytest.mark.parametrize("client", GETS)
@pytest.mark.parametrize(
    ("way", "reason"),
    [("503", "unavailable"), ("429", "rate_limited"), ("401", "auth"), ("404", None), ("", "unavailable")],
)
def test_how_a_request_ended(run_tool, world, client, way, reason):
    base = world.url if way else world.down
    run_tool(swallowing(lambda _, query: GETS[client](f"{base}/{way}/{query}?token={query}")))
    assert run_tool.step.verdict == (("failed", reason, True) if reason else ("empty", None, None))
    if reason:
        where = f"{'HTTP ' + way if way else 'Error'} from {base.removeprefix('http://')} at test_clients.py:"
        assert where in run_tool.step.findings["FDB-003"]


def test_a_host_that_the_model_chose_is_not_named(run_tool, world):
    run_tool(swallowing(lambda _, url: requests.get(url)), f"{world.url}/500")
    assert "after HTTP 500 at test_clients.py" in run_tool.step.findings["FDB-003"]


async def _write_with_psycopg(url):
    async with await psycopg.AsyncConnection.connect(url) as connection:
        await connection.execute("INSERT INTO facts VALUES (1)")


async def _write_with_redis(path):
    async with redis.asyncio.Redis(unix_socket_path=path) as client:
        await client.set("facts", "text")
        await client.rpush("facts", "no list")


def _write_with_sqlalchemy(url):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.execute(sqlalchemy.text("INSERT INTO facts VALUES (1)"))


WRITES = {
    "sqlite3": lambda world, fact: world.sqlite.execute("INSERT INTO facts VALUES (?)", (fact,)),
    "sqlite3 cursor": lambda world, fact: world.sqlite.cursor().executemany("INSERT INTO facts VALUES (?)", [(fact,)]),
    "sqlite3 file": lambda world, fact: sqlite3.connect("no/such/folder"),
    "psycopg": lambda world, fact: psycopg.connect(world.postgres_down),
    "psycopg async": lambda world, fact: asyncio.run(_write_with_psycopg(world.postgres)),
    "sqlalchemy": lambda world, fact: _write_with_sqlalchemy(world.postgres.replace("://", "+psycopg://")),
    "redis": lambda world, fact: world.redis_down.rpush("facts", fact),
    "redis pipeline": lambda world, fact: world.redis_down.pipeline().rpush("facts", fact).execute(),
    "redis async": lambda world, fact: asyncio.run(_write_with_redis(world.redis_socket)),
    "http": lambda world, fact: requests.put(f"{world.url}/413", data=fact),
}


@pytest.mark.parametrize("store", WRITES)
def test_a_swallowed_write_is_lost_in_any_store(run_tool, world, store):
    world.start_for(WRITES[store])
    run_tool(swallowing(WRITES[store], "save_memory", "Saved."))
    assert {"FDB-003", "FDB-005"} <= run_tool.step.findings.keys()


def test_a_statement_that_worked_before_still_makes_up_for_its_own_failure(run_tool):
    def get_order(world, query):
        for parameters in (["A17"], [], ["A17"]):
            with contextlib.suppress(sqlite3.Error):
                rows = world.sqlite.execute("SELECT state FROM orders WHERE id = ?", parameters).fetchall()
        return rows

    assert not run_tool(get_order).findings


def test_another_threads_failure_is_not_the_steps(run_tool, world):
    may_ask, has_asked = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (may_ask.wait(), requests.get(f"{world.url}/500"), has_asked.set()))
    other.start()
    assert not run_tool(swallowing(lambda *_: (may_ask.set(), has_asked.wait()))).findings
    other.join()


@pytest.mark.parametrize(("result", "is_replaced"), [([], True), ({"price": 12.5, "stale": True}, False)])
def test_enforce_never_replaces_a_result_that_holds_data(settings, run_tool, result, is_replaced):
    settings(mode="enforce")
    run_tool(swallowing(lambda world, _: requests.get(f"{world.url}/503"), result=result))
    assert run_tool.step["outcome"] == "failed"
    assert (run_tool.result != result) == is_replaced
    assert ("does not mean that there is nothing to find" in str(run_tool.result)) == is_replaced


@pytest.mark.parametrize(("rule", "result"), [({"ok_if": "cached"}, "cached"), ({"none_is": "ok"}, None)])
def test_what_the_user_declared_ranks_higher(settings, run_tool, rule, result):
    settings(tools={"search_orders": rule})
    run_tool(swallowing(lambda world, _: requests.get(f"{world.url}/503"), result=result))
    assert run_tool.step["outcome"] == "ok"


def test_sqlite_objects_are_as_without_us(run_tool):
    class Mine(sqlite3.Connection):
        pass

    def behaviour(*_):
        with contextlib.closing(sqlite3.connect(":memory:")) as plain:
            seen = [type(plain), type(plain.cursor()), type(plain.execute("SELECT 1")), dir(plain)]
            for mistake in (
                plain.execute,
                lambda: plain.execute(7),
                lambda: plain.commit(1),
                lambda: setattr(plain, "a", 1),
            ):
                with pytest.raises((TypeError, AttributeError)) as raised:
                    mistake()
                seen.append(str(raised.value))
        with contextlib.closing(sqlite3.connect(":memory:", factory=Mine)) as mine:
            return [*seen, type(mine), mine.execute("SELECT 1").fetchall()]

    run_tool(behaviour)
    assert run_tool.result == behaviour()
    assert type(vars(sqlite3.Cursor)["execute"]) is type(str.upper)


def test_sqlite_runs_its_own_methods_again_once_no_step_is_open(world, exported):
    own = vars(sqlite3.Connection)["execute"]
    loopwatch.tool(name="count")(lambda: world.sqlite.execute("SELECT 1").fetchall())()
    assert vars(sqlite3.Connection)["execute"] is not own
    world.sqlite.execute("SELECT 1")
    assert vars(sqlite3.Connection)["execute"] is own


def test_a_reply_and_an_exception_are_not_kept_alive(run_tool):
    def search_orders(world, query):
        kept = [weakref.ref(requests.get(f"{world.url}/500"))]
        try:
            requests.get(world.down)
        except requests.ConnectionError as error:
            kept.append(weakref.ref(error))
        gc.collect()
        return [each() is None for each in kept]

    run_tool(search_orders)
    assert run_tool.result == [True, True]


def test_uninstrument_gives_the_clients_their_methods_back():
    def methods():
        return requests.Session.send, httpx.Client.send, sqlite3.connect, psycopg.connect, list(sys.meta_path)

    before = methods()
    loopwatch.instrument()
    loopwatch.tool(name="count")(lambda: 1)()
    assert methods() != before
    loopwatch.uninstrument()
    assert methods() == before


@pytest.mark.parametrize("module", [sqlite3, psycopg])
def test_connect_can_be_pickled_and_kept_in_a_class(exported, module):
    loopwatch.tool(name="count")(lambda: 1)()  # clients are patched by the first step at the latest
    assert is_ours(module.connect)

    class Store:
        connect = module.connect

    assert pickle.loads(pickle.dumps(module.connect)) is module.connect
    assert Store().connect is module.connect
    assert copy.deepcopy(module.connect) is module.connect


@pytest.mark.parametrize("way", ["cut", "moved/503", "moved/moved/503"])
def test_a_good_start_does_not_make_up_for_how_a_request_ended(run_tool, way):
    run_tool(swallowing(lambda world, _: requests.get(f"{world.url}/{way}")))
    assert run_tool.step.verdict == ("failed", "unavailable", True)
