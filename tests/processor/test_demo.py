import re
import subprocess
import sys

import pytest
import urllib3

from loopwatch_processor.serve.child import clean_environment

pytestmark = pytest.mark.slow

WITH_AN_INCIDENT = {"get_order", "track_parcel", "HelpCentre", "Notes.put"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """What it printed, its report, and its page while that was up."""
    folder = tmp_path_factory.mktemp("demo")
    # The user's own settings must not reach the demo's agent or its processor.
    environment = clean_environment() | {"LOOPWATCH_SETTLE": "1h", "OTEL_SDK_DISABLED": "true"}
    command = [sys.executable, "-m", "loopwatch_processor", "demo", "--report", "report.html", "--keep"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as process:
        try:
            out = ""
            while "loopwatch diff" not in out and (line := process.stdout.readline()):
                out += line
            address = re.search(r"The page is at (\S+)", out)
            page = urllib3.request("GET", address[1]).data.decode() if address else ""
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert [path.name for path in folder.iterdir()] == ["report.html"]
    return out, (folder / "report.html").read_text(encoding="utf-8"), page


def figures(out, row):
    cells = re.split(r"\s{2,}", next(line for line in out.splitlines() if re.search(row, line)))
    return [float(re.match(r"[\d.]+", cell)[0]) for cell in cells[-3:]]


def test_the_demo_finds_each_fault_that_span_status_misses(demo):
    out = demo[0]
    assert figures(out, "spans with ERROR")[:2] == [0, 0]
    for rate in ("Right answers", "feedback return rate", "memory write success rate"):
        before, after, _ = figures(out, rate)
        assert before >= 95 > 70 > after
    for fault in ("FDB-003.*get_order", "FDB-008.*track_parcel", "FDB-007.*search_policies", "FDB-005", "FDB-006"):
        before, after, _ = figures(out, fault)
        assert before == 0 < after


def test_enforcing_wins_answers_back(demo):
    _, after, enforced = figures(demo[0], "Right answers")
    assert enforced >= after + 10
    assert f"{enforced - after:+g} right answers" in demo[0]


def test_the_report_and_the_page_show_the_faults(demo):
    assert {"FDB-005", "FDB-006", "FDB-007", "FDB-008"} <= set(re.findall(r"FDB-\d+", demo[1]))
    for html in demo[1:]:
        first_view = html.partition("<main")[2].partition('id="incident-')[0]
        assert set(re.findall(r"data-row><bdi>(.*?)</bdi>", first_view)) >= WITH_AN_INCIDENT
        assert first_view.count("First bad chain") >= len(WITH_AN_INCIDENT)


def test_it_ends_on_its_incidents_and_leaves_no_fault_untold(demo):
    ending = demo[0].partition("the processor opened")[2]
    assert set(re.findall(r"  (\S+): .*, since version faulty", ending)) >= WITH_AN_INCIDENT
    assert "search_policies" in ending
