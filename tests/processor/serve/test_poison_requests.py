"""A request that kills the judge must not keep it dead."""

import subprocess
import sys

import pytest

from loopwatch_processor.serve.judge import ATTEMPTS, WATCHED_SIZE
from loopwatch_processor.transport.journal import Journal
from tests.support.spans import GOOD, batch, run

JUDGE = """
import os, sys
from pathlib import Path
from unittest import mock
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.transport.journal import Journal
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.serve.judge import Judge

class Fragile(Pipeline):
    def add(self, batch, *when):
        if b"fatal" in batch.payload:
            os._exit(9)
        super().add(batch, *when)

folder, pipeline = Path(sys.argv[1]), Fragile(Rules(), NO_HURRY, [])
judge = Judge(Journal(folder / "journal", 2**30), pipeline, folder / "saved", mock.Mock(is_congested=False))
judge.drain()
judge.run()
print(judge.errors, pipeline.spans["accepted"])
"""


@pytest.mark.slow
def test_it_is_left_out_after_three_deaths_and_the_rest_is_judged(tmp_path):
    journal = Journal(tmp_path / "journal", 2**30)
    for result in ("large".ljust(WATCHED_SIZE), "fatal".ljust(WATCHED_SIZE), GOOD):
        journal.append(batch(run({"result": result, "shown": GOOD})))
    journal.close()
    command = sys.executable, "-c", JUDGE, str(tmp_path)
    starts = [subprocess.run(command, capture_output=True, text=True) for _ in range(ATTEMPTS + 1)]
    assert [start.returncode for start in starts] == [9] * ATTEMPTS + [0]
    assert starts[-1].stdout.split() == ["1", "8"]
    assert "left out" in starts[-1].stderr
