import errno
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from loopwatch_core.errors import UsageError
from loopwatch_processor.transport.listen import HttpServer, ListenAddress
from loopwatch_processor.transport.receive import GrpcReceiver

ANY_PORT = ListenAddress("127.0.0.1", 0)


def hello(environ, start_response):
    start_response("200 OK", [("Content-Length", "5")])
    return [b"hello"]


def get(host, port):
    with closing(HTTPConnection(host, port, timeout=20)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().read()


@pytest.fixture(params=["--grpc", "--http", "--web"])
def flag(request):
    return request.param


@pytest.fixture
def listen(flag):
    if flag == "--grpc":
        return lambda address: GrpcReceiver(address, intake=None)
    return lambda address: HttpServer(address, hello, flag, threads=1)


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(app=hello, address=ANY_PORT):
            server = HttpServer(address, app, "--web", threads=1)
            stack.callback(server.stop, 0)
            server.start()
            return server

        yield start


@pytest.fixture
def ipv6_listener():
    try:
        listener = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("needs IPv6 loopback")
    with listener:
        yield listener


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("0.0.0.0:4317", "0.0.0.0:4317"),
        ("my-host.internal:80", "my-host.internal:80"),
        ("[::1]:4317", "[::1]:4317"),
        ("[::]:0", "[::]:0"),
        (":4317", "127.0.0.1:4317"),
        (" 4317 ", "127.0.0.1:4317"),
    ],
)
def test_addresses_are_parsed_and_shown(text, shown):
    assert str(ListenAddress.parse(text)) == shown


@pytest.mark.parametrize("text", ["", "host", "host:", "host:65536", "host:-1", "::1:80", "[::1]", "http://host:80"])
def test_a_bad_address_is_a_usage_error(text):
    with pytest.raises(UsageError, match="HOST:PORT"):
        ListenAddress.parse(text)


def test_a_taken_port_names_the_flag_and_prints_nothing_else(listen, flag, capfd):
    first = listen(ANY_PORT)
    with pytest.raises(UsageError, match=f"the port is taken.*{flag} 127.0.0.1:") as raised:
        listen(first.address)
    first.stop(0)
    assert ("--forward" in str(raised.value)) == (flag != "--web")
    assert capfd.readouterr().err == ""


def test_localhost_notices_a_port_taken_in_the_other_address_family(listen, ipv6_listener):
    with pytest.raises(UsageError, match="the port is taken"):
        listen(ListenAddress("localhost", ipv6_listener.getsockname()[1]))


@pytest.mark.usefixtures("ipv6_listener")
def test_localhost_is_served_in_both_address_families(serve):
    port = serve(address=ListenAddress("localhost", 0)).address.port
    assert get("127.0.0.1", port) == get("::1", port) == b"hello"


@pytest.mark.parametrize("started", [True, False])
def test_stopping_frees_the_port(listen, started):
    server = listen(ANY_PORT)
    if started:
        server.start()
    server.stop(0)
    server.stop(0)
    with socket.create_server(server.address) as again:
        assert again.getsockname() == server.address


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        ("getaddrinfo", socket.gaierror(socket.EAI_NONAME, "unknown"), "the host is unknown"),
        ("create_server", OSError(errno.EACCES, os.strerror(errno.EACCES)), "above 1023"),
        ("create_server", OSError(errno.EADDRNOTAVAIL, os.strerror(errno.EADDRNOTAVAIL)), "no such address"),
    ],
)
def test_other_failures_to_bind_get_advice(listen, flag, monkeypatch, call, error, advice):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(socket, call, fail)
    with pytest.raises(UsageError, match=f"{flag}.*{advice}"):
        listen(ANY_PORT)


def test_silent_connections_hold_no_worker(serve):
    address = serve().address
    with socket.create_connection(address), socket.create_connection(address):
        assert get(*address) == b"hello"


def test_stopping_lets_a_request_in_progress_finish(serve):
    entered, may_answer = threading.Event(), threading.Event()

    def slow(environ, start_response):
        entered.set()
        may_answer.wait(30)
        return hello(environ, start_response)

    server = serve(slow)
    with ThreadPoolExecutor(2) as pool:
        reply = pool.submit(get, *server.address)
        entered.wait(30)
        pool.submit(server.stop, 30)
        may_answer.set()
        assert reply.result() == b"hello"


def test_a_crash_in_the_app_is_logged_not_printed(serve, caplog, capfd):
    def crash(environ, start_response):
        raise KeyError("boom")

    with closing(HTTPConnection(*serve(crash).address)) as connection:
        connection.request("GET", "/")
        assert connection.getresponse().status == 500
    assert "boom" in caplog.text
    assert capfd.readouterr().err == ""
