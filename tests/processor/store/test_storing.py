"""What the store keeps of a run. Each test runs on SQLite and on PostgreSQL."""

import time

import pytest
from sqlalchemy import func, select

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.pipeline.chains.assembler import Horizons
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.store import chain_summary, queries, schema, series
from loopwatch_processor.store.rows import Filter
from loopwatch_processor.store.sink import StoreSink
from loopwatch_processor.store.store import Store
from loopwatch_processor.store.writer import RowWriter
from tests.support.spans import ADMISSION, ERROR, GOOD, LONG_ERROR, Trace, batch, judge, run
from tests.support.stores import store_of


def rows_in(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def total(store, what, **labels):
    counts = store.totals(Filter(), [what])
    return sum(count.total for count in counts if labels.items() <= count.labels._asdict().items())


def everything(database):
    with database.read() as connection:
        return repr([connection.execute(select(table)).all() for table in schema.metadata.sorted_tables])


def test_an_uneventful_run_leaves_only_counts(database):
    spans = run(GOOD, {"name": "find_order"})
    store = store_of([batch(spans)], database)
    assert [rows_in(database, table) for table in (schema.chains, schema.signals, schema.findings)] == [0, 0, 0]
    assert (total(store, "step"), total(store, "step", kind="tool"), total(store, "run")) == (6, 2, 1)
    assert store.chain(spans[0].trace_id.hex()) is None


def test_a_chain_agrees_with_the_report(database):
    spans = run(GOOD, {"result": LONG_ERROR, "shown": "scan fine"}, {"result": "null", "name": "get_order"})
    chain, report = store_of([batch(spans)], database).chain(spans[0].trace_id.hex()), judge(spans)
    assert {(step.span_id, step.outcome) for step in chain.steps} == {
        (s["span_id"], s["outcome"]) for s in report.steps
    }
    assert [(each.labels.delivery, each.labels.response) for each in chain.signals] == report.fates
    stored = {(each.span_id, each.labels.code, each.message, each.root) for each in chain.findings}
    assert stored == {(each["span_id"], each["code"], each["message"], each["root"]) for each in report.findings}
    assert chain.state == "completed"


def test_rows_are_tied_to_conversation_agent_version_and_policy(database):
    fields = {"gen_ai.conversation.id": "c-7", "loopwatch.policy.version": "prompt@3"}
    spans = run({"result": ERROR, "fields": fields})
    store = store_of([batch(spans, **{"service.version": "2.1"}), batch(run(ERROR))], database)
    wanted = Filter(conversation="c-7", agent="support", version="2.1", policy="prompt@3")
    assert {finding.trace_id for finding in store.findings(wanted).items} == {spans[0].trace_id.hex()}
    (signal,) = store.chain(spans[0].trace_id.hex()).signals
    assert (signal.conversation, signal.labels.version, signal.labels.policy) == ("c-7", "2.1", "prompt@3")


@pytest.mark.parametrize("runs", [2, 70])  # many rows are written in groups
def test_a_run_that_is_judged_twice_is_stored_once(database, runs):
    batches = [batch(run(ERROR)) for _ in range(runs)]
    store_of(batches[::2], database)
    store = store_of(batches, database)
    stored = [rows_in(database, table) for table in (schema.chains, schema.signals, schema.findings)]
    assert stored == [runs, runs, 3 * runs]
    assert (total(store, "signal"), total(store, "finding")) == (runs, 3 * runs)


def test_a_batch_whose_commit_was_not_answered_is_counted_once(database):
    sink, writer = StoreSink(Rules()), RowWriter(database, "one")
    pipeline = Pipeline(Rules(), Horizons(1, 600, 1000), [sink])
    pipeline.add(batch(run(GOOD)), 0)
    pipeline.assembler.finish()
    rows = sink.take()
    writer.write(rows)
    writer.write(rows)
    assert total(Store(database), "step") == 4


def judge_slowly(database, spans, pause, counted=()):
    sink = StoreSink(Rules(), counted)
    pipeline = Pipeline(Rules(), Horizons(1, 600, 1000), [sink])
    for place, span in enumerate(spans):
        pipeline.add(batch([span]), place * pause)
    pipeline.assembler.finish()
    RowWriter(database, "one").write(sink.take())
    return Store(database)


@pytest.mark.parametrize(("before", "after"), [(10, 0), (0, 10), (10, 3)])
def test_a_replay_counts_no_step_again_however_the_run_is_cut_into_parts(database, before, after):
    spans = run(GOOD, ERROR, GOOD, answer=ADMISSION)
    judge_slowly(database, spans, before)
    store = judge_slowly(database, spans, after, RowWriter(database, "one").marks())
    assert (total(store, "step"), total(store, "run"), total(store, "signal")) == (len(spans), 1, 1)
    assert RowWriter(database, "another").marks() == []


def test_a_call_known_only_from_messages_is_counted_once_across_a_crash(database):
    agent = Trace().agent(tool_spans=False)
    (call_id,) = agent.ask(("find_parcel", {"order": 1}))
    agent.show(call_id, ERROR)
    spans = agent.say(ADMISSION).end()
    sink = StoreSink(Rules())
    pipeline = Pipeline(Rules(), Horizons(1, 600), [sink])
    pipeline.add(batch(spans[:-1]), 0)
    for now in range(20):  # the model calls are counted while the run goes on
        pipeline.assembler.tick(now)
    RowWriter(database, "one").write(sink.take())
    assert (total(Store(database), "step", kind="model"), total(Store(database), "step", kind="tool")) == (2, 0)
    for _ in range(2):
        store = judge_slowly(database, spans, 0, RowWriter(database, "one").marks())
        assert (total(store, "step", kind="model"), total(store, "step", kind="tool")) == (2, 1)


def test_a_checkpoint_clears_the_marks_of_traces_that_cannot_come_again(database):
    closed, still_open = run(GOOD), run(GOOD)
    judge_slowly(database, closed + still_open, 0)
    writer = RowWriter(database, "one")
    sink = StoreSink(Rules(), writer.marks())
    sink.note_checkpoint(lambda trace_id: trace_id == still_open[0].trace_id)
    writer.write(sink.take())
    assert [trace_id for trace_id, _ in writer.marks()] == [still_open[0].trace_id]


def test_a_long_run_has_its_whole_summary_and_one_root_finding_for_a_step(database):
    spans = run(GOOD, {"result": LONG_ERROR, "shown": "scan fine"}, {"name": "find_order"})
    chain = judge_slowly(database, spans, 10).chain(spans[0].trace_id.hex())
    assert rows_in(database, schema.chains) > 1
    assert {step.span_id for step in chain.steps} == {span.span_id.hex() for span in spans}
    assert [finding.labels.code for finding in chain.findings if finding.root] == ["FDB-008"]


def test_a_very_long_summary_keeps_what_is_around_the_failure(database):
    agent = Trace().agent(whole_history=False)
    for number in range(chain_summary.MAX_STEPS):
        agent.call(ERROR if number == 400 else f'{{"id": {number}}}', name=f"step{number % 7}")
    spans = agent.say(ADMISSION).end()
    chain = store_of([batch(spans)], database).chain(spans[0].trace_id.hex())
    assert len(chain.steps) + chain.left_out == len(spans)
    assert [step.outcome for step in chain.steps].count("failed") == 1
    assert 10 < len(chain.steps) < 20


def test_steps_that_have_no_span_are_told_apart(database):
    agent = Trace().agent(tool_spans=False)
    for call_id in agent.ask(("find_parcel", {"order": 1}), ("find_parcel", {"order": 2})):
        agent.show(call_id, ERROR)
    spans = agent.say(ADMISSION).end()
    chain = store_of([batch(spans)], database).chain(spans[0].trace_id.hex())
    assert {signal.step_id for signal in chain.signals} == {step.step_id for step in chain.steps if step.inferred}
    assert len(chain.signals) == 2


def test_no_content_is_kept_but_masked_evidence(database):
    call = {"result": "Error: login failed, password=hunter2", "arguments": {"order": "order-4711"}}
    spans = run(GOOD, call, answer="A very private answer.")
    (signal,) = store_of([batch(spans)], database).chain(spans[0].trace_id.hex()).signals
    assert signal.evidence.endswith("login failed, password=***")
    for content in ("hunter2", "order-4711", "private answer", "depot", "Where is my parcel"):
        assert content not in everything(database)


@pytest.mark.parametrize("text", ["a\0b", "'; DROP TABLE series; --", "%s %(x)s ? :y", "工具" * 3000])
def test_any_text_can_be_stored(database, text):
    spans = run({"result": f"Error: {text}", "name": text, "fields": {"gen_ai.conversation.id": text}})
    store = store_of([batch(spans, service=text)], database)
    first = store.findings(Filter()).items[0]
    assert len(store.findings(Filter(step=first.labels.step, conversation=first.conversation)).items) == 3


@pytest.mark.parametrize("end", [0, 2**64 - 1])
def test_a_span_with_no_believable_time_is_filed_under_now(database, end):
    spans = run(ERROR)
    for span in spans:
        span.start_time_unix_nano = span.end_time_unix_nano = end
    recent = Filter(since=time.time_ns() - 3600 * SECOND, until=time.time_ns() + 3600 * SECOND)
    assert store_of([batch(spans)], database).findings(recent).items


def test_names_with_ids_in_them_overflow_without_crowding_out_another_service(database, monkeypatch):
    monkeypatch.setattr(series, "MAX_PER_SERVICE", 10)
    noisy = [batch(run({"name": f"tool{number}"}), service="noisy") for number in range(50)]
    store = store_of([*noisy, batch(run(GOOD))], database)
    assert total(store, "step", service="noisy", kind="tool") == 50
    assert total(store, "step", service="shop", step="find_parcel") == 1
    assert rows_in(database, schema.series) < 25


def test_a_chain_is_found_by_the_start_of_its_id_or_without_its_zeros(database):
    padded, alike = run(ERROR), [run(ERROR), run(ERROR)]
    for spans, trace_id in zip(
        (padded, *alike), ("00" + "ab" * 15, "cdcdcd" + "11" * 13, "cdcdcd" + "22" * 13), strict=True
    ):
        for span in spans:
            span.trace_id = bytes.fromhex(trace_id)
    store = store_of(map(batch, (padded, *alike)), database)
    assert store.chain("AB" * 15).trace_id == "00" + "ab" * 15
    assert store.chain("cdcdcd2").trace_id.endswith("22")
    with pytest.raises(UsageError, match="Several"):
        store.chain("cdcdcd")
    with pytest.raises(UsageError, match="not a trace id"):
        store.chain("latest")


def at_minute(minute, *results):
    trace = Trace()
    trace.now = (1_700_006_400 + 60 * minute) * SECOND  # from a whole hour
    agent = trace.agent()
    for result in results:
        agent.call(result)
    return agent.say(ADMISSION).end()


def test_totals_of_two_ranges_that_meet_add_up_and_name_their_first_trace(database):
    runs = {minute: at_minute(minute, ERROR) for minute in (5, 50, 70, 130, 200)}
    store = store_of(map(batch, runs.values()), database)
    start, end = store.extent()
    assert (end - start) // SECOND == 196 * 60
    for cut, before in ((30, 1), (50.5, 1), (60, 2), (135, 4)):
        moment = int((1_700_006_400 + 60 * cut) * SECOND)
        (early,), (late,) = (
            store.totals(wanted, ["signal"]) for wanted in (Filter(until=moment), Filter(since=moment))
        )
        assert (early.total, late.total) == (before, 5 - before)
        assert late.first_trace_id == list(runs.values())[before][0].trace_id.hex()
    assert [count.total for count in store.timeline(Filter(), 3600, ["signal"])] == [2, 1, 1, 1]


def test_totals_over_days_take_each_moment_once(database):
    minutes = range(0, 4 * 1440, 173)
    store = store_of([batch(at_minute(minute, ERROR)) for minute in minutes], database)
    for since, until in ((0, 5760), (173, 4325), (174, 4326), (1440, 2880), (1500, 1600)):
        start, end = ((1_700_006_400 + 60 * minute) * SECOND for minute in (since, until))
        (count,) = store.totals(Filter(since=start, until=end), ["signal"])
        assert count.total == sum(since <= minute < until for minute in minutes)


def test_paging_meets_every_finding_once_although_their_times_are_equal(database):
    store = store_of([batch(run({"result": ERROR, "name": f"get{number % 40}"})) for number in range(90)], database)
    for wanted, amount in ((Filter(), 270), (Filter(codes=("FDB-009",)), 90), (Filter(step="get3"), 9)):
        seen, after = [], None
        while not seen or after:
            page = store.findings(wanted, 7, after)
            seen, after = seen + [(each.trace_id, each.labels.code) for each in page.items], page.next
        assert len(seen) == len(set(seen)) == amount


def test_a_sample_holds_the_findings_of_the_first_page(database):
    store = store_of([batch(run(ERROR), service=service) for service in ("shop", "bank") * 4], database)
    wanted = Filter(service="bank")
    page = {(each.trace_id, each.step_id, each.labels) for each in store.findings(wanted, 7).items}
    sample = {(trace.hex(), step.hex(), labels) for trace, step, labels in store.finding_sample(wanted, 7)}
    assert (sample, len(sample)) == (page, 7)


def test_a_conversation_of_many_runs_is_paged_without_reading_all_of_it(database, monkeypatch):
    monkeypatch.setattr(queries, "_GLANCE", 5)
    calls = [{"result": ERROR, "name": f"get{n % 10}", "fields": {"gen_ai.conversation.id": "1"}} for n in range(30)]
    store = store_of([batch(run(call)) for call in calls] + [batch(run(ERROR))], database)
    for wanted, amount in ((Filter(conversation="1"), 90), (Filter(conversation="1", step="get3"), 9)):
        first = store.findings(wanted, 4)
        rest = store.findings(wanted, 100, first.next)
        assert len({(each.trace_id, each.labels.code) for each in first.items + rest.items}) == amount


def test_a_result_that_an_unnamed_guardrail_blocked_leaves_no_evidence(database):
    blocked = {"loopwatch.outcome": "blocked", "loopwatch.reason": "guardrail"}
    store = store_of(
        [batch(run({"result": "Error: the secret plan", "shown": "[removed]", "fields": blocked}))], database
    )
    assert len(store.reviews.page(kind="blocked").items) == 1
    assert "secret plan" not in everything(database)
