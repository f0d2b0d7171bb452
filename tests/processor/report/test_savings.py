"""What breakers would have done in other emitters' traces."""

import json

from loopwatch_core.config.tool_rules import Limits, Rules
from loopwatch_processor.metrics import catalogue
from loopwatch_processor.metrics.recorder import Recorder
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.report.as_text import text_report
from tests.support.serving import loopwatch
from tests.support.spans import ADMISSION, ERROR, GOOD, SECOND, Trace, batch, json_line, judge, run


def figures(report):
    return [(each["level"], each["trips"], each["saved_calls"], each["worked"]) for each in report["breakers"]]


def test_ten_failing_calls_would_have_been_three():
    report = judge(run(*[ERROR] * 10))
    assert figures(report.json) == [("run", 1, 7, 0)]
    assert "shop / find_parcel  run, if enforced      1            7" in text_report(report.tally)


def test_another_threshold_gives_another_answer():
    spans = run(*[ERROR] * 4, GOOD)
    assert figures(judge(spans).json) == [("run", 1, 2, 1)]
    assert figures(judge(spans, Rules(limits=Limits(trip_after_failures=5))).json) == []


def test_a_budget_is_weighed_in_a_run_where_nothing_failed():
    spans = run(*({"result": f'{{"id": {number}}}', "name": f"step{number}"} for number in range(6)))
    assert judge(spans).codes == []
    assert judge(spans, Rules(limits=Limits(max_turns=4))).codes == ["FDB-013"]


def test_reworded_searches_with_nearly_one_result_are_found_in_a_run_where_nothing_failed():
    found = "Results for {}: the returns policy allows thirty days for unused items in their first packaging."
    queries = [f"returns policy {word}" for word in ("shoes", "boots", "heels", "clogs", "mules")]
    calls = [{"result": found.format(query), "name": "search_docs", "arguments": {"q": query}} for query in queries]
    assert judge(run(*calls)).codes == ["FDB-018"]


def test_the_metrics_say_the_same():
    recorder = Recorder(200)
    pipeline = Pipeline(Rules(), NO_HURRY, [recorder])
    pipeline.add(batch(run(*[ERROR] * 10)), 0)
    pipeline.assembler.finish()
    trips, saved = (
        {labels[4:]: series.total for labels, series in recorder.families[metric.name].series.items()}
        for metric in (catalogue.BREAKER_TRIPS, catalogue.BREAKER_CALLS)
    )
    assert (trips, saved) == ({("stuck_loop", "observe"): 1}, {("run", "observe"): 7})


def test_an_outage_across_runs_would_have_opened_a_fleet_breaker():
    lines = []
    for number in range(20):
        trace = Trace()
        trace.now += number * SECOND
        lines.append(json_line(trace.agent().call(json.dumps({"error": ERROR})).say(ADMISSION).end()))
    _, output, _ = loopwatch("analyze", "--format", "json", input="".join(lines).encode())
    assert figures(json.loads(output)) == [("fleet", 1, 15, 0)]
