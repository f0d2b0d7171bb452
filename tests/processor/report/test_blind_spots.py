"""Where spans are too poor to judge, the report says so, why, and what to switch on."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from loopwatch_processor.report.as_text import text_report
from loopwatch_processor.serve.child import clean_environment
from tests.support.serving import loopwatch
from tests.support.spans import ERROR, GOOD, Trace, batch, json_line, judge, judge_batches, run


def without(spans, *keys):
    for span in spans:
        kept = [pair for pair in span.attributes if not pair.key.endswith(keys)]
        del span.attributes[:]
        span.attributes.extend(kept)
    return spans


def over_the_limit(spans):
    for span in spans:
        span.dropped_attributes_count = 5
    return without(spans, "input.messages")


@pytest.mark.parametrize(
    ("spans", "causes"),
    [
        (without(run(ERROR), "messages", "result"), {"no_prompts", "no_results"}),
        (without(run(), "output.messages"), {"no_replies"}),
        (run({"result": GOOD, "shown": "__REDACTED__"}), {"placeholders"}),
        (over_the_limit(run(GOOD)), {"attribute_limit"}),
        (Trace().agent().end(), {"no_calls"}),
    ],
)
def test_poor_spans_get_no_clean_bill(spans, causes):
    report = judge(spans)
    text = " ".join(text_report(report.tally).split())
    assert {spot["cause"] for spot in report.json["blind_spots"]} == causes
    assert report.json["summary"]["too_poor_to_judge"]
    assert "too poor to judge" in text
    assert "No findings" not in text
    assert all(spot["message"] in text and spot["fix"] in text for spot in report.json["blind_spots"])


def test_the_html_report_tells_of_them_too(tmp_path):
    (path := tmp_path / "spans.jsonl").write_text(json_line(without(run(GOOD), "messages")))
    _, page, _ = loopwatch("analyze", path, "--format", "html")
    assert "2 of 2 model calls show no prompt" in page


def test_the_fix_names_the_emitters_own_switch():
    spans = without(run(GOOD), "messages")
    (spot,) = judge_batches([batch(spans, scope="opentelemetry.instrumentation.openai_v2")]).json["blind_spots"]
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in spot["fix"]


@pytest.mark.slow
def test_loopwatchs_own_spans_need_no_content_even_from_the_console(tmp_path):
    command = sys.executable, "-m", "loopwatch_processor", "run", "--", sys.executable, "examples/tutorial/agent.py"
    environment = clean_environment() | {"OTEL_TRACES_EXPORTER": "console"}
    (path := tmp_path / "spans.json").write_bytes(
        subprocess.check_output(command, cwd=Path(__file__).parents[3], env=environment)
    )
    report = json.loads(loopwatch("analyze", path, "--format", "json")[1])
    assert [step["kind"] for step in report["steps"]].count("model") == 2
    assert report["blind_spots"] == []


def test_whole_spans_have_no_blind_spot_and_a_few_poor_ones_are_only_listed():
    assert judge(run(GOOD, ERROR)).json["blind_spots"] == []
    report = judge(run(GOOD, GOOD) + without(run(), "messages"))
    text = text_report(report.tally)
    assert not report.json["summary"]["too_poor_to_judge"]
    assert "No findings." in text
    assert "1 of 4 model calls show no prompt" in text
