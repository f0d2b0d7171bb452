"""Installed outside the checkout, with only the dependencies that it declares. These download packages."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from loopwatch_processor.serve.child import ChildProcessor
from tests.support.serving import IN_CI, runs_counted, send
from tests.support.spans import ERROR, json_line, run

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.install


def wheel(directory):
    # By way of the source distribution, so that a file which either leaves out is missed.
    subprocess.run([sys.executable, "-m", "build", "--outdir", directory, ROOT], check=True, capture_output=True)
    return next(directory.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists() and not IN_CI:
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_analyze_and_serve_work(tmp_path, monkeypatch, source):
    programs = tmp_path / "env" / "bin"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    subprocess.run([*pip, "install", "--quiet", "--no-compile", source(tmp_path)], check=True)

    command = programs / "loopwatch", "analyze", "--format", "json"
    analysed = subprocess.run(
        command, cwd=tmp_path, input=json_line(run(ERROR)).encode(), capture_output=True, check=True
    )
    assert [signal["response"] for signal in json.loads(analysed.stdout)["signals"]] == ["ignored"]

    adapters = "from loopwatch.frameworks import ADAPTERS; assert 'langgraph' in ADAPTERS"
    subprocess.run([programs / "python", "-c", adapters], cwd=tmp_path, check=True)

    monkeypatch.setattr(sys, "executable", str(programs / "python"))
    with ChildProcessor(tmp_path) as processor:
        send(processor, run(ERROR))
        assert processor.wait_for(runs_counted(1)).total("loopwatch_findings_total", code="FDB-009") == 1
