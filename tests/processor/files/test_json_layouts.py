import base64
import json
import math

import pytest

from loopwatch_processor.otlp.batch import BatchKind
from tests.processor.files.samples import SPAN_ID, TRACE_ID, lines, request

A, B, C = request("a"), request("b"), request("c")


def pretty(document, indent=2):
    return json.dumps(document, indent=indent)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(lines(A, B), id="lines"),
        pytest.param("\n\n" + lines(A, "", "  ", B).replace("\n", "\r\n").rstrip(), id="blank lines and CRLF"),
        pytest.param(json.dumps(A) + json.dumps(B), id="joined"),
        pytest.param(pretty(A) + pretty(B), id="pretty joined"),
        pytest.param(lines(pretty(A, "\t"), pretty(B, 0)), id="other indents"),
        pytest.param("\n" + pretty(request("a", "b"), 0), id="starts like protobuf"),
        pytest.param(json.dumps([A, B]), id="array"),
        pytest.param(pretty([A, B]), id="pretty array"),
        pytest.param(lines(A) + "\ufeff" + lines(B), id="joined files with a BOM"),
        pytest.param("\0" * 100_000 + lines(A, B), id="rotated log"),
        pytest.param("app-1 | " + lines(A) + "[INFO] " + lines(B), id="log prefixes"),
        pytest.param(lines(A, {}, {"resourceMetrics": []}, B), id="empty requests and metrics"),
        pytest.param(lines({"trace": A, "metrics": {}}, {"result": B}), id="wrapped"),
        pytest.param(lines({**A, "x": math.nan}, pretty({**B, "x": "\ud800"})), id="NaN and a lone surrogate"),
    ],
)
def test_layouts(read, text):
    result = read(text)
    assert (result.names, result.problems) == (["a", "b"], [])


def test_documents_larger_than_the_buffer(read):
    names = [f"长{number}" for number in range(8000)]
    result = read(lines(request(*names), pretty(request(*names)), A))
    assert (result.names, result.problems) == ([*names, *names, "a"], [])


def test_traces_and_logs_in_one_file(read):
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"eventName": "scored"}]}]}]}
    kinds = [batch.kind for batch in read(lines(logs, {**A, **logs})).batches]
    assert kinds == [BatchKind.LOGS, BatchKind.TRACES, BatchKind.LOGS]


def test_tempo_download(read):
    span = {
        "traceId": base64.b64encode(bytes.fromhex(TRACE_ID)).decode(),
        "spanId": base64.b64encode(bytes.fromhex(SPAN_ID)).decode(),
        "kind": "SPAN_KIND_CLIENT",
        "status": {"code": "STATUS_CODE_ERROR"},
    }
    (result,) = read(pretty({"batches": [{"instrumentationLibrarySpans": [{"spans": [span]}]}]})).spans
    assert (result.trace_id.hex(), result.span_id.hex(), result.kind, result.status.code) == (TRACE_ID, SPAN_ID, 3, 2)


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_line_cut_anywhere_costs_only_itself(read, position):
    whole = json.dumps(C)
    for cut in range(1, len(whole)):
        documents = [A, B]
        documents.insert(position, whole[:cut])
        result = read(lines(*documents).rstrip("\n"))
        assert (result.names, result.problem_lines) == (["a", "b"], [position + 1]), whole[:cut]


def test_a_first_line_without_its_start_is_one_problem(read):
    whole = json.dumps(request("c", "d"))
    for cut in range(1, len(whole) - 1):
        result = read(lines(whole[cut:], A))
        assert (result.names, result.problem_lines) == (["a"], [1]), whole[cut:]


@pytest.mark.parametrize(
    "broken",
    ["oops", '{"other": 1}', "42", '{"resourceSpans": 1}', '{"a":' * 100_000, '{"a": ' + "1" * 5000 + "}"],
    ids=lambda text: text[:20],
)
def test_broken_lines_are_reported_with_file_and_line(read, tmp_path, broken):
    result = read(lines(broken, A, "", broken, B))
    assert result.names == ["a", "b"]
    path = str(tmp_path / "input")
    assert [(p.path, p.line, p.rejected, p.skipped) for p in result.problems] == [(path, n, 1, False) for n in (1, 4)]


def test_a_line_broken_in_the_middle_is_reported_and_the_next_is_read(read):
    result = read(json.dumps(C)[:70] + lines(A, B))
    assert (result.names, result.problem_lines) == (["b"], [1])


def test_a_broken_item_of_a_pretty_array_is_one_problem_at_its_line(read):
    text = pretty([A, request("c", "d"), B]).replace('"c"', "oops")
    result = read(text)
    assert (result.names, result.problem_lines) == (["a", "b"], [text[: text.index("oops")].count("\n") + 1])


def test_a_cut_pretty_document_is_broken_not_unknown(read):
    (problem,) = read(pretty(A)[:-20]).problems
    assert (problem.line, problem.message, problem.skipped) == (1, "the JSON is cut off", False)


def test_bad_spans_are_counted(read):
    result = read(lines(A, request("b", 1, 2)))
    assert result.names == ["a", "b"]
    assert [(problem.line, problem.rejected) for problem in result.problems] == [(2, 2)]


def test_a_long_broken_start_is_counted_in_full(read):
    result = read("oops\n" * 2500 + lines(A))
    assert (result.names, sum(problem.rejected for problem in result.problems)) == (["a"], 2500)


def test_an_error_on_the_last_line_is_not_taken_for_a_cut(read):
    (problem,) = read(pretty(A).removesuffix("\n}") + ",\n}").problems
    assert problem.message.startswith("not valid JSON")
