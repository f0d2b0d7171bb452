"""Real frameworks under real instrumentors, where the manifest knows what truly happened."""

import json
import random
from unittest import mock

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from loopwatch_processor.importers import read_inputs
from loopwatch_processor.otlp.batch import Batch
from tests.support.spans import judge_batches

# The true outcome of each call, and the findings that must come with it.
TRUTH = {
    "ok": ({"ok"}, []),
    "handoff": ({"ok"}, []),
    "empty": ({"empty"}, []),
    "interrupt": ({"paused"}, []),
    "approval": ({"paused"}, []),
    "raises": ({"failed"}, []),
    "raises_handled": ({"failed"}, ["FDB-009"]),
    "modelretry": ({"failed"}, ["FDB-009"]),
    "none": ({"failed"}, ["FDB-003"]),
    "errtext": ({"failed"}, ["FDB-003", "FDB-009"]),
    "errtext_defaults": ({"failed"}, []),
    "errjson": ({"failed"}, ["FDB-009"]),
    "loop": ({"failed"}, ["FDB-003", "FDB-009", "FDB-010", "FDB-011"]),
    "truncated": ({"failed"}, ["FDB-003", "FDB-008"]),
    "guardrail": ({"ok", "blocked"}, ["FDB-007"]),
}


def is_hidden(entry):
    """Whether the spans hold no result, in the tool's span or in a prompt."""
    pair, scenario = (entry["emitter"], entry["framework"]), entry["scenario"]
    has_no_content = pair in {("native", "autogen"), ("native", "mcp")} or scenario == "errtext_defaults"
    return (has_no_content and scenario != "raises") or (entry["framework"], scenario) == ("agent_framework", "none")


@pytest.fixture(scope="module")
def entries(captures):
    manifest = json.loads((captures / "manifest.json").read_text())
    return [entry | {"batches": list(read_inputs([str(captures / entry["file"])]))} for entry in manifest]


def test_every_outcome_that_the_spans_reveal_is_found_once(entries):
    assert len({(entry["emitter"], entry["framework"]) for entry in entries}) >= 18
    for entry in entries:
        report = judge_batches(entry["batches"])
        tools = [call for call in report.calls if call["kind"] == "tool"]
        if (entry["emitter"], entry["framework"]) == ("openllmetry", "crewai"):  # no span of a tool or a model
            assert (tools, report.findings) == ([], []), entry["file"]
            continue
        outcomes, codes = ({"unverified"}, []) if is_hidden(entry) else TRUTH[entry["scenario"]]
        assert [call["name"] for call in tools] == ["search_docs"] * entry["tool_executions"], entry["file"]
        assert {call["outcome"] for call in tools} <= outcomes, entry["file"]
        assert set(codes) <= set(report.codes), entry["file"]
        if "failed" not in outcomes and not codes:
            assert (report.codes, report.signals) == ([], []), entry["file"]
        if entry["framework"] != "mcp":
            assert {call["agent"] for call in tools} == {"researcher"}, entry["file"]
            state = {"PAUSED": "paused", None: "failed"}.get(entry["agent_output"], "completed")
            assert report.tally.runs == {state: 1}, entry["file"]


def one_span_each(batch):
    for resource in ExportTraceServiceRequest.FromString(batch.payload).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                alone = ExportTraceServiceRequest()
                alone.resource_spans.add(resource=resource.resource).scope_spans.add(scope=scope.scope, spans=[span])
                yield Batch(batch.kind, alone.SerializeToString())


def test_shuffled_and_sent_twice_they_give_the_same(entries):
    for entry in entries:
        singles = [single for batch in entry["batches"] for single in one_span_each(batch)] * 2
        random.Random(1).shuffle(singles)
        assert judge_batches(singles).unordered() == judge_batches(entry["batches"]).unordered(), entry["file"]


def test_the_quick_readers_give_what_the_general_one_gives(entries):
    batches = [batch for entry in entries for batch in entry["batches"]]
    quick = judge_batches(batches).unordered()
    with mock.patch(
        "loopwatch_processor.pipeline.dialects.conventional.ConventionalPrompts.read", side_effect=ValueError
    ):
        assert judge_batches(batches).unordered() == quick
