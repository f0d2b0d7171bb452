"""What all commands have in common."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import pytest

from loopwatch_processor.cli import build_parser, main
from tests.support.spans import ERROR, json_line, run


@pytest.fixture
def traces(tmp_path):
    (path := tmp_path / "traces.jsonl").write_text(json_line(run(ERROR)))
    return str(path)


def parsers(parser):
    yield parser
    for action in parser._actions:
        for below in action.choices.values() if isinstance(action, argparse._SubParsersAction) else ():
            yield from parsers(below)


def test_every_command_and_flag_has_help():
    for parser in parsers(build_parser()):
        assert parser.prog in parser.format_help()
        flags = [action for action in parser._actions if not isinstance(action, argparse._SubParsersAction)]
        assert [flag.dest for flag in flags if not flag.help] == [], parser.prog


def test_the_help_leads_with_the_first_commands_and_lists_each_once(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    parser = build_parser()
    text = parser.format_help()
    listed = re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)
    assert listed[:3] == ["demo", "run", "serve"]
    assert sorted(listed) == sorted(each.prog.split()[1] for each in parsers(parser) if each.prog.count(" ") == 1)
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("words", ["findings --lim 3", "quarantine list --conv c", "--vers"])
def test_no_flag_can_be_abbreviated(words):
    with pytest.raises(SystemExit) as exited:
        main(words.split())
    assert exited.value.code == 2


@pytest.mark.parametrize(("words", "modules"), [("--help", []), ("run -- ./gate gate", ["run"])])
def test_only_the_chosen_command_is_loaded(words, modules):
    script = (
        "import atexit, sys; from loopwatch_processor.cli import main\n"
        "atexit.register(lambda: print(*sys.modules)); main()"
    )
    done = subprocess.run([sys.executable, "-c", script, *words.split()], capture_output=True, text=True)
    loaded = done.stdout.splitlines()[-1].split()
    assert [name.rpartition(".")[2] for name in loaded if name.startswith("loopwatch_processor.cli.")] == modules
    assert not {"grpc", "sqlalchemy", "jinja2"} & set(loaded)


def test_a_bug_does_not_pass_for_a_check_that_failed(traces, monkeypatch, capsys):
    monkeypatch.setattr("loopwatch_processor.cli.analyze.add_up", lambda *_, **__: 1 / 0)
    assert main(["analyze", traces, "--fail-on", "FDB-009"]) == 70
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_code_is_typed_as_for_findings(traces):
    assert [main(["analyze", traces, "--fail-on", code]) for code in ("9", "fdb-8,10", "99")] == [1, 0, 2]


def test_analyze_says_what_met_a_limit(tmp_path, capsys):
    (path := tmp_path / "deep.jsonl").write_text(json_line(run("[" * 5000 + "]" * 5000)))
    assert main(["analyze", str(path)]) == 0
    assert "1 result(s) were nested too deeply" in capsys.readouterr().err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_gets_one_line(traces):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "loopwatch_processor", "analyze", traces]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "loopwatch: Cannot write: No space left on device.\n")
