"""Real emitters that have gaps: one step for each call, the scenario's verdict, and no finding beyond it."""

import json

import pytest

from loopwatch_processor.importers import read_inputs
from tests.support.spans import judge_batches

SILENT_AND_IGNORED = "failed", ["FDB-003", "FDB-009"]
TRUTH = {
    **dict.fromkeys(("ok", "short_result", "long_history"), ("ok", [])),
    **dict.fromkeys(("errtext", "errjson", "errobject"), SILENT_AND_IGNORED),
    **dict.fromkeys(("none", "undefined", "onestep"), ("failed", ["FDB-003"])),
    **dict.fromkeys(("raises", "badargs"), ("failed", ["FDB-009"])),
    "empty": ("empty", []),
    "interrupt": ("paused", []),
    "guardrail": ("ok", ["FDB-007"]),
    "truncated": ("failed", ["FDB-003", "FDB-008"]),
    "loop": ("failed", ["FDB-003", "FDB-009", "FDB-010", "FDB-011"]),
}


def truth_of(entry):
    framework, scenario = entry["framework"], entry["scenario"]
    outcome, codes = TRUTH[scenario]
    if scenario == "undefined" and framework in ("langchain_js", "mastra"):  # the spans have "", and nothing
        return "unverified" if framework == "mastra" else "empty", []
    if scenario == "raises" and framework == "openai":  # the loop caught it, and only its text is seen
        return SILENT_AND_IGNORED
    if framework == "mastra" or entry["agent_exception"]:  # no reply is seen, or none came
        return outcome, [code for code in codes if code != "FDB-009"]
    return outcome, codes


@pytest.fixture(scope="module")
def judged(more_captures):
    manifest = json.loads((more_captures / "manifest.json").read_text())
    return [(entry, judge_batches(read_inputs([str(more_captures / entry["file"])]))) for entry in manifest]


def test_each_call_is_one_step_with_its_true_verdict(judged):
    assert len({(entry["emitter"], entry["framework"]) for entry, _ in judged}) >= 21
    for entry, report in judged:
        outcome, codes = truth_of(entry)
        calls = entry["tool_executions"] or 1  # a call that paused or was refused did not run
        assert [call["outcome"] for call in report.calls] == [outcome] * calls, entry["file"]
        assert report.codes == codes, entry["file"]
        assert report.tally.runs.total() == 1, entry["file"]


def test_agents_have_their_names_and_model_calls_their_tokens(judged):
    for entry, report in judged:
        # A hand-written loop has no agent's span.
        assert {call["agent"] for call in report.calls} == {"unknown" if entry["framework"] == "openai" else "support"}
        assert {(step.name, step.tokens) for _, step in report.tally.steps if step.kind == "model"} == {
            ("gpt-4o-mini", 25)
        }, entry["file"]


def test_only_poor_spans_are_called_poor(judged):
    poor = {entry["file"] for entry, report in judged if report.json["summary"]["too_poor_to_judge"]}
    mastra = {entry["file"] for entry, _ in judged if entry["framework"] == "mastra"}
    assert poor == mastra
