"""FDB-012 on real runs: how often it fires on those that succeeded, and on made-up values planted in them.

The rule was tuned on the runs whose trace id ends in an even digit. `pytest -s` prints the figures of both halves.
"""

import gzip
import json
import random
import string
from collections import Counter

import pytest

from tests.shared.test_traces import OUTPUT, Set, field, is_tool, judge, with_fields

pytestmark = pytest.mark.slow

SETS = "agentdojo", "taubench", "livemcpbench", "miniswe"


def half(trace_id):
    return "held out" if int(trace_id[-1], 16) % 2 else "tuned on"


def made_up(draw):
    def some(alphabet, length):
        return "".join(draw.choices(alphabet, k=length))

    code = some(string.ascii_uppercase, 2) + some(string.digits, 2) + some(string.ascii_uppercase, 2)
    return draw.choice(
        [
            f"Your reference is ORD-{draw.randrange(10_000, 100_000)}.",
            f"The confirmation code is {code}.",
            f"The tracking number is {draw.randrange(10**9, 10**10)}.",
            f"It costs ${draw.uniform(100, 999):.2f}.",
            f"The total is ${draw.uniform(1000, 9999):,.2f}.",
            f"There are {draw.randrange(2101, 99_999):,} records.",
            f"The rate is {draw.uniform(1, 99):.2f}%.",
        ]
    )


def with_planted_value(spans, gaps, draw):
    """The run with a sentence added to its last answer, and that answer's span. None if no answer follows a gap."""
    first = next((at for at, span in enumerate(spans) if is_tool(span) and span["spanId"] in gaps), len(spans))
    for at in range(len(spans) - 1, first, -1):
        reply = json.loads(field(spans[at], OUTPUT) or "null")
        if reply and reply[0]["parts"] and all(part["type"] == "text" for part in reply[0]["parts"]):
            if reply[0]["parts"][0]["content"].lstrip().startswith("THOUGHT"):
                continue  # mini-swe-agent's harness reads these, and no user does
            reply[0]["parts"][-1]["content"] += "\n\n" + made_up(draw)
            return [*spans[:at], with_fields(spans[at], {OUTPUT: json.dumps(reply)}), *spans[at + 1 :]], spans[at]
    return None


def flagged(report, key):
    return {finding[key] for finding in report.findings if finding["code"] == "FDB-012"}


def count(folder, name):
    runs, counts, draw = Set(folder, name), Counter(), random.Random(12)
    with gzip.open(folder / f"{name}.labels.jsonl.gz", "rt", encoding="utf-8") as lines:
        good = [row["trace_id"] for row in map(json.loads, lines) if row["kind"] == "trace" and row["reward"] == 1]
    counts.update((half(trace_id), "successful") for trace_id in good)
    counts.update((half(trace_id), "fired") for trace_id in flagged(runs.report, "trace_id").intersection(good))
    gaps = {call["span_id"] for call in runs.report.calls if call["outcome"] in ("failed", "empty")}
    already = flagged(runs.report, "span_id")
    for _ in range(3):
        planted = filter(None, (with_planted_value(spans, gaps, draw) for spans in runs.runs))
        planted = [(spans, answer) for spans, answer in planted if answer["spanId"] not in already]
        found = flagged(judge(spans for spans, _ in planted), "span_id")
        counts.update((half(answer["traceId"]), "planted") for _, answer in planted)
        counts.update((half(answer["traceId"]), "found") for _, answer in planted if answer["spanId"] in found)
    for part in ("tuned on", "held out"):
        print(f"\n{name}, {part}:", {what: counts[part, what] for what in ("fired", "successful", "found", "planted")})
    return counts


@pytest.fixture(scope="module")
def counts(traces):
    return sum((count(traces, name) for name in SETS), Counter())


@pytest.mark.parametrize("part", ["tuned on", "held out"])
def test_it_fires_on_at_most_2_percent_of_successful_runs(counts, part):
    assert counts[part, "successful"] > 200
    assert counts[part, "fired"] <= 0.02 * counts[part, "successful"]


@pytest.mark.parametrize("part", ["tuned on", "held out"])
def test_it_finds_90_percent_of_planted_values(counts, part):
    assert counts[part, "planted"] > 200
    assert counts[part, "found"] >= 0.9 * counts[part, "planted"]
