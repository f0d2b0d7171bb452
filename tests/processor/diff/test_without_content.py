"""`diff` on a real agent and processor, with content capture off."""

import json
import subprocess
import sys

import pytest

from loopwatch_processor.cli import main
from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.support.serving import runs_counted

PROGRAM = """
import sys, loopwatch
broken = sys.argv[1] == "new"

@loopwatch.tool
def customer(number) -> dict:
    return {"id": number + 1, "address": {"postcode": None if broken else "0150"}}

@loopwatch.tool
def balance(number) -> dict:
    return {"amount": 1 if broken else number + 1}

for number in range(30):
    with loopwatch.agent("support"):
        customer(number), balance(number)
"""


@pytest.mark.slow
def test_a_null_field_and_a_stale_cache_show(tmp_path, capsys):
    (tmp_path / "agent.py").write_text(PROGRAM)
    with ChildProcessor(tmp_path, "--data", str(tmp_path)) as processor:
        for version in ("old", "new"):
            settings = {"LOOPWATCH_ENDPOINT": processor.grpc, "OTEL_RESOURCE_ATTRIBUTES": f"service.version={version}"}
            command = sys.executable, "-m", "loopwatch_processor", "run", "--", sys.executable, "agent.py", version
            subprocess.run(command, cwd=tmp_path, env=clean_environment() | settings, capture_output=True, check=True)
        processor.wait_for(runs_counted(60))
    assert main(["diff", "--data", str(tmp_path), "--format", "json"]) == 0
    output = capsys.readouterr().out
    found = sorted((change["step"], change["measure"]) for change in json.loads(output)["changes"])
    assert found == [("balance", "same_result"), ("customer", "fields_null")]
    assert "postcode" not in output
