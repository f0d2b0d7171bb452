"""When verdicts come, on a clock that the tests move."""

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.pipeline.chains.assembler import Horizons
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.pipeline.tally import Tally
from loopwatch_processor.serve import checkpoint
from tests.support.spans import ABSENT, ERROR, GOOD, INVENTION, LONG_ERROR, Report, Trace, batch, judge, key_values, run

SETTLE, PATIENCE, TIMEOUT = 15, 120, 600


class Served:
    def __init__(self, **limits):
        self.tally, self.now = Tally(), 0
        self.pipeline = Pipeline(Rules(), Horizons(SETTLE, TIMEOUT, **limits), [self.tally])

    def send(self, spans, **options):
        self.pipeline.add(batch(spans, **options), self.now)
        return self

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.pipeline.assembler.tick(self.now)
        assert not self.pipeline.assembler.errors
        return Report(self.tally)


def test_a_verdict_on_what_did_not_happen_waits_for_the_run_to_settle():
    *others, last_chat, root = run(ERROR)
    served = Served().send([*others, root])
    assert served.wait(SETTLE - 1).signals == []
    assert served.send([last_chat]).wait(SETTLE).fates == [("delivered", "ignored")]


def test_spans_after_that_are_late_and_duplicates_stay_duplicates():
    first_chat, tool, last_chat, root = run(ERROR)
    served = Served().send([first_chat, tool, root])
    assert served.wait(SETTLE).fates == [("unknown", "unknown")]
    report = served.send([tool, last_chat, root]).wait(SETTLE)
    assert served.pipeline.spans == {"accepted": 3, "late": 1, "duplicate": 2}
    assert (len(report.steps), len(report.signals), report.tally.runs.total()) == (4, 1, 1)


@pytest.mark.parametrize("call_ids", [True, False])
def test_a_late_span_of_a_step_that_was_inferred_is_not_a_second_step(call_ids):
    first_chat, tool, last_chat, root = run(ERROR, call_ids=call_ids)
    served = Served().send([first_chat, last_chat, root])
    served.wait(SETTLE)
    assert served.send([tool]).wait(SETTLE).outcomes == [("failed", "timeout")]


def test_calls_are_counted_while_their_run_goes_on():
    named = run({"result": ERROR, "fields": {"gen_ai.agent.name": "support"}})
    served = Served().send(named[:-1]).send(run(ERROR)[:-1])
    assert [call["agent"] for call in served.wait(SETTLE + 5).calls] == ["support"]
    assert [call["agent"] for call in served.wait(PATIENCE).calls] == ["support", "unknown"]
    report = served.send(named[-1:]).wait(SETTLE + 5)
    assert (len(report.calls), report.fates) == (2, [("delivered", "ignored")])


@pytest.mark.parametrize(
    ("call", "fate"),
    [
        ({"result": ERROR}, ("delivered", "unknown")),
        ({"result": ERROR, "shown": ABSENT}, ("unknown", "unknown")),
        ({"result": LONG_ERROR, "shown": LONG_ERROR[:50]}, ("stripped", "not_applicable")),
    ],
)
def test_a_run_whose_root_never_comes_is_judged_on_what_was_seen(call, fate):
    served = Served().send(run(call)[:-1])
    report = served.wait(TIMEOUT + 5)
    assert (report.fates, len(report.calls), report.tally.runs) == ([fate], 1, {"unknown": 1})
    assert (served.pipeline.assembler.chains, served.pipeline.assembler.open_spans) == ({}, 0)


def test_a_root_that_comes_after_all_is_not_a_second_run():
    *calls, root = run(ERROR)
    served = Served().send(calls)
    served.wait(TIMEOUT + 5)
    assert served.send([root]).wait(SETTLE).tally.runs == {"unknown": 1}


@pytest.mark.parametrize(("flags", "wait"), [(0x300, SETTLE), (0x100, PATIENCE)])
def test_an_agent_whose_parent_is_never_sent_ends_its_run(flags, wait):
    spans = run(ERROR)
    spans[-1].parent_span_id, spans[-1].flags = b"frontend", flags
    served = Served().send(spans)
    assert served.wait(wait - 1).signals == []
    report = served.wait(6)
    assert (report.fates, report.tally.runs) == ([("delivered", "ignored")], {"completed": 1})


@pytest.mark.parametrize("emitter", [{}, {"call_ids": False}, {"tool_spans": False}], ids=str)
def test_a_run_of_hours_is_judged_as_it_goes_in_bounded_memory(emitter):
    agent, served, most_held = Trace().agent(whole_history=False, **emitter), Served(), 0
    for minute in range(180):
        sent = len(agent.trace.spans)
        agent.call(ERROR if minute % 10 == 0 else f"page {minute}", arguments={"page": minute // 2})
        served.send(agent.trace.spans[sent:]).wait(60)
        most_held = max(most_held, served.pipeline.assembler.open_spans)
    assert most_held <= 16
    assert len(served.tally.signals) >= 17
    report = served.send(agent.say(INVENTION).end()[-2:]).wait(SETTLE + 5)
    assert report.fates == [("delivered", "recovered")] * 18
    assert (len(report.calls), report.tally.runs) == (180, {"completed": 1})


def test_an_eviction_gives_unknown():
    served = Served(memory=40_000)
    for _ in range(30):
        served.send(run({"result": ERROR, "shown": ABSENT}))
        assert served.pipeline.assembler.open_bytes <= 40_000
    evicted = served.pipeline.assembler.closed["evicted"]
    assert served.wait(SETTLE).fates == [("unknown", "unknown")] * evicted + [("dropped", "not_applicable")] * (
        30 - evicted
    )
    assert evicted >= 20
    assert served.pipeline.limit_hits["open_traces"] == evicted
    assert served.pipeline.assembler.open_bytes == 0


def test_when_memory_is_short_runs_that_ended_well_or_a_while_ago_make_room_first():
    served, dropped = Served(memory=100_000), {"result": ERROR, "shown": ABSENT}
    going_on = run(dropped)
    served.send(going_on[:-1])
    for _ in range(10):
        served.send(run(dropped))
        for _ in range(10):
            served.send(run(GOOD))
        served.wait(2)
    assert served.send(going_on[-1:]).wait(SETTLE).fates == [("dropped", "not_applicable")] * 11
    assert served.pipeline.limit_hits["open_traces"] > 80


def test_a_runaway_trace_is_judged_in_parts_and_pushes_out_no_other():
    served = Served(spans_per_trace=20, memory=100_000).send(run({"result": ERROR, "shown": ABSENT}))
    spans = run(*({"result": f"Parcel {n} is here.", "arguments": {"n": n}} for n in range(100)))
    for at in range(0, len(spans), 10):
        served.send(spans[at : at + 10])
    report = served.wait(SETTLE)
    assert (report.fates, report.codes) == ([("dropped", "not_applicable")], ["FDB-003", "FDB-007"])
    assert len(report.steps) == 4 + len(spans)
    assert +served.pipeline.limit_hits == {"spans_per_trace": 7}


def own_run(announced, sent):
    """As loopwatch in the agent writes it: verdicts, signal spans, and their number on the root."""
    trace = Trace()
    agent = {"gen_ai.agent.name": "support"}
    root = trace.begin(
        "invoke_agent support", {"gen_ai.operation.name": "invoke_agent", "loopwatch.outcome": "ok", **agent}
    )
    for _ in range(sent):
        verdict = {"loopwatch.outcome": "failed", "loopwatch.reason": "timeout", **agent}
        tool = trace.span("execute_tool find", {"gen_ai.operation.name": "execute_tool", **verdict}, root)
        trace.span("loopwatch.signal", {"loopwatch.delivery": "stripped", "loopwatch.response": "not_applicable"}, tool)
    root.attributes.extend(key_values({"loopwatch.signal.count": announced}))
    trace.end(root)
    return trace.spans


def test_signals_that_the_agent_resolved_are_trusted_and_missing_ones_counted():
    report = Served().send(own_run(announced=3, sent=1), scope="loopwatch").wait(SETTLE)
    assert (report.fates, report.codes) == ([("stripped", "not_applicable")], ["FDB-008"])
    assert report.tally.missing_signals == 2
    assert report.json["health"]["feedback_return_rate"] == {"rate": 0, "coverage": 1, "total": 3}


def test_signals_that_came_before_a_long_silence_are_not_missing():
    *early, root = own_run(announced=2, sent=2)
    served = Served().send(early, scope="loopwatch")
    served.wait(TIMEOUT + 5)
    report = served.send([root], scope="loopwatch").wait(SETTLE)
    assert (len(report.signals), report.tally.missing_signals) == (2, 0)


@pytest.mark.parametrize("same_trace", [True, False])
def test_another_instrumentors_spans_of_our_run_count_once(same_trace):
    ours, theirs = own_run(announced=1, sent=1), run(ERROR)
    theirs[-1].end_time_unix_nano = ours[-1].end_time_unix_nano
    for span in theirs if same_trace else ():
        span.trace_id = ours[0].trace_id
    served = Served().send(theirs).send(ours, scope="loopwatch").send(run(GOOD), service="another")
    report = served.wait(SETTLE)
    assert sorted(report.outcomes) == [("failed", "timeout"), ("ok", None)]
    assert report.tally.runs.total() == 2


def test_a_finding_that_our_span_states_counts_once_in_a_run_that_goes_on():
    tool, *_ = own_run(1, 1)
    tool.events.add(name="loopwatch.finding", attributes=key_values({"loopwatch.finding.code": "FDB-001"}))
    report = Served().send([tool], scope="loopwatch").wait(3 * SETTLE)
    assert [finding["code"] for finding in report.findings] == ["FDB-001"]


def test_our_signals_are_not_missing_where_an_exporter_left_out_the_scope():
    served = Served().send(own_run(2, 2), scope="")
    assert len(served.wait(SETTLE).signals) == 2
    assert served.tally.missing_signals == 0


@pytest.mark.parametrize("stopped_after", [1, 200, 400])
def test_a_checkpoint_carries_a_run_over(stopped_after, tmp_path):
    agent = Trace().agent().call(ERROR).call(GOOD, name="get_hours").call(ERROR, arguments={})
    served = Served().send(agent.trace.spans)
    served.wait(stopped_after)
    checkpoint.Checkpoint.of(served.pipeline, served.now, 0, served.now).save(tmp_path / "saved")
    served.pipeline = Pipeline(Rules(), Horizons(SETTLE, TIMEOUT, 10**6), [served.tally])
    checkpoint.load(tmp_path / "saved").restore(served.pipeline)
    spans = agent.say(INVENTION).end()
    report, whole = served.send(spans).wait(SETTLE + 5), judge(spans)
    assert (report.fates, report.codes, len(report.steps)) == (whole.fates, whole.codes, len(whole.steps))
