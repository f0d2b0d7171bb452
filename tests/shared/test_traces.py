"""Real public agent runs, with their sources' labels."""

import gzip
import json
import random
import subprocess
import sys

import pytest

from loopwatch_processor.otlp import json as otlp_json
from tests.support.spans import judge_batches

INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"


class Set:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        with gzip.open(folder / f"{name}.otlp.jsonl.gz", "rt", encoding="utf-8") as lines:
            requests = [json.loads(line) for line in lines]
        self.runs = [
            sorted(
                request["resourceSpans"][0]["scopeSpans"][0]["spans"], key=lambda span: int(span["startTimeUnixNano"])
            )
            for request in requests
        ]
        self.report = judge(self.runs)


@pytest.fixture(scope="module", params=["agentdojo", "taubench", "livemcpbench", "miniswe"])
def labelled(request, traces):
    return Set(traces, request.param)


def judge(runs):
    requests = ({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]} for spans in runs)
    return judge_batches(otlp_json.decode(json.dumps(request).encode()).batch for request in requests)


def field(span, key):
    return next((each["value"]["stringValue"] for each in span["attributes"] if each["key"] == key), None)


def with_fields(span, fields, **changes):
    kept = [each for each in span["attributes"] if each["key"] not in fields]
    return span | changes | {"attributes": kept + [{"key": k, "value": {"stringValue": v}} for k, v in fields.items()]}


def is_tool(span):
    return field(span, "gen_ai.operation.name") == "execute_tool"


def test_precision_recall_and_false_loops(labelled):
    command = sys.executable, "-B", labelled.folder / "score.py", labelled.folder / f"{labelled.name}.labels.jsonl.gz"
    score = json.loads(
        subprocess.run(command, input=json.dumps(labelled.report.json).encode(), capture_output=True, check=True).stdout
    )
    assert score["precision"] >= 0.95
    assert score["recall"] >= 0.95
    assert score["flagged_in_successful_runs"].get("FDB-010", 0) <= 0.01


def test_nothing_was_stripped_or_dropped_in_these_runs(labelled):
    """Their prompts hold each result as it was, so any such finding would be a false alarm."""
    assert not {"FDB-006", "FDB-007", "FDB-008"} & set(labelled.report.codes)


def planted(spans, at, length, rounds):
    """Has `length` calls from `at` on made `rounds` times. A user may speak between the originals of a cycle."""
    tools = [span for span in spans if is_tool(span)]
    cycle, root = tools[at : at + length], spans[0]
    now, added = int(cycle[0]["startTimeUnixNano"]) - 10_000, []
    for number, tool in enumerate(cycle * (rounds - 1 if length == 1 else rounds)):
        call_id, times = (
            f"planted_{number}",
            {"startTimeUnixNano": str(now + 2 * number), "endTimeUnixNano": str(now + 2 * number + 1)},
        )
        added.append(with_fields(tool, {"gen_ai.tool.call.id": call_id}, spanId=f"{number + 1:016x}", **times))
    return [root, *added, *spans[1:]]


@pytest.mark.parametrize(("length", "failing", "rounds"), [(1, True, 3), (1, False, 5), (2, False, 3)])
def test_every_planted_loop_is_found(labelled, length, failing, rounds):
    draw = random.Random(2)
    outcomes = {step["span_id"]: step["outcome"] for step in labelled.report.calls}
    looping = {finding["trace_id"] for finding in labelled.report.findings if finding["code"] == "FDB-010"}
    runs = []
    for spans in labelled.runs:
        tools = [span for span in spans if is_tool(span)]
        places = [
            at
            for at in range(len(tools) - length + 1)
            if (outcomes[tools[at]["spanId"]] == "failed") == failing
            and len({field(tool, "gen_ai.tool.call.result") for tool in tools[at : at + length]}) == length
        ]
        if places and spans[0]["traceId"] not in looping:
            at = draw.choice(places)
            runs.append(planted(spans, at, length, rounds))
    found = {finding["trace_id"] for finding in judge(runs[:200]).findings if finding["code"] == "FDB-010"}
    assert len(runs) >= 10
    assert found == {spans[0]["traceId"] for spans in runs[:200]}


def one_trace_per_turn(spans, per_model_call):
    """A turn starts with a message of the user's, or with each model call. Every prompt holds the whole history."""
    root, history, turns = spans[0], [], []
    for span in spans[1:]:
        if not is_tool(span):
            news = json.loads(field(span, INPUT))
            history += news
            if not turns or per_model_call or any(message["role"] == "user" for message in news):
                turns.append([root | {"traceId": f"{len(turns) + 1:04x}{root['traceId'][4:]}"}])
            span = with_fields(span, {INPUT: json.dumps(history)})
            history += json.loads(field(span, OUTPUT))
        turns[-1].append(span | {"traceId": turns[-1][0]["traceId"]})
    return turns


@pytest.mark.parametrize("per_model_call", [False, True])
def test_split_into_turns_with_the_history_resent_the_same_steps_fail(labelled, per_model_call):
    def calls(report):
        return sorted((call["span_id"], call["outcome"], call["reason"]) for call in report.calls)

    runs = labelled.runs[:40] if labelled.name == "miniswe" else labelled.runs  # its histories are long
    split = judge(turn for spans in runs for turn in one_trace_per_turn(spans, per_model_call))
    assert calls(split) == calls(judge(runs))
    assert not {"FDB-006", "FDB-007", "FDB-008"} & set(split.codes)


def test_real_exports_of_healthy_runs_raise_nothing(traces):
    report = Set(traces, "native_otel").report
    assert report.calls
    assert ({call["outcome"] for call in report.calls}, report.findings) == ({"ok"}, [])
