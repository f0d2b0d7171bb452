"""`diff` on the demo's agent, which is real LangGraph, through a real processor."""

import json
import subprocess
import sys

import pytest

from loopwatch_processor.cli import main
from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.support.serving import runs_counted

# Of different lengths, so that the carrier's luck differs too.
PERIODS = {"earlier": ("healthy", 120), "healthy": ("healthy", 160), "faulty": ("faulty", 160)}


@pytest.mark.slow
def test_the_planted_faults_rank_first_and_healthy_periods_do_not_differ(tmp_path, capsys):
    with ChildProcessor(tmp_path, "--data", str(tmp_path)) as processor:
        for version, (half, tickets) in PERIODS.items():
            settings = {"LOOPWATCH_ENDPOINT": processor.grpc, "LOOPWATCH_ROUTES": "retriever=router"}
            settings |= {"OTEL_SERVICE_NAME": "shop", "OTEL_RESOURCE_ATTRIBUTES": f"service.version={version}"}
            agent = sys.executable, "-m", "loopwatch_processor.tools.demo.agent", half, str(tickets)
            command = sys.executable, "-m", "loopwatch_processor", "run", "--", *agent
            subprocess.run(command, cwd=tmp_path, env=clean_environment() | settings, capture_output=True, check=True)
        processor.wait_for(runs_counted(sum(tickets for _, tickets in PERIODS.values())))

    def changes(*flags):
        assert main(["diff", "--data", str(tmp_path), "--format", "json", *flags]) == 0
        return json.loads(capsys.readouterr().out)["changes"]

    assert changes("--baseline-version", "earlier", "--candidate-version", "healthy") == []
    for found in (changes("--baseline-version", "healthy", "--candidate-version", "faulty"), changes()):
        assert sorted((change["step"], change["summary"]) for change in found[:5]) == [
            ("HelpCentre", "signal misrouted"),
            ("Notes.put", "failed"),
            ("get_order", "failed"),
            ("search_policies", "result dropped"),
            ("track_parcel", "signal stripped"),
        ]
        assert [change for change in found[5:] if change["direction"] == "worse"] == []
        assert [main(["chain", change["first_trace_id"], "--data", str(tmp_path)]) for change in found[:5]] == [0] * 5
        assert capsys.readouterr().out.count("BREAK") >= 5
