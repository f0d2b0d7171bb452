"""Nothing broke while these real runs were recorded."""

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.incidents.render import headline
from loopwatch_processor.incidents.replay import IncidentReplay
from loopwatch_processor.pipeline.analysis import analyze


@pytest.mark.parametrize("name", ["agentdojo", "taubench", "livemcpbench", "miniswe", "native_otel"])
def test_real_runs_open_no_incident(traces, name):
    replay = IncidentReplay(Rules())
    assert analyze([str(traces / f"{name}.otlp.jsonl.gz")], Rules(), [replay]).steps
    assert list(map(headline, replay.incidents())) == []
