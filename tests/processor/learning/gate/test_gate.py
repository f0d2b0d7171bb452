"""The command, on two files."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.spans import json_line, run

BEFORE = [1] * 20 + [0] * 20
AFTER = [1] * 32 + [0] * 8


def first(at):
    return at == 0


def test_a_gain_is_accepted_and_nothing_is_left_behind(shell):
    assert shell.gate(BEFORE, AFTER) == 0
    assert shell.report["change"] == pytest.approx(0.3)
    assert sorted(path.name for path in Path().iterdir()) == ["1.txt", "2.txt"]
    assert (shell.gate(AFTER, BEFORE), shell.gate(BEFORE, BEFORE), shell.gate("absent.csv", AFTER)) == (1, 1, 2)


def test_two_files_need_neither_scipy_nor_the_store(shell):
    script = (
        "import sys; sys.modules.update(scipy=None, numpy=None, sqlalchemy=None)\n"
        "from loopwatch_processor.cli import main; sys.exit(main())"
    )
    words = ["gate", "--baseline", shell.file(BEFORE), "--candidate", shell.file(AFTER)]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout[:8]) == (0, "", "Accepted")


def test_more_runs_of_the_same_cases_are_not_more_evidence(shell):
    def repeated(score):
        return [{"case": f"c{case}", "run": run, "score": score} for case in range(3) for run in range(20)]

    assert shell.gate(repeated(0), repeated(1)) == 1
    assert "at least 5 cases" in shell.failed["gain"]


def test_no_worse_passes_a_mean_that_did_not_fall_however_small_the_set(shell):
    assert shell.gate([1] * 3, [1] * 3, "--no-worse") == 0
    assert "cannot rule out" in shell.report["checks"][0]["message"]
    assert shell.gate([1] * 14 + [0] * 6, [0] + [1] * 16 + [0] * 3, "--no-worse") == 0
    assert shell.gate([1] * 5, [0] * 4 + [1], "--no-worse") == 1


@pytest.mark.parametrize("saved", [0.67, 0.666667, "66.7%", 0.666666667])
def test_what_a_spreadsheet_rounded_is_neither_gain_nor_loss(shell, saved):
    exact, rounded = [2 / 3] * 200, [saved] * 200
    assert (shell.gate(exact, rounded), shell.gate(rounded, exact, "--no-worse")) == (1, 0)
    assert shell.report["worse"] == []
    assert shell.gate(exact, [0.68] * 200) == 0


def test_a_policys_verdict_that_no_store_keeps_is_warned_of(shell):
    assert shell.gate(BEFORE, AFTER, "--candidate-name", "prompt@2") == 0
    assert "--data" in shell.warnings["unrecorded"]


def test_a_margin_needs_enough_cases_to_see_a_loss(shell):
    assert shell.gate(BEFORE, BEFORE, "--no-worse", "--margin", "10") == 0
    assert not shell.report["gain_shown"]
    assert shell.gate([1] * 10, [1] * 10, "--no-worse", "--margin", "10") == 1
    assert "at least 29 cases" in shell.failed["no worse"]
    assert shell.gate([1] * 10, [1] * 10, "--no-worse", "--margin", "30") == 0
    assert shell.gate([1] * 300, [1] * 294 + [0] * 6, "--no-worse") == 1
    assert "significant loss" in shell.failed["no worse"]


def test_scales(shell):
    assert shell.gate([f"{100 * score}%" for score in BEFORE], [100 * score for score in AFTER]) == 0
    assert shell.report["change"] == pytest.approx(0.3)
    assert shell.gate(BEFORE, [100 * score for score in BEFORE]) == 2
    assert "two scales" in shell.err
    assert shell.gate(BEFORE, [85, *AFTER[1:]]) == 2
    assert shell.gate([1] * 10, [4] * 10, "--scale", "5") == 0


@pytest.mark.parametrize(("score", "status"), [(0.95, 0), (0.94, 1)])
def test_a_golden_case_keeps_95_percent(shell, score, status):
    assert shell.gate(shell.file(BEFORE, golden=first), [score, *AFTER[1:]]) == status
    assert ("One run is too few" in shell.out) == bool(status)


def test_a_golden_case_is_judged_by_its_mean_and_must_be_run(shell):
    baseline, again = shell.file(BEFORE, golden=first), {"case": "c0", "score": 1}
    assert shell.gate(baseline, [0, *AFTER[1:], *[again] * 19]) == 0
    assert shell.gate(baseline, [0, *AFTER[1:], again, again]) == 1
    assert "c0 (100.0 to 66.7)" in shell.failed["golden cases"]
    assert "One run" not in shell.out
    assert shell.gate(baseline, [{"case": "other", "score": 1}, *AFTER[1:]]) == 1
    assert "c0 (not run)" in shell.failed["golden cases"]


def test_unmatched_cases_are_named_and_cannot_make_a_gain(shell):
    assert shell.gate([*BEFORE, 1], [*AFTER, {"case": "new", "score": 1}]) == 0
    assert "c40" in shell.out
    assert "new" in shell.warnings["unmatched"]
    assert "hash changed" in shell.warnings["set_changed"]
    assert shell.gate(BEFORE + [1] * 12, AFTER) == 1
    assert list(shell.failed) == ["missing cases"]
    assert not shell.report["gain_shown"]
    assert shell.gate(BEFORE, shell.file(AFTER, case=str)) == 2


def test_ids_that_a_spreadsheet_rewrote_match_where_only_one_fits(shell):
    sides = shell.file(BEFORE, case="{:03}".format), shell.file(AFTER, case="{}.0".format)
    assert (shell.gate(*sides), shell.report["cases"]) == (0, 40)
    assert "001 and 1.0" in shell.warnings["numeric_ids"]
    shell.gate(shell.file("case,score\n1.1,1\n1.10,0\n2,1\n"), shell.file("case,score\n1.100,1\n2,1\n"))
    assert (shell.report["baseline"]["unmatched"], shell.report["cases"]) == (["1.1", "1.10"], 1)


@pytest.mark.parametrize("column", ["tokens", "turns"])
def test_cost(shell, column):
    baseline, dear = shell.file(BEFORE, **{column: 100}), shell.file(AFTER, **{column: 121})
    assert shell.gate(baseline, shell.file(AFTER, **{column: 120})) == 0
    assert shell.gate(baseline, dear) == 1
    assert shell.gate(baseline, dear, "--max-cost-rise", "50%") == 0


@pytest.mark.parametrize(("runs", "status"), [(4, 0), (5, 1)])
def test_ignored_failures_from_a_column(shell, runs, status):
    assert (
        shell.gate(shell.file(BEFORE, ignored=first), shell.file(AFTER, ignored=lambda at: 3 * (at < runs))) == status
    )


def test_ignored_failures_from_traces(shell):
    fine, ignoring = run("Parcel A17 is in Leeds."), run('{"error": "timeout"}')
    traces = shell.file(json_line(fine) + json_line(ignoring))
    baseline = shell.file(BEFORE, trace_id=fine[0].trace_id.hex())
    assert shell.gate(baseline, shell.file(AFTER, trace_id=ignoring[0].trace_id.hex()), "--traces", traces) == 1
    assert "0.0% to 100.0%" in shell.failed["ignored failures"]
    assert shell.gate(baseline, shell.file(AFTER, trace_id="ab" * 16), "--traces", traces) == 2


def test_the_report_by_difficulty_blind_subset_and_run(shell):
    baseline = shell.file(BEFORE, difficulty=lambda at: "Hard" if at >= 20 else "easy", blind=lambda at: at >= 36)
    runs = shell.file(AFTER), shell.file([1] * 36 + [0] * 4)
    assert shell.gate(baseline, runs[0], "--candidate", runs[1]) == 0
    assert [(level["name"], level["candidate"]) for level in shell.report["difficulties"]] == [
        ("easy", 1),
        ("hard", 0.7),
    ]
    assert (shell.report["blind"]["cases"], shell.report["blind"]["candidate"]) == (4, 0)
    assert shell.report["candidate"]["spread"] == pytest.approx(0.0707, abs=1e-4)
    assert set(shell.warnings) == {"blind", "spread"}


def test_the_blind_subset_and_the_hash_do_not_depend_on_order(shell):
    rows = [{"case": f"c{at}", "score": at / 200} for at in range(200)]
    shell.gate(rows, rows)
    report = shell.report
    shell.gate(rows[::-1], rows[::-1])
    assert 25 < report["blind"]["cases"] < 55
    assert (report["blind"], report["candidate"]["set_hash"]) == (
        shell.report["blind"],
        shell.report["candidate"]["set_hash"],
    )


def test_warnings_reject_nothing(shell):
    baseline = shell.file(BEFORE, model="small", policy="prompt@1", expected="yes")
    assert shell.gate(baseline, shell.file(AFTER, model="small", policy="prompt@2")) == 0
    assert not set(shell.warnings) - {"blind"}
    columns = {"expected": lambda at: "no" if at == 3 else "yes", "source": lambda at: "production" if at == 7 else ""}
    assert shell.gate(baseline, shell.file(AFTER, model="large", policy="prompt@2", **columns)) == 0
    assert shell.warnings["several_changes"].endswith("model, policy prompt.")
    assert shell.warnings["set_changed"].endswith("Edited: c3.")
    assert shell.warnings["leaked"].endswith(": c7.")


def test_several_evaluations_are_not_averaged(shell):
    def both(scores):
        return [
            {"case": f"c{at}", "name": name, "score": one}
            for at, score in enumerate(scores)
            for name, one in (("right", score), ("polite", 1))
        ]

    assert shell.gate(both(BEFORE), both(AFTER)) == 2
    assert [shell.gate(both(BEFORE), both(AFTER), "--evaluation", name) for name in ("right", "polite", "other")] == [
        0,
        1,
        2,
    ]
    assert shell.gate(shell.file(BEFORE, name="title {}".format), shell.file(AFTER, name="title {}".format)) == 0
    assert shell.gate(shell.file(BEFORE, name="monday"), shell.file(AFTER, name="tuesday")) == 0


def test_text_from_cases_stays_text(shell):
    odd = {"case": "<b>|[a](b)\x1b[2J\n\ud800]]>", "golden": True, "difficulty": "<i>|"}
    sides = shell.file([odd | {"score": 1}, *BEFORE]), shell.file([odd | {"score": 0}, *AFTER])
    words = "--baseline", sides[0], "--candidate", sides[1], "--junit", "out/gate.xml", "--markdown", "gate.md"
    assert shell.run("gate", *words) == 1
    assert "\x1b" not in shell.out
    suite = ElementTree.parse("out/gate.xml").find("testsuite")
    (failure,) = suite.iter("failure")
    assert (suite.get("failures"), "<b>|[a](b)\\x1b" in failure.get("message")) == ("1", True)
    markdown = Path("gate.md").read_text(encoding="utf-8")
    assert "<" not in markdown
    assert r"&lt;b&gt;\|\[a\](b)" in markdown


def test_a_report_never_overwrites_results(shell):
    baseline = shell.file(BEFORE)
    assert shell.gate(baseline, AFTER, "--markdown", baseline) == 2
