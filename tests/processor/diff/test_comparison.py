import random

import pytest

from loopwatch_core.checks.drift import hide_field_names
from loopwatch_core.errors import UsageError
from loopwatch_processor.common.nanoseconds import SECOND
from loopwatch_processor.compare.question import Question, answer_within
from loopwatch_processor.compare.render import text_diff
from tests.support.traffic import RUN, START, as_counted, as_stored, as_traces, call, timed, traffic

GOOD, BAD = call("order"), call("order", "failed", "timeout")


@pytest.fixture(params=[as_traces, as_stored, as_counted])
def source_of(request):
    return request.param


@pytest.fixture
def diff(source_of):
    def compare(before, after, **asked):
        question = Question(at=str(START + 10 * len(before)), **asked)
        return answer_within(source_of(timed(before + after)), question, 0)

    return compare


def runs(*kinds, count=120, run=RUN):
    """These kinds of run in turn."""
    return [[run, *kinds[number % len(kinds)]] for number in range(count)]


def relabelled(some_runs, **labels):
    return [[each._replace(**labels) for each in run] for run in some_runs]


def told(found):
    return [(change.direction, change.measure.place.step, change.summary) for change in found.changes]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([GOOD], [GOOD, BAD], ("worse", "failed")),
        ([GOOD, BAD], [GOOD], ("better", "failed")),
        ([GOOD], [GOOD, call("order", "empty")], ("worse", "found nothing")),
        ([GOOD, BAD], [GOOD, call("order", "empty")], ("worse", "found nothing")),  # the tool now hides its failures
        ([GOOD], [GOOD, call("order", "blocked", "guardrail")], ("worse", "blocked")),
        ([GOOD, BAD], [GOOD, call("order", "failed", "auth")], ("changed", "failed with auth")),
        ([GOOD, BAD], [GOOD, call("order", "failed", "timeout", delivery="lost")], ("worse", "signal lost")),
        ([GOOD], [call("order", shape="text")], ("worse", "returned text")),
        ([GOOD], [call("order", shape="object:body,id")], ("worse", "result lacks text")),
        ([GOOD], [call("order", shape="object:id,more,text")], ("changed", "result has more")),
    ],
)
def test_one_cause_is_one_entry(diff, before, after, expected):
    found = diff(runs(*before), runs(*after))
    assert told(found) == [(expected[0], "order", expected[1])]
    assert found.is_worse == (expected[0] == "worse")


def test_switching_content_capture_changes_no_field(diff):
    assert told(diff(runs(GOOD), runs(call("order", shape=hide_field_names("object:id,text"))))) == []


def test_steps_that_come_and_go_rank_below_harm(diff):
    found = diff(runs(GOOD + call("check")), runs(GOOD + call("guess"), BAD + call("guess")))
    assert told(found)[0] == ("worse", "order", "failed")
    assert sorted(told(found)[1:]) == [("changed", "check", "vanished"), ("changed", "guess", "appeared")]


def test_a_new_step_that_fails_is_for_the_worse(diff):
    found = diff(runs(GOOD), runs(GOOD, call("guess", "failed", "not_found")))
    assert told(found) == [("worse", "guess", "appeared, and fails often")]


def test_failed_runs_and_other_agents_are_echoes_of_the_tool(diff):
    other, failed = call("order", agent="billing"), RUN._replace(outcome="failed")
    broken = BAD + call("order", "failed", "timeout", agent="billing")
    found = diff(runs(GOOD + other), runs(broken, run=failed))
    assert told(found) == [("worse", "order", "failed")]
    assert "run ended as failed" in text_diff(found)
    assert "billing / order" in text_diff(found)
    assert told(diff(runs(GOOD), runs(GOOD, run=failed))) == [("worse", "", "run ended as failed")]


def test_the_evidence_of_agents_that_share_a_tool_adds_up():
    def period(failing):
        kinds = [("failed", "timeout")] * failing + [()] * (20 - failing)
        return [[RUN._replace(agent=agent), *call("order", *kind, agent=agent)] for kind in kinds for agent in "abc"]

    source, at = as_traces(timed(period(0) + period(4))), str(START + 600)
    assert told(answer_within(source, Question(at=at), 0)) == [("worse", "order", "failed")]
    assert told(answer_within(source, Question(at=at, agent="a"), 0)) == []


def test_a_shift_of_traffic_to_a_flaky_tool_is_no_change(diff):
    flaky = call("shell") + call("shell", "failed", "timeout")
    assert told(diff(runs(*[GOOD] * 9, flaky), runs(GOOD, *[flaky] * 9))) == []


@pytest.mark.parametrize("stuck", [BAD, call("order", shape="text"), call("poll")], ids=["fails", "shape", "new"])
def test_one_stuck_run_is_no_change(diff, stuck):
    assert told(diff(runs(GOOD), [*runs(GOOD), [RUN, *stuck * 60]])) == []


def test_a_drill_is_no_change(diff):
    drill = relabelled(runs(GOOD) + runs(BAD), environment="drill")
    assert told(diff(runs(GOOD) + drill[:120], runs(GOOD) + drill[120:])) == []


@pytest.mark.parametrize("cut", [120, 240, 300], ids=["in the baseline", "at the border", "in the candidate"])
def test_when_it_began(diff, cut):
    both = runs(GOOD, count=cut) + runs(BAD, GOOD, count=480 - cut)
    (change,) = diff(both[:240], both[240:]).changes
    assert (change.began, change.first_trace_id) == ((START + 10 * cut) * SECOND, f"{START + 10 * cut:032x}")


def test_a_start_between_the_periods_is_unknown(source_of):
    later = START + 86400
    source = source_of(timed(runs(GOOD)) + timed(runs(GOOD, BAD), later))
    (change,) = answer_within(source, Question(at=str(later)), 0).changes
    assert (change.began, change.first_trace_id) == (None, f"{later + 10:032x}")


def test_unasked_it_finds_a_late_change_to_the_minute(source_of):
    draw = random.Random(1)
    healthy = [[RUN, *(BAD if draw.random() < 0.03 else GOOD)] for _ in range(2000)]
    (change,) = answer_within(source_of(timed(healthy + runs(BAD, count=100), every=120)), Question(), 0).changes
    assert change.began == (START + 2000 * 120) * SECOND
    assert change.after.rate > 0.5


@pytest.mark.parametrize("name", ["version", "policy"])
def test_releases_that_run_side_by_side(source_of, name):
    old, new = relabelled(runs(GOOD), **{name: "a"}), relabelled(runs(GOOD, BAD), **{name: "b"})
    source = source_of(timed([run for pair in zip(old, new, strict=True) for run in pair]))
    for question in (Question(), Question(**{f"baseline_{name}": "a", f"candidate_{name}": "b"})):
        found = answer_within(source, question, 0)
        assert (found.candidate.label, told(found)) == (f"{name} b", [("worse", "order", "failed")])
    with pytest.raises(UsageError, match=f"No run has the {name} 'c'; there is a, b"):
        answer_within(source, Question(**{f"baseline_{name}": "a", f"candidate_{name}": "c"}), 0)


def test_it_can_be_narrowed_to_a_tool(diff):
    before, after = runs(GOOD + call("check")), runs(BAD + call("check"))
    assert told(diff(before, after, tool="check")) == []
    with pytest.raises(UsageError, match="Neither side has"):
        diff(before, after, tool="chek")


@pytest.mark.slow
def test_it_is_quiet_on_healthy_traffic_and_finds_a_real_change(diff):
    draws = [random.Random(seed) for seed in range(20)]
    assert sum(bool(diff(traffic(draw, 150), traffic(draw, 150)).changes) for draw in draws) <= 1
    tops = [told(diff(traffic(draw, 300), traffic(draw, 300, {"order": 0.6})))[:1] for draw in draws[:5]]
    assert tops.count([("worse", "order", "failed")]) >= 4
