"""What a sender can make the receivers hold or wait for."""

import gzip
import json
import re
import select
import socket
import threading
import zlib
from collections import Counter
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import cramjam
import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from loopwatch_processor.common import limits
from loopwatch_processor.otlp.batch import Batch, BatchKind
from loopwatch_processor.otlp.wire_format import delimited
from loopwatch_processor.transport.listen import ListenAddress, http_server, request_reader
from loopwatch_processor.transport.receive import GrpcReceiver, grpc_reader, size_limits
from loopwatch_processor.transport.receive.encodings import inflate
from loopwatch_processor.transport.receive.refusals import PushedBack, TooLarge
from tests.processor.limits.extremes import JSON, MIB, attribute, bomb, export, json_request, post, request_of
from tests.processor.receive.payloads import NOT_PROTOBUF, TRACES, span
from tests.support.serving import EXPORT, eventually

SPAN = span().SerializeToString()
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: test\r\nContent-Type: application/x-protobuf\r\n"


@pytest.fixture
def hits():
    before = limits.hits()
    return lambda: limits.hits() - before


@pytest.fixture
def connect(http_address):
    with ExitStack() as clients:
        yield lambda: clients.enter_context(socket.create_connection(http_address, timeout=60))


@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_grpc_takes_every_compression(grpc_address, journaled, compression):
    payload = request_of(*[SPAN] * 100)
    assert export(grpc_address, payload, compression) == "OK"
    assert journaled() == [Batch(BatchKind.TRACES, payload)]


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("zlib", zlib.compress),
        ("zstd", cramjam.zstd.compress),
        ("snappy", cramjam.snappy.compress_raw),
        ("snappy", cramjam.snappy.compress),
        ("x-snappy-framed", cramjam.snappy.compress),
        ("lz4", cramjam.lz4.compress),
    ],
)
def test_http_takes_the_collectors_other_compressions_up_to_the_limit(http_address, journaled, encoding, compress):
    large, small = request_of(SPAN, beside=delimited(15, bytes(2 * MIB))), bytes(compress(TRACES))
    assert post(http_address, bytes(compress(large)), encoding=encoding).status == 200
    assert journaled() == [Batch(BatchKind.TRACES, large)]
    assert inflate(small, encoding, lambda _: None) == TRACES
    assert post(http_address, small[:-9], encoding=encoding).status == 400
    with pytest.raises(TooLarge, match="over 2 MiB"):
        inflate(bytes(compress(large)), encoding, lambda _: None, 2 * MIB)


def test_the_other_services_on_the_port_take_compression_too(intake):
    name, servicer = "n" * 1000, health.HealthServicer()
    servicer.set(name, health_pb2.HealthCheckResponse.SERVING)
    services = [lambda server: health_pb2_grpc.add_HealthServicer_to_server(servicer, server)]
    receiver = GrpcReceiver(ListenAddress("127.0.0.1", 0), intake, services=services)
    receiver.start()
    try:
        with grpc.insecure_channel(str(receiver.address), compression=grpc.Compression.Gzip) as channel:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name), timeout=60)
    finally:
        receiver.stop(0)
    assert reply.status == reply.SERVING


def test_a_bomb_is_refused_and_counted_on_each_transport(grpc_address, http_address, counted):
    assert export(grpc_address, bomb()) == "RESOURCE_EXHAUSTED"
    assert post(http_address, bomb(), JSON, "gzip").status == 413
    assert counted() == {"grpc traces too_large": 1, "http traces too_large": 1}


@pytest.mark.parametrize(
    "payload",
    [
        b"\x0a\x00" * 101,
        request_of(SPAN, beside=b"\x12\x00" * 100),
        request_of(*[b""] * 100),
        request_of(*[b"\xff"] * 100),
    ],
    ids=["resources", "scopes", "records", "damaged records"],
)
@pytest.mark.parametrize("kind", [BatchKind.TRACES, BatchKind.LOGS])
def test_too_many_records_are_refused_before_they_reach_the_journal(intake, journaled, monkeypatch, payload, kind):
    monkeypatch.setattr(size_limits, "MAX_RECORDS", 100)
    with pytest.raises(TooLarge, match="over 100 spans, log records, scopes and resources"):
        intake.accept(Batch(kind, payload))
    assert not journaled()


@pytest.mark.parametrize(
    "part",
    [
        lambda count: request_of(SPAN + b"\x4a\x00" * count),
        lambda count: request_of(SPAN + attribute(b"key", b"\x10\x01") * count),
        lambda count: request_of(SPAN + delimited(9, b"\x0a\x00" * count)),
        lambda count: request_of(SPAN + delimited(11, b"\x1a\x00" * count)),
        lambda count: request_of(SPAN, resource=b"\x0a\x00" * count),
        lambda count: request_of(NOT_PROTOBUF, SPAN + b"\x4a\x00" * count),
    ],
    ids=["empty attributes", "attributes", "keys", "an event's", "a resource's", "after a damaged span"],
)
def test_fields_are_counted_wherever_they_are(intake, monkeypatch, part):
    monkeypatch.setattr(size_limits, "MAX_FIELDS", 1000)
    intake.accept(Batch(BatchKind.TRACES, part(980)))
    with pytest.raises(TooLarge, match="over 1,000 fields"):
        intake.accept(Batch(BatchKind.TRACES, part(1001)))


def test_json_values_are_counted_but_not_those_inside_strings(intake, monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_JSON_VALUES", 1000)
    monkeypatch.setattr(size_limits, "_PIECE_BYTES", 7)
    content = json.dumps([{"path": "C:\\"}] * 1000) + "\\"
    good = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": content}
    assert not intake.accept_json(BatchKind.TRACES, json_request(good)).rejected
    with pytest.raises(TooLarge, match="over 1,000 JSON values"):
        intake.accept_json(BatchKind.TRACES, json_request(good, *[{}] * 400))


@pytest.mark.parametrize("kind", [BatchKind.TRACES, BatchKind.LOGS])
def test_a_damaged_record_costs_only_itself(intake, journaled, kind):
    good = SPAN if kind is BatchKind.TRACES else delimited(12, b"event")
    assert intake.accept(Batch(kind, request_of(good, NOT_PROTOBUF, good))).rejected == 1
    assert journaled() == [Batch(kind, request_of(good, good))]


def test_large_requests_share_memory_while_one_can_always_finish_and_small_ones_never_wait(monkeypatch, hits):
    monkeypatch.setattr(size_limits, "_WAIT_SECONDS", 0)
    shared = size_limits.RequestMemory()
    within, beyond, late, small, again = (size_limits.MemoryReservation(shared) for _ in range(5))
    within.grow(size_limits.SHARED_BYTES)
    beyond.grow(2 * MIB)
    beyond.grow(size_limits.SHARED_BYTES)
    small.grow(size_limits.SMALL_REQUEST)
    with pytest.raises(PushedBack):
        late.grow(2 * MIB)
    beyond.release()
    again.grow(2 * size_limits.SHARED_BYTES)
    assert hits() == {"request_memory": 1}


def test_a_request_without_room_is_told_to_retry_and_frees_its_room(intake, http_address, grpc_address, monkeypatch):
    monkeypatch.setattr(size_limits, "_WAIT_SECONDS", 0)
    monkeypatch.setattr(size_limits, "SHARED_BYTES", 0)
    large = gzip.compress(delimited(15, bytes(2 * MIB)))
    with intake.counting("http", BatchKind.TRACES) as claim:
        claim.grow(2 * MIB)
        refused = post(http_address, large, encoding="gzip")
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert (export(grpc_address, large), export(grpc_address, TRACES)) == ("UNAVAILABLE", "OK")
    assert (post(http_address, large, encoding="gzip").status, export(grpc_address, large)) == (200, "OK")


def test_unfinished_headers_hold_no_worker(connect, http_address):
    slow = connect()
    slow.sendall(HEAD)
    assert post(http_address, TRACES).status == 200
    slow.sendall(b"Content-Length: 0\r\n\r\n")
    assert slow.recv(100).startswith(b"HTTP/1.1 200")


def test_headers_that_trickle_for_too_long_are_cut_off(connect, monkeypatch, hits):
    monkeypatch.setattr(request_reader, "PATIENCE", 0.1)
    slow = connect()
    slow.sendall(HEAD)
    with pytest.raises(ConnectionError):
        eventually(lambda: slow.sendall(b"x"))
    assert hits() == {"request_time": 1}


def test_a_body_that_trickles_is_cut_off_and_frees_its_worker(connect, http_address, monkeypatch, hits, counted):
    monkeypatch.setattr(request_reader, "PATIENCE", 0.2)
    slow = connect()
    slow.sendall(HEAD + b"Content-Length: 1000000\r\n\r\n")
    eventually(lambda: slow.sendall(b"x") or hits())
    assert slow.recv(100).startswith(b"HTTP/1.1 503")
    monkeypatch.undo()
    assert post(http_address, TRACES).status == 200
    assert (hits(), counted()) == ({"request_time": 1}, {"http traces abandoned": 1, "http traces accepted": 1})


def test_slow_uploads_leave_a_worker_for_others_and_past_their_limit_are_told_to_retry(
    connect, http_address, monkeypatch, hits
):
    monkeypatch.setattr(request_reader, "PATIENCE", 600)
    monkeypatch.setattr(http_server, "MAX_SLOW_UPLOADS", 3)
    uploads = [connect() for _ in range(4)]  # the server has one worker
    for each in uploads:
        each.sendall(HEAD + b"Content-Length: %d\r\n\r\n" % len(TRACES) + TRACES[:5])
    eventually(hits)
    (refused,) = eventually(lambda: select.select(uploads, [], [], 0)[0])
    assert re.match(rb"HTTP/1.1 503.*Retry-After: 1", refused.recv(1000), re.DOTALL)
    assert post(http_address, TRACES).status == 200
    for each in set(uploads) - {refused}:
        each.sendall(TRACES[5:])
        assert each.recv(100).startswith(b"HTTP/1.1 200")
    assert hits() == {"request_time": 1}


@pytest.fixture
def stall(grpc_address):
    """Begins that many exports on a new connection, whose messages come only once `stall.over` is set."""

    def late():
        begin.over.wait()
        yield TRACES

    def begin(count, first=lambda channel: None):
        options = [("grpc.use_local_subchannel_pool", 1)]
        first(channel := stack.enter_context(grpc.insecure_channel(str(grpc_address), options)))
        return [channel.stream_unary(EXPORT).future(late(), timeout=120) for _ in range(count)]

    begin.over = threading.Event()
    with ExitStack() as stack:
        yield begin
        begin.over.set()


def test_a_new_grpc_sender_does_not_wait_for_slow_ones_and_they_finish_too(grpc_address, stall, monkeypatch, hits):
    monkeypatch.setattr(request_reader, "PATIENCE", 600)
    monkeypatch.setattr(grpc_reader, "CUT_OFF_AFTER", 600)
    stalled = stall(grpc_reader.PLACES["slow"])
    assert [export(grpc_address, TRACES) for _ in range(3)] == ["OK"] * 3
    stall.over.set()
    assert ({each.code().name for each in stalled}, hits()) == ({"OK"}, {})


def test_with_no_place_left_for_the_slow_they_are_cut_off(grpc_address, stall, monkeypatch, hits, counted):
    monkeypatch.setattr(request_reader, "PATIENCE", 600)
    monkeypatch.setitem(grpc_reader.PLACES, "slow", 1)
    stalled = stall(4)
    assert eventually(lambda: [each.code().name for each in stalled if each.done()]) == ["CANCELLED"]
    assert export(grpc_address, TRACES) == "OK"
    eventually(lambda: counted().get("grpc traces abandoned") == hits()["request_time"] > 0)


def test_senders_that_are_known_to_be_slow_cannot_take_every_worker(grpc_address, stall, monkeypatch):
    monkeypatch.setattr(request_reader, "PATIENCE", 600)
    monkeypatch.setattr(grpc_reader, "SLOW_SECONDS", -1)
    stalled = stall(80, first=lambda channel: channel.unary_unary(EXPORT)(TRACES, timeout=60))
    kept = grpc_reader.PLACES["slow"] + grpc_reader.MOST_WAITING
    eventually(lambda: sum(each.done() for each in stalled) == 80 - kept)
    assert export(grpc_address, TRACES) == "OK"
    stall.over.set()
    assert Counter(each.code().name for each in stalled) == {"OK": kept, "UNAVAILABLE": 80 - kept}


def test_connections_have_a_limit_and_those_within_it_are_served(http_address, connect, monkeypatch, hits):
    monkeypatch.setattr(http_server, "MAX_CONNECTIONS", 1)
    with closing(HTTPConnection(*http_address, timeout=60)) as first:
        first.connect()
        assert connect().recv(1) == b""
        first.request("POST", "/v1/traces", TRACES, {"Content-Type": "application/x-protobuf"})
        assert first.getresponse().status == 200
    assert hits() == {"connections": 1}
