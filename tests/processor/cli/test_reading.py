"""The commands that read the store."""

import json
import re

import pytest

from loopwatch_core.config import Settings
from loopwatch_processor.cli import main
from loopwatch_processor.store.database import Database
from tests.support.spans import ABSENT, ERROR, GOOD, LONG_ERROR, Trace, batch, json_line, judge, run
from tests.support.stores import store_of

SURPRISES = Settings(review_surprises=True).rules
STRIPPED = {"result": LONG_ERROR, "shown": LONG_ERROR[:100]}
BLOCKED = {"loopwatch.outcome": "blocked", "loopwatch.reason": "guardrail", "loopwatch.guardrail.rule": "no_cards"}


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOOPWATCH_DATABASE_URL", raising=False)

    def command(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        command.out, command.err = capsys.readouterr()
        return json.loads(command.out) if "json" in arguments else command.out

    return command


def fill(*runs, data="loopwatch-data", rules=None, **resource):
    with store_of([batch(spans, **resource) for spans in runs], Database.open(Settings(data=data)), rules):
        return [spans[0].trace_id.hex() for spans in runs]


def test_a_stored_finding_has_every_field_of_an_analysed_one(cli):
    spans = run(STRIPPED)
    fill(spans, data="elsewhere")
    stored = {found["code"]: found for found in cli("findings", "--data", "elsewhere", "--format", "json")}
    analysed = judge(spans).findings
    assert len(stored) == len(analysed) == 3
    assert all(found.items() <= stored[found["code"]].items() for found in analysed)


def test_findings_are_filtered_and_paged(cli):
    fill(*(run(STRIPPED) for _ in range(3)), run({"result": ERROR, "name": "refund"}), **{"service.version": "7"})

    def count(*flags):
        return len(cli("findings", "--format", "json", *flags))

    assert count("--code", "fdb-008") == count("--code", "8,10") == 3
    assert count("--code", "8", "--code", "1", "--agent", "support", "--service", "shop", "--version", "7") == 7
    assert count("--tool", "refund", "--code", "1") == 1
    assert count("--since", "2023-11-14", "--until", "2023-11-17") == count() > 0
    assert count("--since", "1h") == count("--conversation", "none") == 0
    pages = cli("findings", "--format", "json", "--limit", 5)
    while cli.err:
        pages += cli("findings", "--format", "json", "--limit", 5, "--after", cli.err.split()[-1])
    assert pages == cli("findings", "--format", "json")


def test_an_empty_list_says_why(cli):
    cli("findings", status=2)
    assert "There is no store" in cli.err
    fill()
    assert "no run yet" in cli("findings")
    fill(run(GOOD))
    assert "No findings in the store. It has runs from 2023" in cli("findings")
    assert "no tool 'find_parcle'. It has find_parcel" in cli("findings", "--tool", "find_parcle")


def test_a_chain_nests_agents_and_marks_the_break(cli):
    trace = Trace()
    boss = trace.agent("boss")
    trace.agent("helper", boss.root).call(**STRIPPED).say("Done.").end()
    (trace_id,) = fill(boss.say("Done.").end())
    tree = cli("chain", trace_id)
    assert re.search(r"^agent boss.*\n├─ agent helper.*\n.*\n│  ├─ tool find_parcel: failed", tree, re.MULTILINE)
    assert "BREAK -> signal for helper: stripped" in tree
    assert "should have got the signal of find_parcel" in tree
    assert [each["delivery"] for each in cli("chain", trace_id, "--format", "json")["signals"]] == ["stripped"]


def test_an_uneventful_run_has_no_chain(cli):
    cli("chain", *fill(run(GOOD)), status=2)
    assert "uneventful" in cli.err


def test_text_from_traces_stays_text(cli):
    name = "x\x1b[2J\ny"
    (trace_id,) = fill(
        run({"result": ERROR + name, "name": name.replace("\n", "")}, name=name), service=name, rules=SURPRISES
    )
    (item,) = cli("quarantine", "--format", "json")
    for command in (["findings"], ["chain", trace_id], ["quarantine"], ["quarantine", "show", item["id"]]):
        assert r"x\x1b[2J\ny" in cli(*command)
        assert "\x1b" not in cli.out


def test_a_reviewer_decides_several_items_and_the_rule_shows_its_false_blocks(cli, monkeypatch):
    monkeypatch.setenv("LOGNAME", "reviewer")
    fill(*(run({"result": GOOD, "shown": ABSENT, "fields": BLOCKED}) for _ in range(4)), data="d")
    listed = cli("quarantine", "--data", "d", "--format", "json", "--kind", "blocked", "list")
    assert listed == cli("quarantine", "list", "--data", "d", "--format", "json", "--kind", "blocked")
    monkeypatch.setenv("LOOPWATCH_DATA", "d")
    first, second, third, fourth = (item["id"] for item in listed)
    cli("quarantine", "release", "--reason", "harmless", first, second[:10], third)
    assert cli.out.count("released by reviewer") == 3
    cli("quarantine", "confirm", fourth, first, status=2)
    assert "already released by reviewer" in cli.err
    cli("quarantine", "release", fourth, "0000", status=2)
    assert cli("quarantine", "confirm", fourth, "--by", "audit", "--format", "json")[0]["who"] == "audit"
    assert re.search(r"why +harmless", cli("quarantine", "show", first))
    assert re.search(r"No pending items.*75\.0%", cli("quarantine"), re.DOTALL)
    assert [rule["false_share"] for rule in cli("quarantine", "rules", "--format", "json")] == [0.75]


def test_diff_compares_trace_files(cli, tmp_path):
    for name, results in {"a": [GOOD] * 20, "b": [GOOD] * 20, "bad": [GOOD, ERROR] * 20}.items():
        (tmp_path / name).write_text("".join(json_line(run(result)) for result in results))
    assert "No significant change" in cli("diff", "a", "b", "--fail-on-worse")
    assert "1. support / find_parcel: failed, 0% -> 50.0% of calls" in cli("diff", "a", "bad")
    found = cli("diff", "--baseline", "a", "b", "--candidate", "bad", "--fail-on-worse", "--format", "json", status=1)
    (change,) = found["changes"]
    assert (found["baseline"]["runs"], change["candidate"]) == (
        40,
        {"count": 20, "total": 40, "rate": 0.5, "runs_hit": 20, "runs": 40},
    )
    assert (change["began"], change["first_trace_id"] in (tmp_path / "bad").read_text()) == (None, True)
    assert "Better" in cli("diff", "bad", "a", "--fail-on-worse")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("findings --code stuck", "not a finding's code"),
        ("findings --since soon", "--since: 'soon' is not a time"),
        ("findings --after 5", "earlier page"),
        ("chain xyz", "not a trace id"),
        ("quarantine show abcd", "no item abcd"),
        ("diff", "too little to compare"),
        ("diff a.jsonl b.jsonl", "no such file"),
        ("diff loopwatch-data 1h", "files for both"),
        ("diff 2h 1h", "overlap"),
        ("diff 2h..1h 1h..now", "has no runs. There are runs from 2023"),
        ("diff --candidate-version 2", "version of both"),
        ("diff --service shp", "No run has the service 'shp'; there is shop"),
    ],
)
def test_bad_input_gets_one_clear_error(cli, command, cause):
    fill(run(GOOD))
    assert cli(*command.split(), status=2) == ""
    assert cause in cli.err
