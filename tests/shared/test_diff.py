import random
from collections import defaultdict

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.compare.question import Question, answer_within
from loopwatch_processor.compare.sources import Traces
from loopwatch_processor.pipeline.analysis import analyze
from loopwatch_processor.store.rows import Filter
from tests.support.traffic import START, as_stored, as_traces, timed


@pytest.mark.slow
@pytest.mark.parametrize("name", ["agentdojo", "taubench", "livemcpbench", "miniswe"])
def test_random_halves_of_real_runs_do_not_differ(traces, name):
    read, runs = Traces(Rules()), defaultdict(list)
    analyze([str(traces / f"{name}.otlp.jsonl.gz")], Rules(), [read])
    for count in read.totals(Filter()):
        runs[count.first_trace_id] += [count.labels] * count.total
    halves, alarms = Question(at=str(START + 10 * (len(runs) // 2))), 0
    for seed in range(10):
        shuffled = timed(random.Random(seed).sample(list(runs.values()), len(runs)))
        alarms += bool(answer_within((as_stored if seed % 2 else as_traces)(shuffled), halves, 0).changes)
    assert alarms <= 1
