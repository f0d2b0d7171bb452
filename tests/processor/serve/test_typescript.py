"""The example for the Vercel AI SDK, with its real packages and exporter, against a real processor."""

import os
import re
import shutil
from pathlib import Path

import pytest

from loopwatch_processor.serve.child import ChildProcessor
from tests.support.programs import run_program
from tests.support.serving import runs_counted

EXAMPLE = Path(__file__).parents[3] / "examples" / "vercel_ai_sdk"


@pytest.mark.slow
def test_the_example_gives_the_findings_that_it_names(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("node_modules"))
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
    environment["npm_config_update_notifier"] = "false"
    flags = "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline"
    installed = run_program("npm", "install", *flags, cwd=folder, env=environment)
    assert installed.returncode == 0, installed.stderr
    assert not (folder / "package-lock.json").exists()

    with ChildProcessor(tmp_path) as processor:
        environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://{processor.http}"
        done = run_program("npm", "start", "--silent", cwd=folder, env=environment)
        assert (done.returncode, done.stdout) == (0, "Your parcel will arrive tomorrow.\n"), done.stderr
        scrape = processor.wait_for(runs_counted(1))

    promised = re.findall(r"FDB-\d+", (EXAMPLE / "agent.js").read_text())
    findings = [sample for sample in scrape.select("loopwatch_findings_total", service_name="shop") if sample.value]
    assert sorted(sample.labels["code"] for sample in findings) == ["FDB-001", *promised]
    steps = scrape.select("loopwatch_steps_total", kind="tool", outcome="failed")
    assert [(step.labels["agent"], step.labels["step"], step.value) for step in steps if step.value] == [
        ("support", "find_parcel", 1)
    ]
