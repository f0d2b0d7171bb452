import gzip
import json
import socket
import zlib
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.transport.receive import MAX_REQUEST_BYTES
from tests.processor.receive.payloads import HALF_VALID_TRACES, LOGS, NOT_PROTOBUF, TRACES, span, traces

PROTOBUF = "application/x-protobuf"
JSON = "application/json"
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: test\r\nContent-Type: application/x-protobuf\r\n"
CHUNKED_HEAD = HEAD + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def connection(http_address):
    with closing(HTTPConnection(*http_address, timeout=60)) as connection:
        yield connection


@pytest.fixture
def post(connection):
    """A list as the body is sent in chunks."""

    def request(body, path="/v1/traces", content_type=PROTOBUF, encoding="identity", method="POST"):
        connection.request(method, path, body, {"Content-Type": content_type, "Content-Encoding": encoding})
        response = connection.getresponse()
        response.body = response.read()
        return response

    return request


def json_traces(*span_ids):
    spans = [{"traceId": "Ab" * 16, "spanId": span_id, "name": "step"} for span_id in span_ids]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def read_status(client):
    with closing(HTTPResponse(client)) as response:
        response.begin()
        response.read()
        return response.status


def test_protobuf_traces_and_logs_are_journaled_before_the_reply(post, journaled, counted):
    for response in (post(TRACES), post(LOGS, "/v1/logs"), post(b"")):
        assert (response.status, response.headers["Content-Type"], response.body) == (200, PROTOBUF, b"")
    assert journaled() == [Batch(BatchKind.TRACES, TRACES), Batch(BatchKind.LOGS, LOGS)]
    assert counted() == {"http traces accepted": 2, "http logs accepted": 1}


def test_json_is_journaled_as_protobuf_and_answered_in_json(post, journaled):
    response = post(json_traces("cd" * 8), content_type="Application/JSON; charset=utf-8")
    assert (response.status, response.headers["Content-Type"], response.body) == (200, JSON, b"{}")
    (batch,) = journaled()
    (stored,) = ExportTraceServiceRequest.FromString(batch.payload).resource_spans[0].scope_spans[0].spans
    assert stored == span(trace_id=b"\xab" * 16, span_id=b"\xcd" * 8)


def test_partial_success_in_both_encodings(post, intake):
    assert ExportTraceServiceResponse.FromString(post(HALF_VALID_TRACES).body).partial_success.rejected_spans == 1
    partial = json.loads(post(json_traces("cd" * 8, "00" * 8, "not hex"), content_type=JSON).body)["partialSuccess"]
    assert partial["rejectedSpans"] == "2"
    assert partial["errorMessage"]
    assert intake.rejected_spans == 3


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        pytest.param("gzip", gzip.compress(TRACES), id="gzip"),
        pytest.param("GZIP", gzip.compress(TRACES[:9]) + gzip.compress(TRACES[9:]), id="two gzip members"),
        pytest.param("deflate", zlib.compress(TRACES), id="deflate"),
        pytest.param("deflate", zlib.compress(TRACES)[2:-4], id="bare deflate"),
        pytest.param("identity", [TRACES[:9], TRACES[9:]], id="chunked"),
        pytest.param("gzip", [gzip.compress(TRACES)], id="chunked gzip"),
    ],
)
def test_compressed_and_chunked_bodies(post, journaled, encoding, body):
    assert post(body, encoding=encoding).status == 200
    assert journaled() == [Batch(BatchKind.TRACES, TRACES)]


def test_a_body_of_many_reads_arrives_whole(post, journaled):
    payload = traces(*(span(str(number) * 100) for number in range(1000)))
    assert post(payload).status == post([payload[:300_000], payload[300_000:]]).status == 200
    assert journaled() == [Batch(BatchKind.TRACES, payload)] * 2


@pytest.mark.parametrize("chunked", [False, True])
def test_refusals_explain_themselves_and_keep_the_connection(post, connection, journaled, chunked):
    refusals = [
        (NOT_PROTOBUF, {}, 400, b"not an OTLP export request"),
        (b"{", {"content_type": JSON}, 400, b"not OTLP JSON"),
        (TRACES, {"encoding": "gzip"}, 400, b"not valid gzip"),
        (gzip.compress(TRACES)[:-5], {"encoding": "gzip"}, 400, b"cut short"),
        (gzip.compress(b"") * 300, {"encoding": "gzip"}, 400, b"compressed streams"),
        (bytes(1 << 20), {"path": "/"}, 404, b"/v1/traces"),
        (TRACES, {"path": "/v1/metrics"}, 404, b"OTEL_METRICS_EXPORTER=none"),
        (TRACES, {"method": "PUT"}, 405, b"only POST"),
        (TRACES, {"method": "HEAD"}, 405, b""),
        (TRACES, {"content_type": "text/plain"}, 415, PROTOBUF.encode()),
        (TRACES, {"encoding": "br"}, 415, b"Use gzip"),
    ]
    connection.connect()
    first_socket = connection.sock
    for body, options, status, advice in refusals:
        response = post([body] if chunked else body, **options)
        assert (response.status, advice in response.body) == (status, True), options
    assert post(TRACES).status == 200
    assert connection.sock is first_socket
    assert len(journaled()) == 1


def test_errors_are_a_status_in_the_requests_encoding(post, counted):
    assert "protobuf" in Status.FromString(post(NOT_PROTOBUF).body).message
    assert "JSON" in json.loads(post(b"[", content_type=JSON).body)["message"]
    assert post(None, method="GET").headers["Allow"] == "POST"
    assert counted() == {"http traces invalid": 2}


@pytest.mark.parametrize("how", ["declared", "chunked", "gzip"])
def test_too_large_gets_its_reply_and_the_client_can_go_on(post, counted, how):
    body = bytes(MAX_REQUEST_BYTES + 1)
    if how == "gzip":
        response = post(gzip.compress(body, 1), encoding="gzip")
    else:
        response = post([body] if how == "chunked" else body)
    assert (response.status, post(TRACES).status) == (413, 200)
    assert counted() == {"http traces too_large": 1, "http traces accepted": 1}


@pytest.mark.usefixtures("full_journal")
def test_a_full_journal_pushes_back_with_a_delay(post, counted):
    response = post(TRACES)
    assert (response.status, response.headers["Retry-After"]) == (503, "1")
    assert counted() == {"http traces pushed_back": 1}


def test_chunk_extensions_and_trailers_are_consumed(http_address, journaled):
    request = CHUNKED_HEAD + b"%x;note=1\r\n%s\r\n0\r\nChecksum: none\r\n\r\n" % (len(TRACES), TRACES)
    with socket.create_connection(http_address, timeout=60) as client:
        for _ in range(2):
            client.sendall(request)
            assert read_status(client) == 200
    assert len(journaled()) == 2


@pytest.mark.parametrize(
    "request_bytes",
    [
        pytest.param(HEAD + b"Content-Length: 999\r\n\r\n" + TRACES, id="short body"),
        pytest.param(HEAD + b"Content-Length: -1\r\n\r\n" + TRACES, id="negative length"),
        pytest.param(CHUNKED_HEAD + b"zz\r\n", id="bad chunk size"),
        pytest.param(CHUNKED_HEAD + b"ffffffffffff\r\n" + TRACES, id="huge chunk cut short"),
        pytest.param(CHUNKED_HEAD + b"%x\r\n%s\r\n" % (len(TRACES), TRACES), id="no last chunk"),
    ],
)
def test_a_badly_framed_body_is_refused(http_address, journaled, request_bytes):
    with socket.create_connection(http_address, timeout=60) as client:
        client.sendall(request_bytes)
        client.shutdown(socket.SHUT_WR)
        assert read_status(client) == 400
    assert journaled() == []
