"""The real `loopwatch analyze`."""

import gzip
import io
import json

import pytest

from loopwatch_processor.common import terminal
from loopwatch_processor.common.wording import percent
from loopwatch_processor.report.as_text import text_report
from tests.support.serving import loopwatch
from tests.support.spans import ABSENT, ERROR, GOOD, LONG_ERROR, Trace, json_line, judge, run

STRIPPED = {"result": LONG_ERROR, "shown": LONG_ERROR[:50]}


def test_the_text_report_fits_a_screen_and_says_where_and_why():
    stripped = run(STRIPPED)
    others = (
        run(ERROR) + run(GOOD) + run(ERROR, ERROR, ERROR) + run("null") + run({"result": GOOD, "shown": "[removed]"})
    )
    report = text_report(judge(stripped + others).tally)
    lines = [" ".join(line.split()) for line in report.splitlines()]
    assert len(lines) <= 45
    assert max(map(len, report.splitlines())) <= 110
    assert "feedback return rate 57.1% 4 of 7 100% below 60%" in lines
    assert "tool success rate 25.0% 2 of 8 100% below 80%" in lines
    assert "memory write success rate no data" in lines
    assert "support / find_parcel 8 6 6 3 2 timeout" in lines
    at = lines.index("FDB-008 failure stripped: 1, in support / find_parcel")
    assert lines[at + 1] == f"example trace {stripped[1].trace_id.hex()}, span {stripped[1].span_id.hex()}"
    assert [line.split()[0] for line in lines[at + 3 : at + 6]] == ["evidence", "cause", "check"]


def test_results_that_cannot_be_seen_are_no_data_and_never_100_percent():
    report = text_report(judge(run({"result": ABSENT, "shown": ABSENT})).tally)
    assert "tool success rate no data 0%" in " ".join(report.split())
    assert "content capture" in report
    assert [percent(share) for share in (0.99999, 0.00001, 1)] == ["99.9%", "0.1%", "100%"]


def test_text_from_traces_stays_text():
    report = text_report(judge(run({"result": "Error: \x1b[2J\u202e", "name": "get\nNo findings."})).tally)
    assert all(line.isprintable() for line in report.split("\n"))
    assert "\nNo findings." not in report


def test_a_folder_with_a_run_split_across_files_and_a_broken_line(tmp_path):
    spans = run(STRIPPED)
    (tmp_path / "a.jsonl").write_bytes(b"\xef\xbb\xbf\r\n{broken\r\n" + json_line(spans[2:]).encode())
    (tmp_path / "b.gz").write_bytes(gzip.compress(json_line(spans[:3]).encode()))
    status, out, err = loopwatch("analyze", tmp_path, "--format", "json")
    report = json.loads(out)
    assert (status, report["schema"]) == (0, 1)
    assert report["summary"].items() >= {"spans": 4, "traces": 1, "rejected": 1}.items()
    ids = {"trace_id": spans[1].trace_id.hex(), "span_id": spans[1].span_id.hex(), "agent": "support"}
    assert report["signals"][0].items() >= (ids | {"feedback_to": "support", "delivery": "stripped"}).items()
    assert f"{tmp_path / 'a.jsonl'}:2: " in err


@pytest.mark.parametrize(("codes", "expected"), [("FDB-010,fdb-008", 1), ("FDB-010", 0), ("FDB-999", 2)])
def test_fail_on_with_standard_input(codes, expected):
    assert loopwatch("analyze", "-", "--fail-on", codes, input=json_line(run(STRIPPED)).encode())[0] == expected


def test_the_settings_file_applies(tmp_path):
    (tmp_path / "loopwatch.yaml").write_text("tools:\n  find_parcel: {none_is: empty}\n")
    _, out, _ = loopwatch("analyze", "--format", "json", cwd=tmp_path, input=json_line(run("null")).encode())
    assert [finding["code"] for finding in json.loads(out)["findings"]] == ["FDB-002"]


def test_a_file_with_no_agent_spans_says_so(tmp_path):
    trace = Trace()
    trace.span("GET /", {"http.request.method": "GET"})
    (tmp_path / "web.json").write_text(json_line(trace.spans))
    status, _, err = loopwatch("analyze", tmp_path / "web.json")
    assert (status, "nothing to judge" in err, "web.json: 1 span(s), but no agent spans" in err) == (2, True, True)


@pytest.mark.parametrize("content", [None, "name,age\nAda,36\n"])
def test_input_that_cannot_be_read_is_bad_usage(tmp_path, content):
    if content:
        (tmp_path / "given").write_text(content)
    status, out, err = loopwatch("analyze", tmp_path / "given")
    assert (status, out, "given" in err, "Traceback" in err) == (2, "", True, False)


def test_progress_shows_only_on_long_work(monkeypatch):
    now, stream = [0], io.StringIO()
    monkeypatch.setattr(terminal.time, "monotonic", lambda: now[0])
    progress = terminal.Progress(stream)
    for now[0] in (0, 2, 3, 8):
        progress.show(f"at {now[0]}")
    assert stream.getvalue() == "at 2\nat 8\n"
