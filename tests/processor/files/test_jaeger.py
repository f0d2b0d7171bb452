import json

import pytest

from tests.processor.files.samples import attributes

START = 1_790_000_000_123_456


def tag(key, value, kind="string"):
    return {"key": key, "type": kind, "value": value}


def span(**fields):
    base = {"traceID": "abc", "spanID": "1f", "operationName": "search", "startTime": START, "duration": 1500}
    return {**base, "references": [], "tags": [], "logs": None, "processID": "p1", "warnings": None, **fields}


def trace(*spans):
    processes = {"p1": {"serviceName": "shop", "tags": [tag("service.version", "2")]}, "p2": {"serviceName": "db"}}
    return {"traceID": "abc", "spans": spans, "processes": processes}


def download(*spans):
    return json.dumps({"data": [trace(*spans)], "total": 0, "errors": None}, indent=2)


@pytest.mark.parametrize("text", [download(span()), json.dumps(trace(span()))], ids=["download", "bare trace"])
def test_ids_are_padded_and_times_scaled(read, text):
    (result,) = read(text).spans
    assert (result.trace_id.hex(), result.span_id.hex()) == ("abc".zfill(32), "1f".zfill(16))
    assert (result.start_time_unix_nano, result.end_time_unix_nano) == (START * 1000, (START + 1500) * 1000)


def test_processes_become_resources(read):
    result = read(download(span(), span(processID="p2"), span(process={"serviceName": "inline"})))
    assert [attributes(resource.resource) for resource in result.resources] == [
        {"service.name": "shop", "service.version": "2"},
        {"service.name": "db"},
        {"service.name": "inline"},
    ]


def test_tags_keep_their_types(read):
    tags = [tag("s", "1"), tag("i", "9007199254740993", "int64"), tag("f", 1, "float64"), tag("b", False, "bool")]
    (result,) = read(download(span(tags=[*tags, tag("raw", "/wA=", "binary")]))).spans
    assert repr(attributes(result)) == repr({"s": "1", "i": 2**53 + 1, "f": 1.0, "b": False, "raw": b"\xff\x00"})


@pytest.mark.parametrize("prefix", ["otel.scope", "otel.library"])
def test_otel_tags_are_mapped_back(read, prefix):
    tags = [tag("span.kind", "client"), tag(f"{prefix}.name", "lib"), tag(f"{prefix}.version", "3")]
    tags += [tag("error", True, "bool"), tag("otel.status_code", "ERROR"), tag("otel.status_description", "down")]
    (scope,) = read(download(span(tags=tags))).resources[0].scope_spans
    (result,) = scope.spans
    assert (scope.scope.name, scope.scope.version, result.kind) == ("lib", "3", 3)
    assert (result.status.code, result.status.message, attributes(result)) == (2, "down", {})


@pytest.mark.parametrize(
    ("status_tag", "code"),
    [(tag("error", "true"), 2), (tag("error", False, "bool"), 0), (tag("otel.status_code", "OK"), 1)],
)
def test_status(read, status_tag, code):
    assert read(download(span(tags=[status_tag]))).spans[0].status.code == code


def test_references_become_the_parent_and_links(read):
    rows = [("FOLLOWS_FROM", "abc", "1"), ("CHILD_OF", "def", "2"), ("CHILD_OF", "0abc", "3")]
    references = [dict(zip(("refType", "traceID", "spanID"), row, strict=True)) for row in rows]
    (result,) = read(download(span(references=references))).spans
    assert (result.parent_span_id[-1], [link.span_id[-1] for link in result.links]) == (3, [1, 2])


def test_logs_become_events(read):
    log = {"timestamp": START, "fields": [tag("event", "exception"), tag("exception.type", "KeyError")]}
    (event,) = read(download(span(logs=[log]))).spans[0].events
    assert (event.name, event.time_unix_nano) == ("exception", START * 1000)
    assert attributes(event) == {"exception.type": "KeyError"}


def test_bad_spans_cost_only_themselves(read):
    result = read(download(span(spanID="xyz"), span(), None, span(tags=[{"key": []}]), span(startTime="soon")))
    (problem,) = result.problems
    assert (result.names, problem.rejected) == (["search"], 4)
    assert "'xyz'" in problem.message
