"""Tokens and TLS on the OTLP ports."""

import socket
import ssl
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path

import grpc
import pytest

from loopwatch_processor.serve.child import ChildProcessor
from loopwatch_processor.transport.listen import HttpServer, ListenAddress, Tls
from tests.processor.receive.payloads import LOGS, TRACES, span, traces
from tests.support.guarded import ADMIN_TOKEN, TOKEN, TOKENS, Certificates, receivers
from tests.support.serving import EXPORT

EXPORT_LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
PATIENCE = 20  # less than the 30 s after which the server gives up on a client that holds a worker
STRANGERS = [None, "Bearer wrong", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "Bearer", TOKEN, "Basic !"]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def guarded(tmp_path):
    with receivers(tmp_path, **TOKENS) as ports:
        yield ports


@pytest.fixture
def encrypted(tmp_path, certificates):
    with receivers(tmp_path, **certificates.settings) as ports:
        yield ports


def export(channel, authorization=None, method=EXPORT, payload=TRACES):
    metadata = [("authorization", authorization)] if authorization else []
    with channel:
        call = channel.unary_unary(method).future(payload, timeout=PATIENCE, metadata=metadata)
        return call.code()


def post(connection, headers=None, body=TRACES):
    connection.request("POST", "/v1/traces", body, PROTOBUF | (headers or {}))
    response = connection.getresponse()
    response.text = response.read()
    return response


def http(ports):
    return closing(HTTPConnection(*ports.http, timeout=PATIENCE))


def https(address, ca):
    return closing(HTTPSConnection(*address, timeout=PATIENCE, context=ssl.create_default_context(cafile=ca)))


def test_grpc_takes_either_token_and_nothing_else(guarded):
    def send(*arguments):
        return export(grpc.insecure_channel(str(guarded.grpc)), *arguments)

    assert {send(stranger) for stranger in STRANGERS} == {grpc.StatusCode.UNAUTHENTICATED}
    assert send(None, EXPORT_LOGS, LOGS) is grpc.StatusCode.UNAUTHENTICATED
    assert guarded.journal.end == 0
    assert {send(f"Bearer {TOKEN}"), send(f"bearer {ADMIN_TOKEN}")} == {grpc.StatusCode.OK}
    assert guarded.counted() == {
        "grpc traces accepted": 2,
        "grpc traces unauthenticated": len(STRANGERS),
        "grpc logs unauthenticated": 1,
    }


def test_grpc_refuses_without_waiting_for_the_request(guarded):
    answered = threading.Event()
    with grpc.insecure_channel(str(guarded.grpc)) as channel:
        code = channel.stream_unary(EXPORT).future(iter(answered.wait, True), timeout=PATIENCE).code()
        answered.set()
    assert code is grpc.StatusCode.UNAUTHENTICATED


def test_http_takes_either_token_and_nothing_else(guarded):
    with http(guarded) as connection:
        for stranger in STRANGERS:
            response = post(connection, stranger and {"Authorization": stranger})
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, 'Bearer realm="loopwatch"')
            assert b"LOOPWATCH_TOKEN" in response.text
        assert guarded.journal.end == 0
        for token in TOKENS.values():
            assert post(connection, {"Authorization": f"Bearer {token}"}).status == 200
    assert guarded.counted() == {"http traces accepted": 2, "http traces unauthenticated": len(STRANGERS)}


@pytest.mark.parametrize("framing", [{"Content-Length": "1000000"}, {"Transfer-Encoding": "chunked"}])
def test_http_refuses_without_waiting_for_the_body_and_is_not_held_up(guarded, framing):
    with http(guarded) as stranger, http(guarded) as agent:
        stranger.putrequest("POST", "/v1/traces")
        for header in (PROTOBUF | framing).items():
            stranger.putheader(*header)
        stranger.endheaders()
        assert post(agent, {"Authorization": f"Bearer {TOKEN}"}).status == 200
        assert stranger.getresponse().status == 401


def test_a_sender_of_a_large_body_still_learns_why_it_was_refused(guarded):
    with http(guarded) as connection:
        assert post(connection, body=bytes(4 << 20)).status == 401


@pytest.mark.parametrize("settings", [{}, {"admin_token": ADMIN_TOKEN}])
def test_a_web_page_cannot_write_to_a_port_without_a_token(tmp_path, settings):
    with receivers(tmp_path, **settings) as ports, http(ports) as connection:
        rebound = {"Host": f"page.test:{ports.http.port}", "Origin": f"http://page.test:{ports.http.port}"}
        for headers in (rebound, {"Origin": "null"}, {"Origin": "https://page.test", "Content-Type": "text/plain"}):
            assert post(connection, headers).status == 403
        connection.request("OPTIONS", "/v1/traces", headers={"Origin": "https://page.test"})
        preflight = connection.getresponse()
        assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (405, None)
        assert ports.journal.end == 0


def test_with_the_token_an_origin_does_not_matter(guarded):
    with http(guarded) as connection:
        assert post(connection, {"Origin": "https://page.test", "Authorization": f"Bearer {TOKEN}"}).status == 200


def test_grpc_over_tls(encrypted, certificates):
    def trusting(ca):
        return grpc.secure_channel(str(encrypted.grpc), grpc.ssl_channel_credentials(Path(ca).read_bytes()))

    assert export(trusting(certificates.other_ca)) is grpc.StatusCode.UNAVAILABLE
    assert export(grpc.insecure_channel(str(encrypted.grpc))) is grpc.StatusCode.UNAVAILABLE
    assert export(trusting(certificates.ca)) is grpc.StatusCode.OK
    assert encrypted.counted() == {"grpc traces accepted": 1}


def test_https_keeps_its_connection_for_bodies_of_any_size(encrypted, certificates):
    with https(encrypted.http, certificates.ca) as connection:
        connection.connect()
        first = connection.sock
        for size in (1, 8000, 16300, 1 << 20):
            assert post(connection, body=traces(span("x" * size))).status == 200
        assert post(connection, body=iter([TRACES[:9], TRACES[9:]])).status == 200
        assert connection.sock is first


def test_clients_that_fail_or_stall_in_the_handshake_hold_up_nobody(encrypted, certificates, caplog, capfd):
    with ExitStack() as stack:
        for start in (b"", b"\x16", b"\x16\x03\x01\x02\x00\x01", b"\x16nonsense"):
            stack.enter_context(socket.create_connection(encrypted.http)).sendall(start)
        stack.enter_context(https(encrypted.http, certificates.ca)).connect()
        socket.create_connection(encrypted.http).close()
        with https(encrypted.http, certificates.other_ca) as wary, pytest.raises(ssl.SSLCertVerificationError):
            wary.connect()
        with https(encrypted.http, certificates.ca) as connection:
            assert post(connection).status == 200
    assert (caplog.text, capfd.readouterr().err) == ("", "")


def test_plain_http_is_told_to_use_https(encrypted):
    with http(encrypted) as connection:
        response = post(connection)
    assert (response.status, b"https://" in response.text, encrypted.journal.end) == (400, True, 0)


def test_serve_puts_every_port_behind_tls_and_leaves_only_the_probes_open(tmp_path, certificates):
    environment = {f"LOOPWATCH_{name.upper()}": value for name, value in (TOKENS | certificates.settings).items()}
    credentials = grpc.ssl_channel_credentials(Path(certificates.ca).read_bytes())
    with ChildProcessor(tmp_path, environment=environment) as processor:
        assert export(grpc.secure_channel(processor.grpc, credentials)) is grpc.StatusCode.UNAUTHENTICATED
        assert export(grpc.secure_channel(processor.grpc, credentials), f"Bearer {TOKEN}") is grpc.StatusCode.OK
        with https(ListenAddress.parse(processor.http), certificates.ca) as connection:
            assert post(connection).status == 401
            assert post(connection, {"Authorization": f"Bearer {TOKEN}"}).status == 200
        with https(ListenAddress.parse(processor.web.removeprefix("https://")), certificates.ca) as connection:
            for path in ("/healthz", "/readyz", "/metrics"):
                connection.request("GET", path)
                response = connection.getresponse()
                text = response.read().decode()
                assert response.status == 200
    assert 'result="unauthenticated",signal="traces",transport="grpc"} 1.0' in text
    assert not any(token in processor.log + text for token in TOKENS.values())


def test_the_app_learns_that_it_is_behind_tls(certificates):
    def app(environ, start_response):
        start_response("200 OK", [])
        return [environ["wsgi.url_scheme"].encode()]

    server = HttpServer(ListenAddress("127.0.0.1", 0), app, "--web", 1, Tls(certificates.cert, certificates.key))
    server.start()
    try:
        with https(server.address, certificates.ca) as connection:
            assert post(connection).text == b"https"
    finally:
        server.stop(0)
