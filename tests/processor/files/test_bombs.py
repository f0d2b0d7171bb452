"""Small files that stand for much work."""

import gzip
import json
import random

import pytest

from loopwatch_processor.importers.files import json_documents, streams
from loopwatch_processor.importers.tracers import jaeger
from tests.processor.files.samples import lines, request


def bomb(start, unit):
    """It unpacks to 2 GB."""
    return gzip.compress(start) + gzip.compress(unit * (2**20 // len(unit))) * 2048


@pytest.mark.parametrize(
    ("start", "unit"),
    [(b"", b"\n"), (b'{"resourceSpans": "', b"a"), (b'{"resourceSpans": [', b"{},"), (b"", b'{"a":[\n')],
)
def test_a_bomb_ends_the_file_and_keeps_what_came_before(read, start, unit):
    result = read(bomb(lines(request("before")).encode() + start, unit))
    assert result.names == ["before"]
    assert "decompression bomb" in result.problems[-1].message


def test_a_bomb_of_empty_protobuf_frames(read):
    payload = read(lines(request("before"))).batches[0].payload
    result = read(bomb(len(payload).to_bytes(4, "big") + payload, b"\0"))
    assert result.names == ["before"]
    assert "decompression bomb" in result.problems[-1].message


@pytest.mark.parametrize("limit", ["_LARGEST_UNPACKED", "_MOST_UNPACKED_VALUES"])
def test_only_a_packed_record_has_a_largest_size(read, monkeypatch, limit):
    text = lines(request("before")) + " " * streams.CHUNK_SIZE + "\n" + lines(request(*["large"] * 200))
    monkeypatch.setattr(streams, limit, {"_LARGEST_UNPACKED": streams.CHUNK_SIZE + 1000}.get(limit, 500))
    packed = read(gzip.compress(text.encode()))
    assert packed.names == ["before"]
    assert "unpack it first" in packed.problems[-1].message
    assert len(read(text).names) == 201


def test_repetitive_traces_are_no_bomb(read, monkeypatch):
    monkeypatch.setattr("loopwatch_processor.importers.files.streams._FREE_BYTES", 10_000)
    monkeypatch.setattr("loopwatch_processor.importers.files.streams._FREE_STARTS", 100)
    ids = random.Random(0)
    probes = [{"node": "a", "status": "ok", "span_id": ids.randbytes(8).hex(), "note": "x" * 2000} for _ in range(500)]
    result = read(gzip.compress(lines(*probes).encode()))
    assert (len(result.names), result.problems) == (500, [])


def test_a_value_of_any_depth_costs_only_its_span(read):
    deep = '{"arrayValue":{"values":[' * 100_000 + "]}}" * 100_000
    attribute = f'"name": "deep", "attributes": [{{"key": "k", "value": {deep}}}]'
    result = read(lines(request("before", "deep", "after")).replace('"name": "deep"', attribute))
    assert result.names == ["before", "after"]
    assert [problem.rejected for problem in result.problems] == [1]


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(1) or original(*arguments))
    return calls


def test_lines_that_only_open_objects_are_not_each_parsed_with_the_rest(read, monkeypatch):
    parses = counted(monkeypatch, json_documents, "_parse")
    assert read('{"a":[\n' * 30_000 + "]}\n" + lines(request("after"))).names == ["after"]
    assert len(parses) < 10_000


def test_a_jaeger_process_is_converted_once(read, monkeypatch):
    conversions = counted(monkeypatch, jaeger, "_resource")
    spans = [{"spanID": f"{number:x}", "startTime": 1, "processID": "p"} for number in range(1, 50)]
    assert len(read(json.dumps({"traceID": "a", "spans": spans, "processes": {"p": {}}})).spans) == 49
    assert len(conversions) == 1
