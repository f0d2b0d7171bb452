import random

import pytest

from loopwatch_core.config import Settings
from loopwatch_core.errors import UsageError
from loopwatch_processor.learning.admission import golden
from loopwatch_processor.learning.admission.checks import admit
from loopwatch_processor.learning.admission.feedback import gather
from loopwatch_processor.learning.reflect.reflection import reflect
from loopwatch_processor.store.database import Database
from loopwatch_processor.store.rows import Filter
from tests.processor.web.samples import blocked
from tests.support.feedback import DAY, NOW, START, batches, evaluate, failing
from tests.support.spans import ADMISSION, ERROR, GOOD, SECOND, batch, run
from tests.support.stores import store_of

PROD = {"deployment.environment.name": "prod"}


def judged(store, examples=None, now=NOW):
    """By code, the checks that failed."""
    candidates = admit(gather(store, Filter()).feedback, examples, Settings(), now)
    return {each.signature.code: [check.name for check in each.checks if not check.passed] for each in candidates}


def golden_set(tmp_path, text):
    (path := tmp_path / "golden.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return golden.load_golden_set(str(path))


def test_it_must_repeat_in_separate_runs():
    assert judged(store_of(batches(3))) == {"FDB-009": []}
    assert judged(store_of(batches(2))) == {"FDB-009": ["repeats"]}
    assert all(failed == ["repeats"] for failed in judged(store_of([batch(run(*[ERROR] * 9))])).values())


def test_old_feedback_is_stale_and_does_not_make_up_the_number():
    assert judged(store_of(batches(3)), now=START + 8 * DAY) == {"FDB-009": ["fresh"]}
    assert judged(store_of(batches(5, at=START - 9 * DAY) + batches(1))) == {"FDB-009": ["repeats"]}


def test_drills_and_failures_that_were_got_over_are_no_feedback():
    store = store_of(batches(5, environment="drill") + [batch(run(ERROR, GOOD)) for _ in range(5)])
    assert judged(store) == {}
    assert judged(store_of(batches(3, answer=ADMISSION))) == {"FDB-003": []}


@pytest.mark.parametrize(
    ("result", "source", "expected"),
    [
        ("[]", "behaviour", {"FDB-002": []}),
        ("[]", "test", {"FDB-002": []}),
        ("[]", "agent", {"FDB-002": ["credible"]}),
        ("[]", "model", {"FDB-002": ["credible"]}),
        (GOOD, "user", {"helpful": ["one step"]}),
    ],
)
def test_a_negative_evaluation_needs_one_step_and_a_credible_source(result, source, expected):
    runs, database = [failing(result, answer=ADMISSION) for _ in range(3)], Database.in_memory()
    assert judged(store_of([batch(spans, **PROD) for spans in runs], database)) == {}
    assert judged(evaluate(database, *((spans[0].trace_id, "bad", source, START) for spans in runs))) == expected


@pytest.mark.parametrize(("later", "code"), [(60, "FDB-002"), (7200, "helpful"), (-60, "helpful")])
def test_a_complaint_about_a_conversation_goes_to_what_just_went_wrong_in_it(later, code):
    spans, database = failing("[]", answer=ADMISSION, fields={"gen_ai.conversation.id": "c-1"}), Database.in_memory()
    store_of([batch(spans, **PROD)], database)
    store = evaluate(database, (b"a trace of its own"[:16], "bad", "user", START + later * SECOND), conversation="c-1")
    assert list(judged(store)) == [code]


def test_a_complaint_about_a_run_with_two_suspects_is_blamed_on_neither():
    spans, database = run("[]", {"result": "[]", "name": "find_order"}, answer=ADMISSION), Database.in_memory()
    store_of([batch(spans, **PROD)], database)
    assert "one step" in judged(evaluate(database, (spans[0].trace_id, "bad", "user", START)))["helpful"]


@pytest.mark.parametrize(("decision", "expected"), [("released", {"false block": []}), ("confirmed", {})])
def test_a_reviewer_decides_whether_a_block_is_feedback(decision, expected):
    store = store_of([blocked() for _ in range(3)])
    for item in store.reviews.page().items:
        decided = store.reviews.decide(item.id, decision, "me")
    assert judged(store, now=decided.decided_at) == expected  # years after the block itself


@pytest.mark.parametrize(
    ("examples", "failed"),
    [
        ("[{verdict: good, text: The carrier timed out}]", ["golden set"]),
        ("[{verdict: Good, step: find_parcel, code: fdb-009}]", ["golden set"]),
        ("[{verdict: good, text: the carrier timed out, step: other_tool}]", []),
        ("[{verdict: good, text: the card was declined}]", []),
        ("[{verdict: good, step: find_parcel}, {verdict: bad, step: find_parcel, text: carrier timed out}]", []),
    ],
)
def test_feedback_must_not_contradict_the_most_similar_examples(tmp_path, examples, failed):
    assert judged(store_of(batches(3)), golden_set(tmp_path, f"version: 1\nexamples: {examples}")) == {
        "FDB-009": failed
    }


def test_an_example_in_chinese_matches_inside_a_sentence(tmp_path):
    examples = golden_set(
        tmp_path, "version: 1.10\r\nexamples:\r\n- Verdict: good\r\n  text: 订单不存在".encode("utf-16")
    )
    store = store_of(batches(3, result='{"status": "error", "message": "该订单不存在"}'))
    assert (examples.version, judged(store, examples)) == ("1.10", {"FDB-003": ["golden set"]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be YAML with a `version`"),
        ("examples: []", "needs a `version`"),
        ("version: 1", "`examples` must be a list"),
        ("schema: 2\nrows: []", "reads `schema: 1` only"),
        ("version: 1\nexamples:\n\t- a", "line 3 is not valid YAML"),
        ("version: 1\nexamples:\n- verdict: good\n  text: a\n  verdict: bad", "line 5 .*`verdict` is given twice"),
        ("version: 1\nexamples: [{verdikt: good}]", "example 1: .*did you mean `verdict`"),
        ("version: 1\nexamples: [{verdict: fine, text: a}]", "good or bad, not 'fine'"),
        ("version: 1\nexamples: [{verdict: good, step: a, text: }]", "`text` is empty"),
        ("version: 1\nexamples: [{verdict: good}]", "would match everything"),
        ("version: 1\nexamples: [{verdict: good, text: {error: a}}]", "Put it in quotes"),
        ("version: é".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_faulty_golden_set_gets_one_clear_error(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        golden_set(tmp_path, text)


def need_after(labels, source="user"):
    given = ((at.to_bytes(16, "big"), label, source, START + at * SECOND) for at, label in enumerate(labels, 1))
    [need] = reflect(evaluate(Database.in_memory(), *given), Settings(), NOW).needs
    return need


def mixed(count, bad):
    labels = ["bad"] * bad + ["good"] * (count - bad)
    random.Random(1).shuffle(labels)
    return labels


@pytest.mark.parametrize(
    ("before", "latest", "called_for", "reason"),
    [
        (20, 30, True, "30% of the last 100 evaluations were bad, against 10% of the 200 before"),
        (20, 13, False, "may be chance"),
        (60, 5, False, "no worse"),
    ],
)
def test_a_change_is_called_for_only_when_the_last_100_are_significantly_worse(before, latest, called_for, reason):
    need = need_after(mixed(200, before) + mixed(100, latest))
    assert need.called_for is called_for
    assert reason in need.reason


def test_few_outcomes_and_the_agents_own_account_call_for_nothing():
    assert "too few" in need_after(["good"] * 10 + ["bad"] * 100).reason
    assert "too few" in need_after(["good"] * 200 + ["bad"] * 100, "agent").reason


def test_without_evaluations_the_outcomes_are_runs():
    later = START + 600 * SECOND
    store = store_of(batches(60, result=GOOD) + batches(80, result=GOOD, at=later) + batches(20, at=later))
    [need] = reflect(store, Settings(), NOW).needs
    assert need.called_for
    assert "20% of the last 100 runs were bad, against 0% of the 60 before" in need.reason
