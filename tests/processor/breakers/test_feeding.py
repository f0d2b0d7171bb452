"""What opens a breaker and what must not, from real OTLP on a fake clock."""

import logging

import pytest

from loopwatch_core import attributes as ours
from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_processor.fleet.breakers import feed, sync
from loopwatch_processor.fleet.breakers.replay import FleetReplay
from loopwatch_processor.metrics.series import OVERFLOW
from tests.support.fleet import DOWN, MISUSED, PARCEL, tool_span
from tests.support.spans import ABSENT, GOOD, Trace

BLOCKED = {ours.OUTCOME: "blocked", ours.REASON: "breaker_open"}
PER_TENANT = {"find_parcel": ToolRule(breaker_key="tenant")}


def test_five_failures_running_open_it(replica, caplog):
    assert replica.calls(*[GOOD] * 50, *[DOWN] * 4).state() == "closed"
    trace = Trace()
    assert replica.calls(DOWN, trace=trace).state() == "open"
    (line,) = caplog.messages
    assert "find_parcel of shop (unknown) went from closed to open" in line
    assert f"trace_id={trace.id.hex()}" in line
    assert replica.metric("loopwatch_breaker_transitions_total") == {(*PARCEL[:3], "open"): 1}
    states = replica.metric("loopwatch_breaker_state")
    assert [labels for labels, value in states.items() if value] == [(*PARCEL[:3], "observe", "open")]
    assert len(states) == 5


def test_half_of_ten_calls_open_it(replica):
    assert replica.calls(*[DOWN, GOOD] * 4, DOWN).state() == "closed"
    assert replica.calls(GOOD).state() == "open"


def test_failures_among_many_good_calls_do_not(replica):
    assert replica.calls(*[GOOD, GOOD, DOWN] * 40).state() == "closed"
    assert replica.counts() == (40, 120)


def test_two_runs_cannot_open_it(replica):
    for trace in (Trace(), Trace()):
        replica.calls(*[DOWN] * 20, trace=trace)
    assert replica.state() == "closed"
    assert replica.calls(DOWN).state() == "open"


def test_a_thousand_bad_arguments_neither_open_it_nor_hide_an_outage(replica):
    assert replica.calls(*[MISUSED] * 1000).state() == "closed"
    assert replica.calls(*[DOWN, MISUSED] * 5).state() == "open"


@pytest.mark.parametrize(
    "options",
    [
        {"ago": 3600},
        {"ago": 120},
        {"ago": -3600},
        {"resource": {"deployment.environment.name": "drill"}},
        BLOCKED,
    ],
    ids=["stale", "not fresh", "future", "drill", "blocked"],
)
def test_these_open_nothing(replica, options):
    replica.calls(*[DOWN] * 20, **options).state()
    assert not replica.fleet.cache.breakers


@pytest.mark.parametrize(("ago", "side"), [(-3600, "future"), (3600, "past")])
def test_a_clock_far_off_is_named_once(replica, caplog, ago, side):
    replica.calls(DOWN, DOWN, ago=ago)
    assert caplog.messages == [
        f"spans of shop end 3600 s in the {side}, so fleet breakers ignore them; check both clocks"
    ]


def test_failures_leave_the_window(replica):
    assert replica.calls(*[DOWN] * 4).wait(301).calls(DOWN).state() == "closed"
    assert replica.counts() == (1, 1)


def test_duplicates_count_once(replica):
    spans = [tool_span(DOWN, replica.clock()) for _ in range(3)]
    for _ in range(3):
        replica.send(spans)
    assert replica.counts() == (3, 3)


def test_services_and_environments_are_apart(replica):
    replica.trip(resource={"deployment.environment.name": "staging"}).calls(DOWN).calls(
        DOWN, resource={"service": "bank"}
    )
    assert replica.state(PARCEL._replace(environment="staging")) == "open"
    assert replica.state() == replica.state(PARCEL._replace(service="bank")) == "closed"


def nested(replica, inner, outer):
    trace = Trace()
    parent = tool_span(outer, replica.clock(), trace)
    replica.send([tool_span(inner, replica.clock(), trace, parent=parent), parent])


def side_by_side(replica, first, second):
    trace = Trace()
    replica.send([tool_span(first, replica.clock(), trace)], scope="one")
    replica.send([tool_span(second, replica.clock(), trace)], scope="other")


def in_two_traces(replica, first, second):
    stated = {ours.OUTCOME: "failed", ours.REASON: "timeout"} if first == DOWN else {ours.OUTCOME: "ok"}
    replica.send([tool_span(ABSENT, replica.clock(), **stated)], scope=ours.SCOPE)
    replica.send([tool_span(second, replica.clock())], scope="other")


@pytest.mark.parametrize("duplicates", [nested, side_by_side, in_two_traces])
def test_two_spans_of_one_call_count_once(replica, duplicates):
    for result in [GOOD] * 30 + [DOWN] * 4:
        duplicates(replica.wait(0.01), result, result)
    assert (replica.counts(), replica.state()) == ((4, 34), "closed")


@pytest.mark.parametrize("duplicates", [nested, side_by_side])
@pytest.mark.parametrize("results", [(DOWN, ABSENT), (ABSENT, DOWN)])
def test_the_duplicate_that_shows_the_failure_decides(replica, duplicates, results):
    for _ in range(3):
        duplicates(replica.wait(1), *results)
    assert replica.counts() == (3, 3)


def test_parallel_calls_are_no_duplicates(replica):
    trace = Trace()
    replica.send([tool_span(DOWN, replica.clock(), trace) for _ in range(3)])
    assert replica.counts() == (3, 3)


def test_another_emitters_span_of_a_blocked_call_is_no_probe(replica):
    replica.trip().state()
    assert replica.wait(30).state() == "half_open"
    replica.wait(1).send([tool_span(ABSENT, replica.clock(), **BLOCKED)], scope=ours.SCOPE)
    replica.send([tool_span(ABSENT, replica.clock())], scope="other")
    assert replica.state() == "half_open"


@pytest.mark.parametrize("good", [GOOD, ABSENT], ids=["with content", "without"])
def test_it_backs_off_and_closes_with_no_agent_to_take_a_lease(replica, good, caplog):
    caplog.set_level(logging.INFO, "loopwatch_processor")
    assert replica.calls(*[good] * 20).trip().state() == "open"
    assert replica.calls(good).wait(23).state() == "open"
    assert replica.wait(7).state() == "half_open"
    assert replica.calls(DOWN).state() == "open"
    assert replica.wait(47).state() == "open"
    assert replica.wait(13).state() == "half_open"
    assert replica.calls(good).state() == "closed"
    assert replica.calls(DOWN).state() == "closed"
    assert replica.counts() == (1, 1)
    history = [change.state for change in reversed(replica.operations.history())]
    assert history == ["open", "half_open", "open", "half_open", "closed"]
    assert len([line for line in caplog.messages if "trace_id=" in line]) == 5


def test_one_tenant_does_not_take_the_tool_from_the_others(replica_with):
    replica = replica_with(tools=PER_TENANT)
    replica.calls(*[GOOD] * 30, arguments={"tenant": "b"}).trip(arguments={"tenant": "a", "text": "long " * 200})
    replica.trip(**{ours.BREAKER_KEY: "c"}).trip()  # the last show no arguments
    states = [replica.state(PARCEL._replace(key=key)) for key in ("a", "b", "c", "")]
    assert states == ["open", "closed", "open", "closed"]
    assert len(replica.metric("loopwatch_breaker_state")) == 5


def test_a_disabled_tool_never_opens(replica_with):
    replica = replica_with(tools=PER_TENANT)
    replica.operations.disable(PARCEL, "ada", "flaky by design")
    assert replica.trip(arguments={"tenant": "a"}).state(PARCEL._replace(key="a")) == "closed"
    assert replica.wait(10**6).state() == "disabled"


def test_it_tells_which_calls_it_would_have_stopped(replica):
    records = []
    replica.pipeline.on_arrival = lambda *arrival: (records.extend(arrival[1]), replica.fleet.on_arrival(*arrival))
    replica.trip().state()
    replica.calls(DOWN).wait(30).state()
    replica.calls(GOOD).state()
    replica.calls(GOOD)
    assert list(map(replica.fleet.would_have_stopped, records)) == [False] * 5 + [True, False, False]


def test_unique_names_grow_nothing_and_push_out_no_other_service(replica_with, monkeypatch):
    monkeypatch.setattr(feed, "_MOST_TALLIES", 20)
    monkeypatch.setattr(sync, "MOST_WINDOWS", 20)
    monkeypatch.setattr(sync, "MOST_TRIPPED_OF_A_SERVICE", 5)
    replica = replica_with(max_label_values=3)
    replica.calls(*[DOWN] * 4)
    for number in range(60):
        replica.trip(name=f"tool_{number}", resource={"service": "noisy"}).state()
    assert len(replica.operations.listing().breakers) <= 25
    assert len(replica.fleet.cache.breakers) == 5
    assert replica.fleet.errors
    steps = {labels[2] for labels in replica.metric("loopwatch_breaker_state") if labels[0] == "noisy"}
    assert steps == {"tool_0", "tool_1", "tool_2", OVERFLOW}
    assert replica.calls(DOWN).state() == "open"
    for _ in range(5):
        replica.wait(700).state()
    assert (replica.operations.listing().breakers, replica.fleet.cache.breakers) == ([], {})
    assert not replica.metric("loopwatch_breaker_state")


def test_old_traces_are_replayed(replica):
    replica.pipeline.sinks = [replay := FleetReplay(Settings())]
    replica.calls(*[DOWN] * 12, ago=10**6).pipeline.assembler.finish()
    assert [(outcome.breaker, outcome.saved_calls) for outcome in replay.outcomes()] == [(PARCEL, 7)]
