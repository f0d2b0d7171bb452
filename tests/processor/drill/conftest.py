import json
import os
import sys
from pathlib import Path

import pytest

from loopwatch_processor.cli import main


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("LOOPWATCH_", "_LOOPWATCH_", "OTEL_", "LANGCHAIN_", "LANGSMITH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shop():
    return [sys.executable, str(Path(__file__).with_name("shop.py"))]


@pytest.fixture
def drill(capfd):
    """Gives the exit code, the output and the errors."""

    def run(*arguments):
        capfd.readouterr()  # what servers have said meanwhile
        return main(["drill", *map(str, arguments)]), *capfd.readouterr()

    return run


@pytest.fixture
def faults(drill):
    """Gives the exit code, and the faults of the JSON."""

    def run(*arguments):
        status, output, errors = drill("--format", "json", *arguments)
        assert output, errors
        report = json.loads(output)
        assert report["requirement_met"] == (status == 0)
        acted = all(fault["acted"] for fault in report["faults"] if fault["injected"])
        assert report["passed"] == (status == 0 and acted)
        return status, report["faults"]

    return run
