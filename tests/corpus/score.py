"""Scores the rules on rows of tool, result and label: `python -m tests.corpus.score [FILE.jsonl]`."""

import json
import sys
from pathlib import Path

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.outcome import read_text
from loopwatch_core.outcome.verdicts import judge

CORPUS = Path(__file__).with_name("results.jsonl").resolve()


def judged(path):
    """Each row, with its verdict."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]
    return [(row, judge("tool", row["tool"], read_text(row["result"]), None, ToolRule())) for row in rows]


def precision_and_recall(pairs, outcome):
    said = [row["label"] for row, verdict in pairs if verdict.outcome == outcome]
    labelled = sum(row["label"] == outcome for row, _ in pairs)
    return said.count(outcome) / max(len(said), 1), said.count(outcome) / max(labelled, 1)


if __name__ == "__main__":
    scored = judged(Path(sys.argv[1]) if sys.argv[1:] else CORPUS)
    for row, verdict in scored:
        if verdict.outcome != row["label"]:
            print(f"{row['label']}, judged {verdict.outcome} {verdict.rule}: {row['result'][:160]!r}")
    for name in ("failed", "empty"):
        print("{}: precision {:.2f}, recall {:.2f}".format(name, *precision_and_recall(scored, name)))
