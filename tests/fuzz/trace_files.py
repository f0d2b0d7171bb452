"""Trace files of every format, as `loopwatch analyze` reads them."""

import gzip
import json

from loopwatch_processor.importers import Problem, read_inputs
from tests.fuzz.emitters import RUNS
from tests.fuzz.otlp import judged, logs_request, spans_of
from tests.fuzz.target import file_with, raw, structured
from tests.support import spans

_FILES = "loopwatch_processor.importers"
_TRACE, _SPAN, _PARENT = "ab" * 16, "cd" * 8, "ef" * 8
_CONTEXT = {"trace_id": "0x" + _TRACE, "span_id": "0x" + _SPAN, "trace_state": "['{key=a, value=b}']"}
_TAGS = [
    {"key": "gen_ai.operation.name", "type": "string", "value": "execute_tool"},
    {"key": "error", "type": "bool", "value": True},
    {"key": "span.kind", "type": "string", "value": "client"},
    {"key": "size", "type": "int64", "value": 3},
]

# Each holds one span.
_DOCUMENTS = (
    json.loads(spans.json_line(spans_of(RUNS[0])[2:3])),
    {"batches": [{"resource": {}, "scopeSpans": [{"spans": [{"traceId": _TRACE, "spanId": _SPAN, "name": "a"}]}]}]},
    {
        "data": [
            {
                "traceID": _TRACE,
                "spans": [
                    {
                        "spanID": _SPAN,
                        "operationName": "find",
                        "references": [{"refType": "CHILD_OF", "traceID": _TRACE, "spanID": _PARENT}],
                        "startTime": 1_700_000_000_000_000,
                        "duration": 5,
                        "tags": _TAGS,
                        "logs": [{"timestamp": 1, "fields": [{"key": "event", "value": "exception"}]}],
                        "processID": "p1",
                    }
                ],
                "processes": {"p1": {"serviceName": "shop", "tags": _TAGS[3:]}},
            }
        ]
    },
    {
        "name": "find",
        "context": _CONTEXT,
        "kind": "SpanKind.INTERNAL",
        "parent_id": "0x" + _PARENT,
        "start_time": "2025-01-01T10:00:00.000001Z",
        "end_time": "2025-01-01T10:00:01+02:00",
        "status": {"status_code": "ERROR", "description": "no"},
        "attributes": {"gen_ai.operation.name": "execute_tool", "sizes": [1, 2.5]},
        "events": [{"name": "exception", "timestamp": "2025-01-01T10:00:00Z", "attributes": {}}],
        "links": [{"context": _CONTEXT, "attributes": {}}],
        "resource": {"attributes": {"service.name": "shop"}, "schema_url": ""},
    },
    {"node": "search", "status": "failed", "feedback_to": "planner", "ts": 1_700_000_000.5, "duration_ms": 12},
)
_NEIGHBOUR = spans.json_line(spans_of([{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "neighbour"}]))


def _read(content):
    with file_with(content) as path:
        found = list(read_inputs([path]))
    problems = [item for item in found if isinstance(item, Problem)]
    assert found, "a file gives spans, or a reason why not"
    for problem in problems:
        assert 0 < len(problem.message.encode()) < 2000
        assert problem.line is None or 1 <= problem.line <= 1 + content.count(b"\n") or content.startswith(b"\x1f\x8b")
    return judged(item for item in found if not isinstance(item, Problem)), problems


def _seeds():
    texts = [json.dumps(document, indent=indent) + "\n" for document in _DOCUMENTS for indent in (None, 4)]
    requests = spans.batch(spans_of(RUNS[0])).payload, logs_request().SerializeToString()
    framed = b"".join(len(request).to_bytes(4, "big") + request for request in requests)
    others = json.dumps(_DOCUMENTS[-1:] * 2).encode("utf-16"), gzip.compress(texts[0].encode(), mtime=0)
    return [*map(str.encode, texts), "a print\n".join(texts[6:8]).encode(), *requests, framed, *others]


@raw(_FILES, seeds=_seeds)
def trace_file(data):
    report, problems = _read(data)
    if not data.startswith(b"\x1f\x8b"):
        report_of_gzip, problems_of_gzip = _read(gzip.compress(data))
        assert [each.line for each in problems_of_gzip] == [each.line for each in problems]
        assert len(report_of_gzip["steps"]) == len(report["steps"])


@structured(_FILES, "loopwatch_processor.otlp.json")
def trace_document(choices):
    document = choices.pick(_DOCUMENTS)
    for _ in range(1 + choices.below(3)):
        document = choices.mutated(document)
    text = json.dumps(document, indent=choices.pick((None, None, 4)))
    is_cut = choices.below(8) == 1 and text.startswith('{"')
    report, problems = _read(f"{text[: 2 + choices.below(len(text) - 2)] if is_cut else text}\n{_NEIGHBOUR}".encode())
    assert "neighbour" in [step["name"] for step in report["steps"]]
    assert problems or not is_cut
