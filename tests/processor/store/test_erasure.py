"""Content leaves the store: by age, on request, or because none is wanted."""

import time

import pytest
from sqlalchemy import func, select

from loopwatch_core import attributes as ours
from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.lessons.repository import LessonRepository
from loopwatch_processor.store import erasure, schema
from loopwatch_processor.store.retention import Retention
from loopwatch_processor.store.rows import Filter
from tests.processor.web.samples import client_of
from tests.support.spans import ERROR, batch, key_values, run
from tests.support.stores import blocked_run, store_of


def batches_of(conversation, content="a private note"):
    failed, blocked = run(ERROR), blocked_run("pii", content)
    for span in (*failed, *blocked):
        span.attributes.extend(key_values({"gen_ai.conversation.id": conversation}))
    evaluation = {"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.label": "bad"}
    failed[-1].events.add(name="gen_ai.evaluation.result", attributes=key_values(evaluation))
    return [batch(failed), batch(blocked, scope=ours.SCOPE)]


def test_erasing_takes_every_row_of_one_conversation_and_no_other(database, store_settings):
    store = store_of(batches_of("gone") + batches_of("stays"), database)
    lessons = LessonRepository(database, store_settings)
    for conversation in ("gone", "stays"):
        lessons.add("Be brief.", "ada", scope="task", service="shop", conversation=conversation)

    def rows():
        tables = schema.chains, schema.signals, schema.findings, schema.reviews, schema.evaluations
        with database.read() as connection:
            return [connection.scalar(select(func.count()).select_from(table)) for table in tables]

    before = rows()
    assert client_of(store).delete("/api/v1/conversations?id=gone").json == {"erased_traces": 2}
    assert all(before)
    assert [2 * count for count in rows()] == before
    assert {finding.conversation for finding in store.findings(Filter()).items} == {"stays"}
    assert [entry.lesson.conversation for entry in lessons.all()] == ["stays"]


def test_what_a_conversation_does_later_is_kept(database):
    store = store_of(batches_of("c"), database)
    erasure.erase_again(database, {erasure.digest_of("c"): 1})
    assert store.findings(Filter()).items


@pytest.mark.parametrize("ids", [[], [""], ["c", " "]])
def test_an_empty_id_erases_nothing(ids):
    store = store_of([batch(run(ERROR))])
    with pytest.raises(UsageError, match="cannot be empty"):
        erasure.erase(store.database, ids)
    assert store.findings(Filter()).items


def test_an_item_that_waits_keeps_its_row_and_loses_its_content(database, tmp_path):
    store = store_of(batches_of("c"), database)
    retention = Retention(database, 3600, 2**40)
    retention.apply(time.time())
    assert [item.content for item in store.reviews.page().items] == ["a private note"]
    retention.apply(time.time() + 7200)
    assert [item.content for item in store.reviews.page().items] == [None]
    left = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"a private note" not in left
    assert b"carrier timed out" not in left


@pytest.mark.parametrize(
    ("rules", "evidence", "content"),
    [
        (Rules(), ERROR, "a carrier for [email]"),
        (Rules(mask=("carr?ier",)), "Error: the *** timed out", "a *** for [email]"),
        (Rules(store_evidence=False), "", None),
    ],
)
def test_the_settings_decide_what_content_is_stored(rules, evidence, content):
    store = store_of(batches_of("c", "a carrier for ada@example.com"), rules=rules)
    finding = store.findings(Filter(step="find_parcel")).items[0]
    assert [signal.evidence for signal in store.chain(finding.trace_id).signals] == [evidence]
    assert [item.content for item in store.reviews.page().items] == [content]
