import random
import time

from sqlalchemy import select

from loopwatch_core import attributes as ours
from loopwatch_processor.store import schema
from loopwatch_processor.store.retention import Retention, live_size
from loopwatch_processor.store.rows import Filter
from tests.support.spans import ERROR, SECOND, Trace, batch, run
from tests.support.stores import blocked_run, store_of

DAY = 86400
ROOMY = 2**40


def age_by(database, seconds):
    aged = schema.chains, schema.signals, schema.findings, schema.counts, schema.series, schema.reviews
    with database.write() as connection:
        for table in aged:
            connection.execute(table.update().values(stored_at=table.c.stored_at - seconds))


def test_age_counts_from_when_a_row_was_stored_and_spares_the_backlog(database):
    old, new = run({"result": ERROR, "name": "get_old"}), run(ERROR)
    store = store_of(
        [batch(old), *(batch(blocked_run(rule), scope=ours.SCOPE) for rule in ("waits", "done"))], database
    )
    store.reviews.decide(store.reviews.page(rule="done").items[0].id, "confirmed", "reviewer")
    age_by(database, 31 * DAY)
    store_of([batch(new)], database)
    retention = Retention(database, 30 * DAY, ROOMY)
    retention.apply(time.time())
    assert {finding.trace_id for finding in store.findings(Filter()).items} == {new[0].trace_id.hex()}
    assert (store.chain(old[0].trace_id.hex()), store.totals(Filter(step="get_old"))) == (None, [])
    assert [item.rule for item in store.reviews.page(kind="blocked").items] == ["waits"]
    assert (retention.removed["chains", "age"], retention.removed["reviews", "age"]) == (3, 1)


def test_hours_outlast_minutes(database):
    spans = run(ERROR)
    store = store_of([batch(spans)], database)
    age_by(database, 8 * DAY)
    Retention(database, 30 * DAY, ROOMY).apply(time.time())
    assert store.timeline(Filter(), 60) == []
    assert [count.total for count in store.totals(Filter(since=spans[0].start_time_unix_nano), ["signal"])] == [1]


def test_past_its_size_the_oldest_history_goes_and_the_rest_stays(database):
    days = [[run(ERROR) for _ in range(150)] for _ in range(10)]
    store = store_of([batch(blocked_run("waits"), scope=ours.SCOPE)], database)
    for runs in days:
        age_by(database, DAY)
        store_of(map(batch, runs), database)
    limit = live_size(database) // 2
    retention = Retention(database, 30 * DAY, limit)
    for _ in range(2):  # PostgreSQL's files are as large the second time, and nothing more may go for that
        retention.apply(time.time())
    kept = [store.chain(runs[0][0].trace_id.hex()) is not None for runs in days]
    assert kept == sorted(kept)
    assert 2 <= sum(kept) <= 7
    assert live_size(database) <= limit
    assert len(store.reviews.page(kind="blocked").items) == 1


def test_a_backlog_that_alone_is_too_large_loses_its_oldest_items_with_a_word(database, caplog):
    draw = random.Random(1)
    blocks = [batch(blocked_run("waits", draw.randbytes(900).hex()), scope=ours.SCOPE) for _ in range(400)]
    store = store_of(blocks, database)
    retention = Retention(database, 30 * DAY, 600_000)
    retention.apply(time.time())
    (rule,) = store.reviews.rules()
    assert 0 < rule.pending == 400 - retention.removed["unreviewed", "size"] < 400
    assert "review queue alone" in caplog.text


def test_a_burst_of_failures_does_not_wipe_out_the_counts_of_a_quiet_month(database):
    for day in range(20):
        age_by(database, DAY)
        trace = Trace()
        trace.now += day * DAY * SECOND
        store_of([batch(trace.agent().call().end(), service="quiet")], database)
    age_by(database, DAY)
    for _ in range(10):
        age_by(database, 60)
        store = store_of([batch(run(ERROR)) for _ in range(100)], database)
    retention = Retention(database, 30 * DAY, live_size(database) * 3 // 4)
    retention.apply(time.time())
    assert retention.removed["chains", "size"]
    assert sum(count.total for count in store.totals(Filter(service="quiet"), ["run"])) >= 5


def test_past_its_size_the_series_of_old_names_go_with_their_counts(database):
    for day in range(10):
        age_by(database, DAY)
        runs = (run({"name": f"tool_{day}_{number}", "result": ERROR}) for number in range(15))
        store = store_of(map(batch, runs), database)
    Retention(database, 30 * DAY, live_size(database) * 3 // 4).apply(time.time())
    with database.read() as connection:
        kept = set(connection.scalars(select(schema.series.c.step)))
    assert ("tool_0_0" in kept, "tool_9_0" in kept) == (False, True)
    assert store.findings(Filter(step="tool_9_0")).items
