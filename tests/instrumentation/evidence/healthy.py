"""Tools that work, and meet exceptions and error replies on the way: they retry, fall back, probe caches and parse."""

import asyncio
import contextlib
import datetime
import decimal
import json
import logging
import os
import queue
import socket
import sqlite3
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp
import httpx
import psycopg
import redis
import redis.asyncio
import requests
import sqlalchemy
import tenacity
import urllib3

log = logging.getLogger("shop")


# Retries


def get_order_in_a_loop(world, query):
    for _ in range(3):
        try:
            return httpx.get(f"{world.url}/flaky/{query}", verify=False).raise_for_status().json()
        except httpx.HTTPError:
            log.exception("trying again")
    return None


def get_order_by_status(world, query):
    while (reply := requests.get(f"{world.url}/flaky")).status_code >= 500:
        pass
    return reply.json()


def get_order_with_tenacity(world, query):
    @tenacity.retry(stop=tenacity.stop_after_attempt(5))
    def ask():
        with urllib.request.urlopen(f"{world.url}/flaky") as reply:
            return json.load(reply)

    return ask()


def get_order_with_an_adapter(world, query):
    with requests.Session() as session:
        retry = urllib3.Retry(total=4, status_forcelist=[503])
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        return session.get(f"{world.url}/flaky").json()


async def get_order_with_backoff(world, query):
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        for _ in range(3):
            try:
                async with session.get(f"{world.url}/flaky") as reply:
                    return await reply.json()
            except aiohttp.ClientError:
                await asyncio.sleep(0)
    return {}


def get_order_after_a_new_token(world, query):
    reply = requests.get(f"{world.url}/401")
    if reply.status_code == 401:
        requests.post(f"{world.url}/200/token")
        reply = requests.get(f"{world.url}/200")
    return reply.json()


def create_ticket_with_retries(world, query):
    for _ in range(3):
        if requests.post(f"{world.url}/flaky", json={"title": query}).ok:
            return "The ticket is open."
    raise RuntimeError("gave up")


def get_order_from_an_sdk(world, query):
    answers = [TimeoutError("no answer"), ConnectionResetError("reset"), {"state": "shipped"}]

    def ask():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    while True:
        try:
            return ask()
        except OSError:
            continue


def get_order_after_reconnecting(world, query):
    connection = psycopg.connect(world.postgres)
    connection.close()
    try:
        return connection.execute("SELECT state FROM orders").fetchall()
    except psycopg.OperationalError:
        with psycopg.connect(world.postgres) as fresh:
            return fresh.execute("SELECT state FROM orders").fetchall()


def save_memory_into_a_new_table(world, query):
    try:
        world.sqlite.execute("INSERT INTO facts VALUES (?)", (query,))
    except sqlite3.OperationalError:
        world.sqlite.execute("CREATE TABLE facts (text)")
        world.sqlite.execute("INSERT INTO facts VALUES (?)", (query,))
    world.sqlite.commit()
    return "Saved."


# Fallbacks


def get_order_from_a_mirror(world, query):
    for base in (world.down, f"{world.url}/502", f"{world.url}/200"):
        with contextlib.suppress(requests.RequestException):
            reply = requests.get(base)
            reply.raise_for_status()
            return reply.json()
    return None


def get_order_from_the_database_instead(world, query):
    try:
        return requests.get(world.down).json()
    except requests.ConnectionError:
        return {"state": world.sqlite.execute("SELECT state FROM orders").fetchone()[0]}


def get_order_from_a_replica(world, query):
    for url in (world.postgres_down, world.postgres):
        engine = sqlalchemy.create_engine(url.replace("://", "+psycopg://"), poolclass=sqlalchemy.NullPool)
        try:
            with engine.connect() as connection:
                return connection.scalar(sqlalchemy.text("SELECT state FROM orders"))
        except sqlalchemy.exc.OperationalError:
            log.warning("next one", exc_info=True)
    return None


async def search_two_providers_at_once(world, query):
    async with httpx.AsyncClient(verify=False) as client:
        replies = await asyncio.gather(client.get(world.down), client.get(f"{world.url}/200"), return_exceptions=True)
    return [reply.json() for reply in replies if not isinstance(reply, Exception)]


def search_mirrors_in_threads(world, query):
    with ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(requests.get, [f"{world.url}/500", f"{world.url}/200"]))
    return [reply.json() for reply in replies if reply.ok]


def save_memory_to_a_second_store(world, query):
    try:
        world.redis_down.rpush("facts", query)
    except redis.ConnectionError:
        world.sqlite.execute("INSERT INTO orders VALUES ('fact', ?)", (query,))
    return "Saved."


def get_order_from_the_older_api(world, query):
    try:
        reply = urllib.request.urlopen(f"{world.url}/404")
    except urllib.error.HTTPError as error:
        error.close()
        reply = urllib.request.urlopen(f"{world.url}/200")
    with reply:
        return json.load(reply)


def save_order_or_update_it(world, query):
    with psycopg.connect(world.postgres, autocommit=True) as connection:
        try:
            connection.execute("INSERT INTO orders VALUES ('A17', 'shipped')")
        except psycopg.errors.UniqueViolation:
            return "It is there already."
    return "Saved."


def add_a_column_once(world, query):
    with contextlib.suppress(sqlite3.OperationalError):
        world.sqlite.execute("ALTER TABLE orders ADD COLUMN state TEXT")
    return world.sqlite.execute("SELECT * FROM orders").fetchall()


# Caches


def get_order_through_redis(world, query):
    if (cached := world.redis.get(query)) is None:
        cached = requests.get(f"{world.url}/200").text
        world.redis.set(query, cached, ex=60)
    return json.loads(cached)


def get_order_while_the_cache_is_down(world, query):
    with contextlib.suppress(redis.RedisError):
        if cached := world.redis_down.get(query):
            return json.loads(cached)
    order = requests.get(f"{world.url}/200").json()
    with contextlib.suppress(redis.RedisError):
        world.redis_down.set(query, json.dumps(order))
    return order


async def get_order_past_a_spoilt_entry(world, query):
    async with redis.asyncio.Redis(unix_socket_path=world.redis_socket) as cache:
        await cache.set("order", "{cut")
        try:
            return json.loads(await cache.get("order"))
        except ValueError:
            async with httpx.AsyncClient(verify=False) as client:
                return (await client.get(f"{world.url}/200")).json()


def get_order_through_a_dictionary(world, query):
    cache = {}
    try:
        return cache[query]
    except KeyError:
        return cache.setdefault(query, requests.get(f"{world.url}/200").json())


def get_order_through_a_file(world, query):
    try:
        return json.loads(Path("cache.json").read_text())
    except (OSError, ValueError):
        return {"state": "computed"}


def get_order_and_count_it(world, query):
    order = requests.get(f"{world.url}/200").json()
    with contextlib.suppress(Exception):
        requests.post(f"{world.down}/events", json={"name": "viewed"})
    return order


def get_order_if_it_changed(world, query):
    try:
        urllib.request.urlopen(f"{world.url}/304")
    except urllib.error.HTTPError as error:
        error.close()
        if error.code == 304:
            return {"state": "shipped"}
    return None


# Parsing


def parse_cells(world, query):
    def read(cell):
        for kind in (int, decimal.Decimal, datetime.date.fromisoformat):
            with contextlib.suppress(Exception):
                return str(kind(cell))
        return cell

    return [read(cell) for cell in ["7", "1.5", "2024-01-31", "kettle"] * 50]


def search_by_json_or_words(world, query):
    try:
        wanted = json.loads(query)
    except json.JSONDecodeError:
        wanted = {"text": query}
    return world.sqlite.execute("SELECT id FROM orders WHERE id = ?", (wanted["text"],)).fetchall()


def fetch_json_or_text(world, query):
    reply = requests.get(f"{world.url}/text")
    try:
        return reply.json()
    except ValueError:
        return reply.text


def delete_order_with_no_body(world, query):
    reply = httpx.delete(f"{world.url}/204", verify=False)
    try:
        return reply.json()
    except ValueError:
        return {"deleted": True}


def read_in_an_older_encoding(world, query):
    raw = "Café crème".encode("latin-1")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


def read_the_lines_that_parse(world, query):
    rows = []
    for line in ['{"id": 1}', "# a comment", '{"id": 2}', "# the end"]:
        with contextlib.suppress(json.JSONDecodeError):
            rows.append(json.loads(line))
    return rows


# Answers that say no


def find_order_that_is_not_there(world, query):
    reply = requests.get(f"{world.url}/404/{query}")
    return [] if reply.status_code == 404 else [reply.json()]


def find_customer(world, query) -> dict | None:
    row = world.sqlite.execute("SELECT id FROM orders WHERE id = ?", (query,)).fetchone()
    return {"id": row[0]} if row else None


def check_service_health(world, query):
    try:
        socket.create_connection(("127.0.0.1", world.closed_port), 5).close()
    except OSError:
        return {"service": "billing", "up": False}
    return {"service": "billing", "up": True}


async def list_new_events(world, query):
    events, inbox, found = asyncio.Queue(), queue.Queue(), ["started"]
    with contextlib.suppress(asyncio.TimeoutError):
        found.append(await asyncio.wait_for(events.get(), 0.001))
    with contextlib.suppress(queue.Empty):
        found.append(inbox.get_nowait())
    return found


def find_channel(world, query):
    reply = requests.post(f"{world.url}/slack", json={"name": query}).json()
    return [reply["channel"]] if reply["ok"] else []


def count_problems_of_a_build(world, query):
    return {"problems": len(requests.get(f"{world.url}/build").json()["errors"])}


def remove_member_who_has_left(world, query):
    requests.post(f"{world.url}/404/remove", json={"id": query})
    return "They are no longer a member."


def update_order_or_create_it(world, query):
    if requests.patch(f"{world.url}/404", json={"id": query}).status_code == 404:
        requests.post(f"{world.url}/201", json={"id": query})
    return "Saved."


def search_a_page_without_hits(world, query):
    try:
        return {}.get("hits").copy()
    except Exception:
        return []


# The system


def place_order(world, query):
    order = requests.post(f"{world.url}/201", json={"item": query}).json()
    with contextlib.suppress(requests.RequestException):
        requests.post(f"{world.down}/analytics/events", json={"name": "ordered"})
    return order


def render_table(world, query):
    with tempfile.TemporaryFile() as file:
        try:
            width = os.get_terminal_size(file.fileno()).columns
        except OSError:
            width = 80
    return f"A table of {width} columns"


def write_report_and_tidy_up(world, query):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "reports", "today.txt")
        try:
            report.write_text(query)
        except OSError:
            report.parent.mkdir()
            report.write_text(query)
        with contextlib.suppress(OSError):
            report.parent.rmdir()
    return "Written."


def stop_worker(world, query):
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as worker:
        try:
            worker.wait(0.01)
        except subprocess.TimeoutExpired:
            worker.kill()
    return "The worker has stopped."


def read_banner(world, query):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.send(b"Welcome")
        ours.settimeout(0.01)
        banner = b""
        try:
            while True:
                banner += ours.recv(99)
        except TimeoutError:
            return banner.decode()


def list_plugins(world, query):
    names = []
    for module in (json, queue):
        with contextlib.suppress(Exception):
            names.append(module.PLUGIN_NAME)
    return names


def update_order_and_tidy_up(world, query):
    world.sqlite.execute("UPDATE orders SET state = ?", (query,))
    world.sqlite.commit()
    for statement in ("ROLLBACK", "DROP TABLE drafts"):
        with contextlib.suppress(sqlite3.OperationalError):
            world.sqlite.execute(statement)
    return "Updated."


def revoke_key_that_has_expired(world, query):
    requests.post(f"{world.url}/404/revoke", json={"key": query})
    return "The key no longer works."


def coupon(world, query) -> dict | None:
    reply = requests.post(f"{world.url}/404", json={"code": query})
    return reply.json() if reply.ok else None
