"""A program that shows loopwatch nothing is told so, once, and its helpers stay quiet."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import loopwatch
from loopwatch_processor.tools.launcher import instrumented_environment

NO_STEP = "loopwatch: no step was seen in this process: "


def lines_of(program, folder, python=sys.executable, name="app.py", **variables):
    """It is started by a launcher that stays, as `uv run` does."""
    (folder / name).write_text(program)
    command = f"{shlex.quote(str(python))} {name}; true"
    environment = instrumented_environment(None) | variables
    done = subprocess.run(["sh", "-c", command], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.stdout == ""
    return [line for line in done.stderr.splitlines() if line.startswith("loopwatch")]


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("", "it imported no supported framework"),
        ("import mistralai", "there is no adapter for mistralai"),
        ("raise KeyError", "it ended with KeyError"),
        ("import os, sys\nif os.fork() == 0: sys.exit()\nos.wait()", "it may have left the work to its workers"),
        ("import subprocess, sys\nsubprocess.run([sys.executable, 'mistralai.py'])", "it imported no supported"),
    ],
)
def test_the_program_alone_says_why(program, cause, tmp_path):
    (tmp_path / "mistralai.py").touch()
    (line,) = lines_of(program, tmp_path)
    assert line.startswith(NO_STEP + cause)


def test_a_program_with_a_step_does_not(tmp_path):
    (line,) = lines_of("import loopwatch\nloopwatch.tool(lambda: 1)()", tmp_path, OTEL_TRACES_EXPORTER="none")
    assert line.startswith("loopwatch: patched")


def test_nor_one_that_has_switched_it_off(tmp_path):
    assert lines_of("", tmp_path, OTEL_SDK_DISABLED="true") == []


def test_a_package_manager_leaves_the_word_to_the_program_that_it_starts(tmp_path):
    (tmp_path / "app.py").write_text("raise KeyError")
    (line,) = lines_of("import subprocess, sys\nsubprocess.run([sys.executable, 'app.py'])", tmp_path, name="pdm")
    assert "KeyError" in line


def test_a_python_without_loopwatch_gets_its_fix_once(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("UV_RUN_RECURSION_DEPTH", raising=False)
    venv.create(tmp_path / ".venv", symlinks=os.name == "posix")
    (tmp_path / "pyproject.toml").touch()
    python, program = (
        tmp_path / ".venv/bin/python",
        "import subprocess, sys\nsubprocess.run([sys.executable, '-c', ''])",
    )
    (line,) = lines_of(program, tmp_path, python)
    assert line.startswith("loopwatch is not installed in this Python")
    clone = shlex.quote(str(Path(__file__).resolve().parents[2]))
    assert line.endswith(f"run: {python} -m pip install {clone}")
    (line,) = lines_of(program, tmp_path, python, UV_RUN_RECURSION_DEPTH="1")
    assert line.endswith(f"run: uv add {clone}")


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "file:///src/loopwatch", "dir_info": {}}, "'loopwatch @ file:///src/loopwatch'"),
        (
            {"url": "https://example.com/loopwatch", "vcs_info": {"vcs": "git", "commit_id": "0abc"}},
            "'loopwatch @ git+https://example.com/loopwatch@0abc'",
        ),
        (None, "path/to/the/clone"),
    ],
)
def test_the_fix_installs_from_where_this_loopwatch_came(origin, source, tmp_path):
    autostart = shutil.copytree(Path(loopwatch.__file__).with_name("_autostart"), tmp_path / "loopwatch/_autostart")
    (record := tmp_path / "loopwatch-1.0.dist-info").mkdir()
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    venv.create(tmp_path / ".venv", symlinks=os.name == "posix")
    command = [tmp_path / ".venv/bin/python", "-c", ""]
    said = subprocess.run(command, env={"PYTHONPATH": str(autostart)}, capture_output=True, text=True).stderr
    assert said.endswith(f" -m pip install {source}\n")
