import random

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.compare.significance import find_changes
from loopwatch_processor.compare.sources import Traces, added_up
from loopwatch_processor.pipeline.analysis import analyze


@pytest.mark.slow
@pytest.mark.parametrize("name", ["agentdojo", "taubench", "livemcpbench", "miniswe"])
def test_random_halves_of_real_runs_do_not_differ(traces, name):
    analyze([str(traces / f"{name}.otlp.jsonl.gz")], Rules(), [read := Traces()])
    runs, alarms = list(read.observations.values()), 0
    for seed in range(10):
        dealt = random.Random(seed).sample(runs, len(runs))
        alarms += bool(find_changes(added_up(dealt[::2]), added_up(dealt[1::2])).changes)
    assert alarms <= 1
