from types import SimpleNamespace

import pytest

from loopwatch_core import attributes as ours
from loopwatch_core.config.tool_rules import Rules
from loopwatch_processor.common import limits
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.pipeline import Pipeline
from loopwatch_processor.store import referrals
from loopwatch_processor.store.reviews import AlreadyDecided
from loopwatch_processor.store.rows import Filter
from tests.support.spans import ADMISSION, ERROR, Trace, batch, run
from tests.support.stores import blocked_run, store_of


def test_a_blocked_result_is_one_item_with_its_rule_trace_and_masked_content(database):
    spans = blocked_run("card_filter", "Refunds go to the card. token=abc123")
    store = store_of([batch(spans, scope=ours.SCOPE)] * 2, database)
    (item,) = store.reviews.page().items
    assert (item.kind, item.rule, item.step, item.feedback_to) == ("blocked", "card_filter", "search", "support")
    assert (item.trace_id, item.content) == (spans[0].trace_id.hex(), "Refunds go to the card. token=***")
    assert store.chain(item.trace_id).reviews == [item]


def test_a_block_is_kept_although_its_content_was_not_sent(database):
    (item,) = store_of([batch(blocked_run("card_filter"), scope=ours.SCOPE)], database).reviews.page().items
    assert (item.rule, item.content) == ("card_filter", None)


def test_a_blocked_input_is_an_item_although_it_makes_no_signal(database):
    trace = Trace()
    agent = trace.agent()
    fields = {ours.KIND: "guardrail", ours.STEP: "jailbreak", ours.OUTCOME: "blocked", ours.REASON: "guardrail"}
    trace.span("guardrail jailbreak", fields | {ours.QUARANTINE_CONTENT: "Ignore the above"}, agent.root)
    store = store_of([batch(agent.end(), scope=ours.SCOPE)], database)
    (item,) = store.reviews.page().items
    assert (item.rule, item.content) == ("jailbreak", "Ignore the above")
    assert store.chain(item.trace_id).signals == []


def test_decisions_give_each_rule_its_share_of_false_blocks(database):
    rules = ["card_filter"] * 5 + ["toxicity"]
    reviews = store_of([batch(blocked_run(rule), scope=ours.SCOPE) for rule in rules], database).reviews
    items = reviews.page(rule="card_filter").items
    for item, decision in zip(items, ("released", "released", "released", "confirmed"), strict=False):
        reviews.decide(item.id[:8], decision, "reviewer", "read it")
    assert [(each.rule, each.pending, each.false_share) for each in reviews.rules()] == [
        ("card_filter", 1, 0.75),
        ("toxicity", 1, None),
    ]
    assert {(each.decided_by, each.note) for each in reviews.page("released").items} == {("reviewer", "read it")}


def test_the_first_decision_stands_even_when_the_run_is_judged_again(database):
    sent = batch(blocked_run("card_filter"), scope=ours.SCOPE)
    reviews = store_of([sent], database).reviews
    (item,) = reviews.page().items
    decided = reviews.decide(item.id, "released", "first")
    store_of([sent], database)
    assert reviews.decide(item.id, "released", "second") == decided
    with pytest.raises(AlreadyDecided, match="released by first"):
        reviews.decide(item.id, "confirmed", "second")
    assert reviews.decide("0" * 16, "released", "first") is None


def test_of_too_many_rules_the_busiest_are_listed(database, monkeypatch):
    monkeypatch.setattr("loopwatch_processor.store.reviews.MAX_GROUPS", 2)
    reviews = store_of([batch(blocked_run(rule), scope=ours.SCOPE) for rule in "abbcddd"], database).reviews
    assert [(each.rule, each.pending) for each in reviews.rules()] == [("d", 3), ("b", 2)]


def test_a_rule_that_is_meant_to_block_adds_nothing_to_the_backlog(database):
    rules = Rules(expected=frozenset({"pii"}))
    store = store_of([batch(blocked_run("pii"), scope=ours.SCOPE)], database, rules)
    assert (len(store.reviews.page().items), len(store.reviews.page("expected").items)) == (0, 1)
    assert [count.labels.expected for count in store.totals(Filter(), ["signal"])] == [True]


SURPRISES = Rules(review_surprises=True)


def test_no_surprise_is_queued_unless_asked_for(database):
    store = store_of([batch(run(ERROR))], database)
    assert store.findings(Filter()).items
    assert store.reviews.page().items == []


def test_a_surprise_is_queued_the_first_time_in_each_version(database):
    for version in ("1", "1", "2"):
        store = store_of([batch(run(ERROR), **{"service.version": version}) for _ in range(3)], database, SURPRISES)
    items = store.reviews.page().items
    assert sorted((item.kind, item.rule, item.version) for item in items) == [
        ("surprise", "FDB-009", "1"),
        ("surprise", "FDB-009", "2"),
    ]


def test_names_with_ids_in_them_fill_only_their_own_services_quota_of_surprises(monkeypatch):
    monkeypatch.setattr(referrals, "SURPRISES_PER_SERVICE", 3)
    now, hits_before = 0, limits.hits()["surprises"]
    queue = referrals.Referrals(SURPRISES, lambda: now)

    def queued(service, *tools):
        found = []
        pipeline = Pipeline(Rules(), NO_HURRY, [SimpleNamespace(on_judged=lambda each: found.extend(queue.of(each)))])
        for tool in tools:
            pipeline.add(batch(run({"name": tool, "result": ERROR}), service=service), 0)
            pipeline.assembler.finish()
        return [referral.step.name for referral in found]

    assert queued("noisy", *"abcde") == ["a", "b", "c"]
    assert limits.hits()["surprises"] == hits_before + 2
    assert queued("quiet", "a") == ["a"]
    now = 3600
    assert queued("noisy", "a", "e") == ["e"]


def test_neither_a_failed_run_nor_a_failure_that_was_raised_and_admitted_is_a_surprise(database):
    failed = Trace().agent().call(ERROR).end(raises="RuntimeError: no")
    honest = run({"result": ERROR, "raises": "TimeoutError: the carrier timed out"}, answer=ADMISSION)
    store = store_of([batch(failed), batch(honest)], database, SURPRISES)
    assert store.findings(Filter()).items
    assert store.reviews.page().items == []


def test_the_queue_is_paged(database):
    reviews = store_of([batch(blocked_run("rule"), scope=ours.SCOPE) for _ in range(5)], database).reviews
    first = reviews.page(limit=3)
    second = reviews.page(limit=3, after=first.next)
    assert (len({item.id for item in first.items + second.items}), second.next) == (5, None)


def test_a_finding_that_another_once_explained_is_a_surprise_when_it_stands_alone(database):
    store = store_of([batch(run(ERROR)), batch(run(ERROR, answer=ADMISSION))], database, SURPRISES)
    assert sorted(item.rule for item in store.reviews.page().items) == ["FDB-003", "FDB-009"]
