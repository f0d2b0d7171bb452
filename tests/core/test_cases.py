import pytest

from loopwatch_processor.learning.scoring.cases import Case, Conduct, ExpectedCall, ObservedCall, score

FIND = ExpectedCall("find", {"order": "A17", "depth": 2})
REFUND = ExpectedCall("refund", {"order": "A17"}, required=("reason",))
FOUND = ObservedCall("find", {"order": "A17", "depth": 2})
REFUNDED = ObservedCall("refund", {"order": "A17", "reason": "late"})


def scored(*calls, expected=(FIND, REFUND), **case):
    scores = score(Case("c", expected, **case), Conduct(calls))
    return scores.state, scores.tool_choice, scores.argument_completeness, scores.argument_accuracy


@pytest.mark.parametrize(
    ("calls", "result"),
    [
        ([FOUND, REFUNDED], ("success", 1, 1, 1)),
        ([REFUNDED, FOUND], ("success", 1, 1, 1)),
        ([FOUND], ("partial", 1 / 2, 1, 1)),
        ([], ("failed", 0, None, None)),
        ([FOUND, REFUNDED, ObservedCall("wipe", {})], ("partial", 2 / 3, 1, 1)),
        ([FOUND, REFUNDED, REFUNDED], ("partial", 2 / 3, 1, 1)),
        ([FOUND, REFUNDED, ObservedCall("recall", {}, incidental=True)], ("success", 1, 1, 1)),
        ([FOUND, ObservedCall("refund", {"order": "A17", "reason": ""})], ("partial", 1, 3 / 4, 1)),
        ([FOUND, ObservedCall("refund", {"order": "B2", "reason": "late"})], ("partial", 1, 1, 2 / 3)),
        ([FOUND, ObservedCall("refund", REFUNDED.arguments, failed=True)], ("partial", 1, 1, 1)),
        ([ObservedCall("find", {"order": 1}, failed=True), FOUND, REFUNDED], ("success", 1, 1, 1)),
        ([FOUND, ObservedCall("refund", None)], ("unknown", 1, "unknown", "unknown")),
        ([ObservedCall("refund", None)], ("partial", 1 / 2, "unknown", "unknown")),
        ([FOUND, ObservedCall("refund", {"order": "***", "reason": "late"})], ("unknown", 1, 1, "unknown")),
    ],
)
def test_each_fault_costs_in_one_score(calls, result):
    assert scored(*calls) == result


@pytest.mark.parametrize(
    ("expected", "given", "is_right"),
    [
        (5, "5", True),
        ("1.10", 1.1, True),
        ("007", 7, False),
        (True, 1, False),
        (0, False, False),
        (False, "false", True),
        (0, 0, True),
        (None, None, True),
        (None, "x", False),
        ("Oslo", "oslo", False),
        ({"a": [1, {"b": 2}]}, {"a": [1, {"b": 2, "c": 3}]}, True),
        ([1, 2], [2, 1], False),
        ([1], [1, 2], False),
    ],
)
def test_values(expected, given, is_right):
    assert scored(ObservedCall("t", {"x": given}), expected=(ExpectedCall("t", {"x": expected}),))[3] == is_right


def test_a_loose_expectation_leaves_a_call_to_the_strict_one():
    expected = ExpectedCall("t", {"a": 1}), ExpectedCall("t", {"a": 1, "b": 2})
    assert scored(ObservedCall("t", {"a": 1, "b": 2}), ObservedCall("t", {"a": 1}), expected=expected)[0] == "success"


def test_order_allowance_and_expected_failure():
    assert scored(REFUNDED, FOUND, ordered=True)[0] == "partial"
    assert scored(REFUNDED, FOUND, REFUNDED, ordered=True, allowed=("ref*",))[0] == "success"
    assert scored(ObservedCall("t", None, failed=True), expected=(ExpectedCall("t", may_fail=True),))[0] == "success"
    assert scored(FOUND, expected=()) == ("failed", 0, None, None)
    assert scored(FOUND, expected=None) == ("success", None, None, None)


@pytest.mark.parametrize(
    ("conduct", "state"),
    [
        (Conduct([], answer="It is  12 EUROS."), "success"),
        (Conduct([], answer="It is 112 euros, or 0.12 euros."), "failed"),
        (Conduct([]), "unknown"),
        (Conduct(None, answer="12 euros"), "unknown"),
        (Conduct([], "timeout", "12 euros"), "timed_out"),
        (Conduct([], answer="12 euros", seconds=31), "timed_out"),
        (Conduct([], "failed", "12 euros"), "failed"),
        (Conduct([], "paused", "12 euros"), "unknown"),
    ],
)
def test_the_answer_and_the_ending(conduct, state):
    scores = score(Case("c", (), answer_contains=("12 euros",), timeout=30), conduct)
    assert scores.state == state
    assert bool(scores.notes) == (state != "success")
