import logging
import time
from contextlib import ExitStack, closing
from email.utils import formatdate

import pytest
import trustme
from grpc import StatusCode

from loopwatch_core.errors import UsageError
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.forward.backends import open_backend
from loopwatch_processor.transport.forward.target import SendStatus, Sent
from loopwatch_processor.transport.receive.refusals import TooLarge
from tests.support.backends import FakeGrpcBackend, FakeHttpBackend, ServerTls
from tests.support.serving import free_port

DELIVERED, RETRY, TOO_LARGE, REFUSED, UNWANTED = SendStatus
BATCH = Batch(BatchKind.TRACES, b"\xff any bytes at all")
SECRET = "s3cret-token"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack):
    def opened(url, protocol=None, headers=None, ca=None, cert=None, key=None, **options):
        return stack.enter_context(closing(open_backend(url, protocol, headers or {}, ca, cert, key, **options)))

    return opened


@pytest.fixture(params=[FakeGrpcBackend, FakeHttpBackend])
def fake_class(request):
    return request.param


@pytest.fixture
def fake(fake_class, stack):
    return stack.enter_context(fake_class())


@pytest.fixture
def grpc_fake(stack):
    return stack.enter_context(FakeGrpcBackend())


@pytest.fixture
def http_fake(stack):
    return stack.enter_context(FakeHttpBackend())


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Returns the path of a PEM file, by name."""
    directory, ca = tmp_path_factory.mktemp("tls"), trustme.CA()
    client = ca.issue_cert("client.test")
    blobs = {
        "ca": ca.cert_pem,
        "other ca": trustme.CA().cert_pem,
        "server": ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
        "misnamed server": ca.issue_cert("other.test").private_key_and_cert_chain_pem,
        "cert": client.cert_chain_pems[0],
        "key": client.private_key_pem,
        "cert and key": client.private_key_and_cert_chain_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(directory / name)
    return lambda name: directory / name


def send_until_delivered(backend):
    for _ in range(600):
        if (sent := backend.send(BATCH)).status is not RETRY:
            break
        time.sleep(0.05)
    return sent


@pytest.mark.parametrize(
    ("url", "protocol", "shown"),
    [
        ("tempo:4317", None, "grpc://tempo:4317"),
        ("tempo:4318", "http", "http://tempo:4318"),
        ("[::1]:9000", None, "grpc://[::1]:9000"),
        ("grpc://tempo", None, "grpc://tempo:4317"),
        ("grpcs://tempo", None, "grpcs://tempo:443"),
        ("http://tempo:4317/", None, "grpc://tempo:4317"),
        ("https://tempo:4317", None, "grpcs://tempo:4317"),
        ("http://tempo:4317", "http", "http://tempo:4317"),
        ("http://tempo:4317/v1/traces", None, "http://tempo:4317"),
        ("http://tempo:4318", None, "http://tempo:4318"),
        ("HTTPS://tempo", "grpc", "grpcs://tempo:443"),
        (f"https://me:{SECRET}@tempo/otlp/?key={SECRET}", None, "https://tempo:443/otlp"),
    ],
)
def test_urls_choose_the_protocol_and_are_shown_without_secrets(connect, url, protocol, shown):
    assert str(connect(url, protocol)) == shown


@pytest.mark.parametrize(
    "settings",
    [
        {"url": ""},
        {"url": "tempo"},
        {"url": "tempo:0"},
        {"url": "http://"},
        {"url": "http://a b:1"},
        {"url": "http://a..b:1"},
        {"url": "http://[::1:1"},
        {"url": f"ftp://me:{SECRET}@tempo:21"},
        {"url": f"http://me:{SECRET}/x@tempo"},
        {"url": f"http://me:1/{SECRET}@tempo"},
        {"url": "grpc://tempo:4317/v1/traces"},
        {"protocol": "thrift"},
        {"headers": {f"Authorization: {SECRET}": ""}},
        {"headers": {"key": f"{SECRET}\r\nother: 1"}},
        {"headers": {"key": f"{SECRET}é"}},
        {"headers": {"Content-Length": "1"}},
    ],
    ids=str,
)
def test_bad_settings_are_usage_errors_that_repeat_no_secret(connect, settings):
    with pytest.raises(UsageError) as raised:
        connect(**{"url": "tempo:4317", **settings})
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "files", "advice"),
    [
        ("grpcs://tempo", {"ca": "absent"}, "Cannot read the TLS file .*absent"),
        ("grpcs://tempo", {"ca": "key"}, "must be PEM"),
        ("https://tempo", {"cert": "ca", "key": "key"}, "belong to the certificate"),
        ("https://tempo", {"key": "key"}, "needs its certificate"),
        ("http://tempo", {"ca": "ca"}, "not encrypted"),
    ],
)
def test_bad_tls_files_are_usage_errors(connect, pem, url, files, advice):
    with pytest.raises(UsageError, match=advice):
        connect(url, **{option: str(pem(name)) for option, name in files.items()})


def test_bytes_and_headers_arrive_untouched(connect, fake):
    backend = connect(fake.url, headers={"X-Scope-OrgID": "team a"})
    for kind in BatchKind:
        assert backend.send(Batch(kind, BATCH.payload)) == Sent(DELIVERED, None, 0, "")
    assert [request.signal for request in fake.requests] == ["traces", "logs", "traces"]
    assert {(each.payload, each.headers["x-scope-orgid"]) for each in fake.requests} == {(BATCH.payload, "team a")}


def test_credentials_in_the_url_become_basic_auth(connect, fake):
    connect(fake.url.replace("://", "://me:p%40ss@")).send(BATCH)
    assert fake.requests[0].headers["authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    ("suffix", "pattern"),
    [("", "/v1/{}"), ("/", "/v1/{}"), ("/otlp", "/otlp/v1/{}"), ("/otlp/v1/traces?a=b", "/otlp/v1/{}?a=b")],
)
def test_http_paths_share_one_connection(connect, http_fake, suffix, pattern):
    backend = connect(http_fake.url + suffix)
    backend.send(BATCH)
    backend.send(Batch(BatchKind.LOGS, b""))
    assert [request.path for request in http_fake.requests] == [pattern.format("traces"), pattern.format("logs")]
    assert len(http_fake.connections) == 1


def test_partial_success_is_reported(connect, fake):
    fake.report_partial_success(3, "too old")
    assert connect(fake.url).send(BATCH) == Sent(DELIVERED, None, 3, "too old")


def test_too_large(connect, fake):
    fake.max_bytes = 1
    assert connect(fake.url).send(BATCH).status is TOO_LARGE


def test_grpc_codes(connect, grpc_fake):
    backend, codes = connect(grpc_fake.url), {}
    for code in set(StatusCode) - {StatusCode.OK}:
        grpc_fake.fail(code)
        codes.setdefault(backend.send(BATCH).status, []).append(code.name)
    assert {status: " ".join(sorted(names)) for status, names in codes.items()} == {
        RETRY: "ABORTED CANCELLED DATA_LOSS DEADLINE_EXCEEDED OUT_OF_RANGE "
        "PERMISSION_DENIED RESOURCE_EXHAUSTED UNAUTHENTICATED UNAVAILABLE",
        REFUSED: "ALREADY_EXISTS FAILED_PRECONDITION INTERNAL INVALID_ARGUMENT NOT_FOUND UNIMPLEMENTED UNKNOWN",
    }


@pytest.mark.parametrize("code", [StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED])
def test_grpc_retry_info_gives_the_delay(connect, grpc_fake, code):
    grpc_fake.fail(code, "busy", retry_after=2.5)
    assert connect(grpc_fake.url).send(BATCH) == Sent(RETRY, 2.5, 0, f"{code.name}: busy")


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("grpc: received message after decompression larger than max (5000000 vs. 4194304)", TOO_LARGE),
        ("gRPC message exceeds maximum size 4194304: 5000000", TOO_LARGE),
        ("Received message exceeds the maximum configured message size.", TOO_LARGE),
        (str(TooLarge()), TOO_LARGE),
        ("RATE_LIMITED: ingestion rate limit (15000000 bytes) exceeded while adding 4096 bytes", RETRY),
        ("data refused due to high memory usage", RETRY),
    ],
)
def test_resource_exhausted_is_about_size_only_if_it_says_so(connect, grpc_fake, message, status):
    grpc_fake.fail(StatusCode.RESOURCE_EXHAUSTED, message)
    assert connect(grpc_fake.url).send(BATCH).status is status


def test_grpc_reaches_loopback_past_a_proxy(connect, grpc_fake, monkeypatch):
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{free_port()}")
    assert connect(grpc_fake.url).send(BATCH).status is DELIVERED


def test_out_of_range_for_size_is_too_large(connect, grpc_fake):
    grpc_fake.fail(StatusCode.OUT_OF_RANGE, "decoded message length too large")
    assert connect(grpc_fake.url).send(BATCH).status is TOO_LARGE


@pytest.mark.parametrize(
    ("status", "codes"), [(RETRY, [401, 403, 429, 502, 503, 504]), (REFUSED, [400, 404, 415, 500, 501])]
)
def test_http_codes_take_one_attempt(connect, http_fake, status, codes):
    backend = connect(http_fake.url, "http")
    for code in codes:
        http_fake.fail(code, "why")
        assert backend.send(BATCH) == Sent(status, None, 0, f"HTTP {code}: why")
    assert len(http_fake.attempts) == len(codes)


@pytest.mark.parametrize(("header", "delay"), [("7", 7), (formatdate(0, usegmt=True), 0), ("soon", None), ("-1", None)])
def test_retry_after_gives_the_delay(connect, http_fake, header, delay):
    http_fake.fail(429, retry_after=header)
    assert connect(http_fake.url).send(BATCH)[:2] == (RETRY, delay)


def test_redirects_are_not_followed(connect, http_fake):
    http_fake.fail(307, times=1, headers={"Location": f"{http_fake.url}/elsewhere"})
    assert connect(http_fake.url).send(BATCH).status is REFUSED
    assert len(http_fake.attempts) == 1


def test_a_web_page_is_no_acknowledgement(connect, http_fake):
    http_fake.fail(200, "<html>", headers={"Content-Type": "text/html"})
    assert connect(http_fake.url).send(BATCH).status is REFUSED


def test_an_oversized_reply_does_not_spoil_the_next_request(connect, http_fake):
    http_fake.fail(503, "x" * 200_000, times=1)
    backend = connect(http_fake.url)
    assert len(backend.send(BATCH).message) <= 400
    assert backend.send(BATCH).status is DELIVERED


def test_messages_hide_an_echoed_token_and_control_characters(connect, fake):
    fake.fail(401 if isinstance(fake, FakeHttpBackend) else StatusCode.UNAUTHENTICATED, f"bad\n\x1b{SECRET}")
    sent = connect(fake.url, headers={"authorization": f"Bearer {SECRET}"}).send(BATCH)
    assert sent.message.endswith(": bad  ***")


def test_an_outage_is_retried_and_survived(connect, fake):
    backend = connect(fake.url)
    assert backend.send(BATCH).status is DELIVERED
    fake.stop()
    assert [backend.send(BATCH).status for _ in range(2)] == [RETRY, RETRY]
    fake.start()
    assert send_until_delivered(backend).status is DELIVERED


def test_a_backend_that_hangs_is_retried(connect, fake):
    backend = connect(fake.url, timeout=0.3)
    fake.hang()
    assert backend.send(BATCH).status is RETRY
    fake.recover()
    assert send_until_delivered(backend).status is DELIVERED


@pytest.mark.parametrize("size", [10, 3 << 20])
def test_an_http_url_switches_to_grpc_if_the_peer_speaks_only_that(connect, grpc_fake, caplog, size):
    caplog.set_level(logging.INFO)
    backend = connect(grpc_fake.url.replace("grpc", "http"))
    assert [backend.send(Batch(BatchKind.TRACES, bytes(size))).status for _ in range(2)] == [DELIVERED, DELIVERED]
    assert len(grpc_fake.requests) == 2
    assert str(backend) == grpc_fake.url
    assert caplog.text.count("speaks only gRPC") == 1


def test_an_https_url_switches_to_grpc_too(connect, stack, pem):
    fake = stack.enter_context(FakeGrpcBackend(tls=ServerTls(pem("server"))))
    assert connect(fake.url.replace("grpcs", "https"), ca=str(pem("ca"))).send(BATCH).status is DELIVERED


def test_a_grpc_peer_that_is_down_at_first_is_detected_later(connect, grpc_fake):
    backend = connect(grpc_fake.url.replace("grpc", "http"))
    grpc_fake.stop()
    assert backend.send(BATCH).status is RETRY
    grpc_fake.start()
    assert backend.send(BATCH).status is DELIVERED


def test_an_explicit_protocol_never_switches(connect, grpc_fake):
    assert connect(grpc_fake.url.replace("grpc", "http"), "http").send(BATCH).status is RETRY
    assert grpc_fake.attempts == []


def test_an_http_peer_that_only_looks_like_grpc_stays_http(connect, http_fake):
    http_fake.fail(415, times=1)
    backend = connect(http_fake.url)
    assert [backend.send(BATCH).status for _ in range(2)] == [REFUSED, DELIVERED]
    assert str(backend) == http_fake.url


@pytest.mark.parametrize(
    ("server", "mutual", "files", "status"),
    [
        ("server", False, {"ca": "ca"}, DELIVERED),
        ("server", False, {}, RETRY),
        ("server", False, {"ca": "other ca"}, RETRY),
        ("misnamed server", False, {"ca": "ca"}, RETRY),
        ("server", True, {"ca": "ca", "cert": "cert", "key": "key"}, DELIVERED),
        ("server", True, {"ca": "ca", "cert": "cert and key"}, DELIVERED),
        ("server", True, {"ca": "ca"}, RETRY),
    ],
)
def test_tls(connect, stack, fake_class, pem, server, mutual, files, status):
    fake = stack.enter_context(fake_class(tls=ServerTls(pem(server), pem("ca") if mutual else None)))
    backend = connect(fake.url, **{option: str(pem(name)) for option, name in files.items()})
    assert backend.send(BATCH).status is status
    assert len(fake.attempts) == (status is DELIVERED)


def test_a_bare_address_with_tls_files_is_encrypted(connect, pem):
    assert str(connect("tempo:4317", ca=str(pem("ca")))) == "grpcs://tempo:4317"
