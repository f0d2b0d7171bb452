"""What is there before the reader starts: the demo's store, a running processor, and exported files."""

import gzip
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cached_property
from pathlib import Path

from loopwatch_processor.serve.child import ChildProcessor, clean_environment
from tests.support.spans import ERROR, GOOD, json_line, run


class World:
    tokens = {"LOOPWATCH_TOKEN": "for-agents", "LOOPWATCH_ADMIN_TOKEN": "for-the-admin"}

    def __init__(self, folder, new_postgres_database):
        self.folder, self.new_postgres_database = folder, new_postgres_database
        self.started_processor = None
        # It runs while the pages that do not need it are read.
        command = sys.executable, "-m", "loopwatch_processor", "demo", "--report", "loopwatch-demo.html", "--keep"
        self._demo = subprocess.Popen(command, cwd=folder, env=clean_environment(), stdout=subprocess.PIPE, text=True)

    def close(self):
        if self.started_processor:
            self.started_processor.kill()
        self._demo.send_signal(signal.SIGINT)  # as Ctrl-C, so that it stops its own processor
        self._demo.communicate()

    @cached_property
    def processor(self):
        """For pages that take a running one for granted."""
        self.started_processor = ChildProcessor(self.folder, "--data", "served", environment=self.tokens)
        return self.started_processor

    @cached_property
    def demo_output(self):
        """`--report` waits until all is stored, and `--keep` leaves the store there to be copied."""
        printed = ""
        while "--data" not in printed:
            line = self._demo.stdout.readline()
            assert line, f"the demo ended early:\n{printed}"
            printed += line
        return printed

    def copy_the_demos_store(self, data):
        source = Path(re.search(r"--data (\S+)", self.demo_output)[1])
        data.mkdir()
        _backup(source / "loopwatch.db", data / "loopwatch.db")

    def furnish(self, folder):
        (folder / "exports").mkdir()
        for name, text in _exports().items():
            (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())


def _backup(source, target):
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def _scores(level, tokens):
    rows = (f"case-{case},{min(1, level * (3 - case / 30)):.2f},{case < 3},{tokens},3.5" for case in range(60))
    return "\n".join(["case,score,golden,tokens,turns", *rows]) + "\n"


def _exports():
    case = {"fields": {"loopwatch.case": "late-refund"}, "result": GOOD}
    calls = ({"name": "get_order"} | case, {"name": "refund", "arguments": {"order": "A17", "amount": 12.5}} | case)
    traces = json_line(run(ERROR)) + json_line(run(*calls, answer="It is refunded."))
    files = dict.fromkeys(["traces.json", "traces.jsonl", "traces.jsonl.gz", "new-traces.jsonl", "exports/a"], traces)
    files |= dict.fromkeys(["before.csv", "monday.csv"], _scores(0.4, 1446.5))
    files |= dict.fromkeys(["after.csv", "tuesday.csv"], _scores(0.5, 1496.5))
    return files | {"prompt.txt": "If a tool fails, say so.\n", "mine.yaml": "health: {tool_success: 90%}\n"}
