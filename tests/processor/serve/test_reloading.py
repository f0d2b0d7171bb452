"""SIGHUP, to the real `loopwatch serve`."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import grpc
import pytest
import trustme
import urllib3
import yaml

from loopwatch_core.config import Settings
from loopwatch_processor.serve.child import ChildProcessor, Scrape, clean_environment
from loopwatch_processor.serve.reloading import Reload
from tests.support.backends import FakeHttpBackend
from tests.support.serving import EXPORT, eventually
from tests.support.spans import GOOD, batch, run

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")]

OLD, NEW, ADMIN = "old-token-0123456789", "new-token-0123456789", "admin-token-0123456789"
LEXICON = "rules: [{id: gremlins, where: [opening], means: failed, patterns: [gremlins], matches: [Gremlins ate it]}]"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reloading")

    def write(authority=None, **changes):
        if authority:
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        usual = {"token": OLD, "admin_token": ADMIN, "tls_cert": "server.pem", "forward": backend.url}
        (folder / "loopwatch.yaml").write_text(yaml.safe_dump(usual | changes))

    def reload(authority=None, **changes):
        """What it logged."""
        write(authority, **changes)
        before = len(processor.log)
        processor.process.send_signal(signal.SIGHUP)
        eventually(lambda: "reloaded" in processor.log[before:])
        return lambda: processor.log[before:]

    with FakeHttpBackend() as backend:
        write(trustme.CA())
        with ChildProcessor(folder) as processor:
            yield SimpleNamespace(processor=processor, reload=reload, backend=backend, folder=folder)


def over_http(served, authority, token, spans, service="shop"):
    headers = {"Content-Type": "application/x-protobuf", "Authorization": f"Bearer {token}"}
    with urllib3.PoolManager(ca_cert_data=authority.cert_pem.bytes().decode(), retries=False) as pool:
        url = f"https://{served.processor.http}/v1/traces"
        return pool.request("POST", url, body=batch(spans, service=service).payload, headers=headers).status


def over_grpc(served, authority, token):
    credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes())
    with grpc.secure_channel(served.processor.grpc, credentials, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        call = channel.unary_unary(EXPORT).future(b"", timeout=60, metadata=[("authorization", f"Bearer {token}")])
        return call.code().name


def get(served, authority, path, **headers):
    with urllib3.PoolManager(ca_cert_data=authority.cert_pem.bytes().decode()) as pool:
        return pool.request("GET", served.processor.web + path, headers=headers)


def total(served, authority, name, **labels):
    return Scrape(get(served, authority, "/metrics").data.decode()).total(name, **labels)


def test_a_new_certificate_and_new_tokens_hold_on_every_port(served):
    served.reload(old := trustme.CA())
    assert over_grpc(served, old, OLD) == "OK"
    log = served.reload(authority := trustme.CA(), token=NEW, allowed_hosts=["ours.test"])
    assert "changed: token, allowed_hosts" in log()
    assert [over_http(served, authority, token, run(GOOD)) for token in (OLD, NEW)] == [401, 200]
    assert [over_grpc(served, authority, token) for token in (OLD, NEW)] == ["UNAUTHENTICATED", "OK"]
    assert over_grpc(served, old, NEW) == "UNAVAILABLE"
    assert get(served, authority, "/api/v1/findings", Host="ours.test", Authorization=f"Bearer {ADMIN}").status == 200


def test_new_rules_and_lexicons_judge_the_next_spans_and_a_new_header_is_forwarded(served):
    def outcomes(service):
        assert over_http(served, authority, OLD, run("Parcel mislaid", "Gremlins ate it"), service) == 200
        eventually(lambda: total(served, authority, "loopwatch_runs_total", service_name=service))
        return total(served, authority, "loopwatch_steps_total", service_name=service, kind="tool", outcome="failed")

    served.reload(authority := trustme.CA())
    assert outcomes("before") == 0
    (served.folder / "ours.yaml").write_text(LEXICON)
    served.reload(tools={"find_parcel": {"failed_if": "mislaid"}}, lexicons=["ours.yaml"], forward_headers={"key": "2"})
    assert outcomes("after") == 2
    served.backend.wait_until(lambda: served.backend.requests[-1].headers.get("key") == "2")


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        ({"settle": "soon"}, "settle"),
        ({"tls_cert": "missing.pem"}, "missing.pem"),
        ({"tls_cert": "a\0b"}, "old settings stay"),
        ({"lexicons": ["missing.yaml"]}, "missing.yaml"),
        ({"forward": "ftp://127.0.0.1"}, "URL is not valid"),
        ({"token": None, "admin_token": None}, "no token any more"),
    ],
)
def test_if_anything_is_bad_nothing_changes(served, bad, says):
    served.reload(authority := trustme.CA())
    before = total(served, authority, "loopwatch_processor_errors_total", stage="reload")
    log = served.reload(trustme.CA(), **{"token": NEW} | bad)
    assert ("nothing was reloaded" in log(), says in log()) == (True, True)
    assert [over_grpc(served, authority, token) for token in (OLD, NEW)] == ["OK", "UNAUTHENTICATED"]
    assert total(served, authority, "loopwatch_processor_errors_total", stage="reload") == before + 1


def test_what_needs_a_restart_is_named(served):
    log = served.reload(trustme.CA(), retention="1d", tls_cert=None, forward=None, endpoint="127.0.0.1:1")
    eventually(lambda: "change only with a restart: tls_cert, forward, retention\n" in log())


def test_a_setting_that_waits_for_a_restart_keeps_its_value():
    reload = Reload.between(Settings(), Settings(web="0.0.0.0:1", max_turns=5))
    assert reload == (Settings(max_turns=5), ["max_turns"], ["web"])


def test_it_stops_when_its_terminal_closes(tmp_path):
    terminal, its_end = os.openpty()
    ports = [f"--{port}=127.0.0.1:0" for port in ("grpc", "http", "web")]
    command = sys.executable, "-m", "loopwatch_processor", "serve", *ports
    with subprocess.Popen(
        command, cwd=tmp_path, env=clean_environment(), stdin=its_end, stderr=subprocess.PIPE
    ) as serve:
        try:
            assert b"is ready" in serve.stderr.readline()
            os.close(terminal)
            serve.send_signal(signal.SIGHUP)
            assert serve.wait(60) == 0
        finally:
            serve.kill()
            os.close(its_end)
