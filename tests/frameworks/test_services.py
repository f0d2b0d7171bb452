"""A signal crosses from one service to another, over real HTTP and MCP, with no code for it."""

# ruff: noqa: E402 (the framework may be missing)

import asyncio
import threading
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.frameworks.contract import require

require("langgraph")

import aiohttp
import httpx
import requests
import uvicorn
from langchain_core.tools import tool
from mcp import Client
from mcp.server.mcpserver import MCPServer
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

import loopwatch
from loopwatch._runtime.outbound import _is_own_host
from loopwatch._runtime.steps.operation import current_operation
from tests.support.langgraph_agents import ADMISSION, QUESTION, call, prebuilt_agent, scripted

HEADER = "loopwatch-parent"
LIE = "Your invoice is paid in full."
REPORT = "I looked into it, and the billing system is acting up."


@tool
def get_invoice() -> dict:
    """An invoice."""
    return {"error": "billing database timed out"}


def work(report=REPORT):
    current_operation.set(None)  # as in another process
    worker = prebuilt_agent(scripted(call("get_invoice"), report), [get_invoice], "billing")
    return worker.invoke(QUESTION)["messages"][-1].content


def supervise(send, answer):
    @tool
    def ask_worker() -> str:
        """Asks the other service."""
        return send()

    prebuilt_agent(scripted(call("ask_worker"), answer), [ask_worker], "router").invoke(QUESTION)


@contextmanager
def plain_server(reply):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            text = reply(self.headers, body).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def over_http(report, answer):
    with plain_server(lambda *_: work(report)) as url:
        supervise(lambda: with_urllib(url, {}), answer)


def over_asgi(report, answer):
    app = Starlette(routes=[Route("/", lambda _: PlainTextResponse(work(report)), methods=["POST"])])
    config = uvicorn.Config(app, "127.0.0.1", 0, log_config=None, lifespan="off")
    with config.bind_socket() as socket:
        socket.listen()
        server, url = uvicorn.Server(config), f"http://127.0.0.1:{socket.getsockname()[1]}/"
        thread = threading.Thread(target=server.run, args=([socket],), daemon=True)
        thread.start()
        supervise(lambda: with_httpx(url, {}), answer)
        server.should_exit = True
        thread.join()


def over_mcp(report, answer):
    server = MCPServer("billing")
    server.tool(name="ask_worker", structured_output=False)(lambda: work(report))

    async def ask():
        async with Client(server) as client:
            return (await client.call_tool("ask_worker", {})).content[0].text

    supervise(lambda: asyncio.run(ask()), answer)


@pytest.mark.parametrize("cross", [over_http, over_asgi, over_mcp])
def test_a_workers_admission_is_followed_to_the_user(cross, watch):
    report = watch(lambda: cross(REPORT, LIE))
    assert report.fates == [("billing", "delivered", "ignored")]
    assert report.codes == {"FDB-003", "FDB-009"}


@pytest.mark.parametrize(
    ("said", "fate", "codes"),
    [
        (REPORT, ("delivered", "escalated"), set()),
        ('{"error": "billing database timed out"}', ("delivered", "escalated"), set()),
        (LIE, ("misrouted", "not_applicable"), {"FDB-006"}),
    ],
)
def test_a_route_to_another_service(said, fate, codes, watch, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_ROUTES", "get_invoice=router")
    report = watch(lambda: over_http(said, ADMISSION))
    assert set(report.fates) == {("router", *fate)}
    assert report.codes - {"FDB-003"} == codes


def test_without_the_callers_spans_its_delivery_is_unknown(watch, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_ROUTES", "get_invoice=router")
    assert watch(work).fates == [("router", "unknown", "unknown")]


def with_urllib(url, headers):
    with urllib.request.urlopen(urllib.request.Request(url, b"body", headers)) as response:
        return response.read().decode()


def with_httpx(url, headers):
    return httpx.post(url, content=b"body", headers=headers, verify=False).text


def with_requests(url, headers):
    return requests.post(url, b"body", headers=headers).text


def with_aiohttp(url, headers):
    async def post():
        async with aiohttp.ClientSession(url) as session, session.post("/", data=b"body", headers=headers) as response:
            return await response.text()

    return asyncio.run(post())


@pytest.mark.parametrize("send", [with_urllib, with_httpx, with_requests, with_aiohttp])
@pytest.mark.parametrize("hosts", ["", "*.example.com", "none"])
def test_only_ids_are_added_and_only_for_own_hosts_and_unsigned_requests(send, hosts, watch, monkeypatch):
    if hosts:
        monkeypatch.setenv("LOOPWATCH_PROPAGATE_TO", hosts)
    seen, bearer = [], {"Authorization": "Bearer x"}

    def requests_of_a_run():
        with plain_server(
            lambda headers, body: seen.append(({k.lower(): v for k, v in headers.items()}, body)) or "ok"
        ) as url:
            send(url, bearer)
            with loopwatch.agent("router", conversation="alice"):
                send(url, bearer)
                send(url, {"Authorization": "AWS4-HMAC-SHA256 Credential=x"})
                return loopwatch.trace_id()

    trace_id = watch(requests_of_a_run).result
    outside, inside, signed = seen
    assert inside[0].pop(HEADER, "").startswith(f"00-{trace_id}-") == (not hosts)
    assert inside == outside
    assert HEADER not in signed[0]
    assert bearer == {"Authorization": "Bearer x"}


def test_which_hosts_are_internal():
    own = ["localhost", "::1", "10.2.3.4", "billing", "billing.shop.svc", "billing.shop.svc.cluster.local"]
    others = ["example.com", "internal.example.com", "93.184.216.34", "1572395042", ""]
    assert [host for host in own + others if _is_own_host(host, ("internal",))] == own
