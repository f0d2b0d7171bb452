"""Calls of real libraries and servers. Each yields a label, a tool's name and what a tool would hand back."""

import asyncio
import builtins
import json
import pydoc
import smtplib
import socket
import sqlite3
import subprocess
import tarfile
import urllib.request
import zipfile
import zoneinfo
from datetime import date
from decimal import Decimal
from pathlib import Path
from pydoc_data import topics
from xml.etree import ElementTree

import httpx
import jinja2
import jsonschema
import pydantic
import requests
import sqlalchemy
import yaml


class Order(pydantic.BaseModel):
    id: int


def exceptions(served, closed_port):
    """A tool that catches everything returns the message, with or without the type."""
    closed, database = f"http://127.0.0.1:{closed_port}/", sqlite3.connect("shop.db")
    calls = [
        lambda: httpx.get(closed),
        lambda: httpx.get(served + "missing").raise_for_status(),
        lambda: httpx.post(served).raise_for_status(),
        lambda: httpx.get("orders/1"),
        lambda: requests.get(closed, timeout=5),
        lambda: requests.get(served + "missing", timeout=5).raise_for_status(),
        lambda: requests.get(served + "notes.txt", timeout=5).json(),
        lambda: requests.get("orders/1", timeout=5),
        lambda: urllib.request.urlopen(closed),
        lambda: urllib.request.urlopen(served + "missing"),
        lambda: socket.create_connection(("127.0.0.1", closed_port)),
        lambda: smtplib.SMTP("127.0.0.1", closed_port),
        lambda: database.execute("select * from customers"),
        lambda: database.execute("select total from orders"),
        lambda: database.execute("insert into orders values (1, 'new')"),
        lambda: database.execute("selec 1"),
        lambda: sqlite3.connect("missing/shop.db"),
        lambda: sqlalchemy.create_engine("sqlite://").connect().execute(sqlalchemy.text("select * from customers")),
        lambda: Path("missing.txt").read_text(),
        lambda: Path("src").read_text(),
        lambda: b"\xff".decode(),
        lambda: json.loads("<html>"),
        lambda: yaml.safe_load("a: [1"),
        lambda: ElementTree.fromstring("<a>"),
        lambda: zipfile.ZipFile("notes.txt"),
        lambda: tarfile.open("missing.tar").close(),
        lambda: Order(id="x"),
        lambda: jsonschema.validate({}, {"required": ["city"]}),
        lambda: jinja2.Template("{{ a.b }}").render(),
        lambda: subprocess.run(["false"], check=True),
        lambda: subprocess.run(["sleep", "5"], timeout=0.01, check=False),
        lambda: zoneinfo.ZoneInfo("Mars/Olympus"),
        lambda: date.fromisoformat("tomorrow"),
        lambda: int("twelve"),
        lambda: float(Decimal(1)) / 0,
        lambda: [][0],
        lambda: {}.get("order").total,
        lambda: "a" + 1,
        lambda: sorted(key=1, cities=[]),
    ]
    return _caught(calls)


def _caught(calls):
    for call in calls:
        try:
            call()
        except Exception as error:
            yield "failed", "get_data", str(error)
            yield "failed", "get_data", f"{type(error).__name__}: {error}"
        else:
            raise AssertionError("a call that should fail has worked")


def web_apis(served):
    from fastapi import FastAPI, HTTPException
    from fastapi.testclient import TestClient

    app = FastAPI()
    app.get("/orders/{number}")(_order)
    app.get("/search")(lambda q: {"query": q, "total": len(q) // 4, "orders": [{"id": 1}][: len(q) // 4]})
    app.get("/crash")(lambda: 1 / 0)

    @app.get("/refuse/{status}")
    def refuse(status: int, why: str | None = None):
        raise HTTPException(status, why)

    client = TestClient(app, raise_server_exceptions=False)
    refusals = [f"/refuse/{status}" for status in (400, 401, 402, 403, 409, 410, 429, 502, 503, 504)]
    paths = {
        "failed": ["/missing", "/orders/x", "/search", "/crash", "/refuse/409?why=That seat is taken", *refusals],
        "empty": ["/search?q=a"],
        "ok": ["/orders/1", "/orders/2", "/search?q=chair", "/openapi.json", "/docs"],
    }
    yield from ((label, "get_orders", client.get(path).text) for label in paths for path in paths[label])
    yield "failed", "get_orders", client.post("/search").text
    yield "failed", "fetch_page", httpx.get(served + "missing").text
    yield "failed", "fetch_page", httpx.post(served).text
    yield from (("ok", "fetch_page", httpx.get(served + path).text) for path in ("src/", "errors.md", "app.log"))


def _order(number: int):
    return {"id": number, "state": "failed" if number == 2 else "shipped", "total": 12.5, "notes": []}


def error_pages():
    from werkzeug.exceptions import default_exceptions

    for status, error in default_exceptions.items():
        if status != 418:  # a joke
            yield "failed", "fetch_page", error().get_body()


def sdk_errors(served, closed_port):
    """The server answers a POST with 501, and any other path with 404."""
    import anthropic
    import openai
    import psycopg
    import redis

    closed = f"http://127.0.0.1:{closed_port}/"
    clients = [
        make(base_url=url, api_key="none", max_retries=0)
        for make in (openai.OpenAI, anthropic.Anthropic)
        for url in (served, closed)
    ]
    calls = [client.models.list for client in clients]
    calls += [redis.Redis("127.0.0.1", closed_port, retry=None).ping]
    calls += [lambda: psycopg.connect(host="127.0.0.1", port=closed_port)]
    return _caught(calls)


def tables():
    import pandas as pd

    orders = pd.DataFrame({"id": [1, 2], "state": ["failed", "shipped"], "error": ["card declined", None]})
    for label, frame in (("ok", orders), ("ok", orders[:1]), ("empty", orders[:0])):
        forms = (frame.to_string(), frame.to_json(orient="records"), frame.to_json(orient="split"))
        yield from ((label, "query_orders", form) for form in (*forms, str(frame.to_dict("list"))))
    yield from _caught([lambda: orders.query("total > 1"), lambda: orders.iloc[9], lambda: pd.read_csv("missing.csv")])


def documents():
    """Python's own manual, where it speaks of errors."""
    for kind in vars(builtins).values():
        if isinstance(kind, type) and issubclass(kind, (LookupError, ArithmeticError, ConnectionError)):
            yield "ok", "search_docs", json.dumps({"results": [{"title": kind.__name__, "text": kind.__doc__}]})
            yield "ok", "search_docs", pydoc.plain(pydoc.render_doc(kind))[:400]
    for topic in ("exceptions", "raise", "try", "assert", "with"):
        yield "ok", "read_manual", topics.topics[topic][:400]


def stores():
    import chromadb
    from qdrant_client import QdrantClient, models

    chroma = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    notes, qdrant = chroma.create_collection("notes", embedding_function=None), QdrantClient(":memory:")
    qdrant.create_collection("notes", models.VectorParams(size=2, distance=models.Distance.DOT))
    database = sqlite3.connect("shop.db")
    for label, least in (("empty", 9), ("ok", 0)):
        found = [notes.query([[1.0, 0.0]]), notes.get(), qdrant.query_points("notes", [1.0, 0.0]).model_dump()]
        rows = database.execute("select * from orders where id > ?", [least]).fetchall()
        found += [qdrant.query_points("notes", [1.0, 0.0]), rows, {"columns": ["id", "state"], "rows": rows}]
        yield from ((label, "search_notes", str(each)) for each in found)
        notes.add(["1"], [[1.0, 0.0]], documents=["Error: connection refused means that the port is closed."])
        qdrant.upsert("notes", [models.PointStruct(id=1, vector=[1.0, 0.0], payload={"error": "a note's field"})])


def mcp_results():
    from mcp import Client
    from mcp.server import MCPServer

    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    def find_orders(least: int) -> list[int]:
        return list(range(least, 10 // least))

    async def call_each():
        calls = [("ok", "find_orders", 1), ("empty", "find_orders", 9), ("failed", "find_orders", 0)]
        calls += [("failed", "find_orders", "x"), ("failed", "find_bills", 1)]
        async with Client(server) as client:
            return [(label, await client.call_tool(name, {"least": least})) for label, name, least in calls]

    for label, result in asyncio.run(call_each()):
        yield label, "find_orders", result.model_dump_json(by_alias=True, exclude_none=True)
        yield label, "find_orders", str(result)
