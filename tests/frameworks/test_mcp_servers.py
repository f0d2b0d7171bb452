"""A tool is judged in its server, in another process, and the client's step takes the verdict."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import loopwatch
from tests.frameworks.contract import require
from tests.frameworks.contract.report import Report

require("mcp")
SERVER = str(Path(__file__).with_name("mcp_server.py"))
AUTOSTART = str(Path(loopwatch.__file__).with_name("_autostart"))
CALLS = [("get_order", {"id": "good"}), ("get_order", {"id": "7"}), ("list_orders", {}), ("find_coupon", {})]
VERDICTS = [
    ("get_order", "ok", None),
    ("get_order", "failed", "null_result"),
    ("list_orders", "failed", "timeout"),
    ("find_coupon", "empty", None),
]
pytestmark = pytest.mark.skipif(sys.version_info < (3, 12), reason="handlers are watched from Python 3.12")


@pytest.fixture(params=["sdk", "fastmcp"])
def kind(request):
    if request.param == "fastmcp":
        pytest.importorskip("fastmcp")
    return request.param


def over_stdio(kind, env=None):
    from mcp import StdioServerParameters, stdio_client

    offline = {"FASTMCP_CHECK_FOR_UPDATES": "off", **(env or {})}
    return stdio_client(StdioServerParameters(command=sys.executable, args=[SERVER, kind, "stdio"], env=offline))


@asynccontextmanager
async def over_http(kind, endpoint):
    from mcp.client import streamable_http

    connect = getattr(streamable_http, "streamable_http_client", None) or streamable_http.streamablehttp_client
    with socket.create_server(("127.0.0.1", 0)) as listener:
        environment = {**os.environ, "PYTHONPATH": AUTOSTART, "LOOPWATCH_ENDPOINT": endpoint}
        command = [sys.executable, SERVER, kind, str(listener.fileno())]
        with subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()]) as server:
            try:
                async with connect(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as streams:
                    yield streams
            finally:
                server.terminate()


def call_all(transport, calls=CALLS):
    from mcp import ClientSession

    async def run():
        async with transport as streams, ClientSession(*streams[:2]) as session:
            await session.initialize()
            return [await session.call_tool(*call) for call in calls]

    return asyncio.run(run())


def silent_failures(report):
    return sorted(finding.message for finding in report.findings if finding.code == "FDB-003")


def test_a_server_that_the_client_starts_needs_no_set_up_and_gets_no_secret(kind, watch, monkeypatch):
    monkeypatch.setenv("LOOPWATCH_FINGERPRINT_KEY", "a secret of the client's")
    report = watch(lambda: call_all(over_stdio(kind), [*CALLS, ("get_variables", {})]))
    assert report.verdicts("tool")[:-1] == VERDICTS
    assert ["catching TimeoutError at mcp_server.py" in each for each in silent_failures(report)] == [True, True]
    assert " LOOPWATCH_" not in " " + report.result[-1].content[0].text
    assert not any("loopwatch-verdict" in result.model_dump_json() for result in report.result)


def test_over_http_each_call_counts_once_and_its_cause_stays_out_of_the_reply(kind, watch, receiver):
    report = watch(lambda: call_all(over_http(kind, receiver.address)))
    assert len([span for span in receiver.spans if span.name.startswith("execute_tool")]) == 2 * len(CALLS)
    assert report.verdicts("tool") == VERDICTS
    assert sorted(signal.step.name for signal in report.signals if signal.step.verdict.silent) == [
        "get_order",
        "list_orders",
    ]
    assert ["catching TimeoutError at mcp_server.py" in each for each in silent_failures(report)] == [True, True]
    of_client = Report([request for request in receiver.requests if b"a failure in its server" in request])
    assert silent_failures(of_client)
    assert b"mcp_server.py" not in of_client.exported


def test_a_client_without_loopwatch_gets_nothing_extra_and_the_server_reports(receiver):
    results = call_all(over_stdio("sdk", {"PYTHONPATH": AUTOSTART, "LOOPWATCH_ENDPOINT": receiver.address}))
    assert not any("loopwatch" in result.model_dump_json() for result in results)
    assert receiver.wait_for("execute_tool find_coupon")
    report = Report(list(receiver.requests))
    assert (report.verdicts("tool"), len(silent_failures(report))) == (VERDICTS, 2)
