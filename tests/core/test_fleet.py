import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec.structs import replace

from loopwatch_core.breakers.fleet.policy import BreakerId, BreakerPolicy, as_key, effect_of
from loopwatch_core.breakers.fleet.replay import ReplayedCall, replay
from loopwatch_core.breakers.fleet.states import CLOSED, USE_WITHIN
from loopwatch_core.breakers.fleet.windows import Window, WindowTotals, add_up
from loopwatch_core.config import Settings
from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.outcome.verdicts import Verdict

POLICY = BreakerPolicy.of(Settings())
START = 1_800_000_000.0
OUTAGE = WindowTotals(5, 5, 3, 5, 3, START, "run")
QUICK = settings(max_examples=100, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
CHANCES = st.sampled_from([0.0, 0.5, 1.0])
EFFECTS = st.sampled_from(["failure", "answer", "nothing"])


def half_open(policy=POLICY):
    opened = CLOSED.weighing(OUTAGE, START, policy, 0)
    return opened.at(opened.until, policy)


class Fleet(RuleBasedStateMachine):
    """Agents on three replicas, an operator and a clock, beside a model that keeps every call."""

    @initialize(probes=st.integers(1, 3), starts_open=st.booleans())
    def begin(self, probes, starts_open):
        self.policy = replace(POLICY, probes=probes, max_open_time=100.0)
        self.now, self.ids = START, itertools.count()
        self.breaker = half_open(self.policy) if starts_open else CLOSED
        self.now = max(self.now, self.breaker.since)
        self.windows, self.calls = [Window(), Window(), Window()], []
        self.unleased_answer = False
        self.held, self.probing = {}, {}  # as the agents see them: by lease, until when

    def become(self, breaker, allowed):
        before, self.breaker = self.breaker, breaker
        if (breaker.state, breaker.since) == (before.state, before.since):
            return
        assert breaker.state in allowed.get(before.state, ())
        self.held, self.probing = {}, {}
        if breaker.state == "closed":
            self.calls = []
        if breaker.state == "open":
            full = min(30 * 2**before.trips, 100)
            assert 0.8 * full - 1e-3 <= breaker.until - self.now <= full + 1e-3

    @rule(seconds=st.sampled_from([0.5, 1, 2.5, 10, 31, 100, 400]))
    def time_passes(self, seconds):
        self.now += seconds
        was_due = 0 < self.breaker.until <= self.now
        before = self.breaker
        self.become(
            before.at(self.now, self.policy),
            {"open": ["half_open"]} | dict.fromkeys(["half_open", "forced_open", "disabled"], ("closed",)),
        )
        assert (self.breaker.state != before.state) == was_due

    @rule(
        calls=st.lists(st.tuples(st.integers(0, 2), st.sampled_from("abcd"), st.sampled_from([1, 1, 0])), max_size=8),
        chance=CHANCES,
    )
    def calls_end(self, calls, chance):
        if self.breaker.state != "closed":
            return
        for replica, run, failed in calls:
            self.now += 0.25
            if self.windows[replica].cleared < self.breaker.cleared:
                self.windows[replica] = Window(self.breaker.cleared)
            if failed:
                self.windows[replica].add_failure(run, self.now, self.policy)
            else:
                self.windows[replica].add_answers(1, self.now, self.policy)
            self.calls.append((self.now, run, failed))
        totals = add_up(self.windows, self.breaker.cleared, self.now, self.policy)
        should_open = self.should_open()
        self.become(self.breaker.weighing(totals, self.now, self.policy, chance), {"closed": ["open"]})
        assert (self.breaker.state == "open") == should_open

    def should_open(self):
        recent = [call for call in self.calls if call[0] // 15 * 15 >= self.now - 300]
        failures = [call for call in recent if call[2]]
        running = list(itertools.takewhile(lambda call: call[2], reversed(recent)))
        by_streak = len(running) >= 5 and len({run for _, run, _ in running}) >= 3
        by_rate = len(recent) >= 10 and 2 * len(failures) >= len(recent) and len({c[1] for c in failures}) >= 3
        return (by_streak or by_rate) and self.now - failures[-1][0] <= 60

    @rule(pace=st.sampled_from([0.1, 1, 60]), renews=st.booleans())
    def agent_asks(self, pace, renews):
        lease = next(iter(self.held)) if renews and self.held else str(next(self.ids))
        self.become(self.breaker.leasing(lease, pace, self.now, self.policy), {})
        if self.breaker.grants(lease, self.now):
            self.held[lease] = self.now + USE_WITHIN
        else:
            self.held.pop(lease, None)

    @rule()
    def agent_probes(self):
        lease = next((lease for lease, until in self.held.items() if until > self.now), None)
        if lease is None:
            return
        del self.held[lease]
        self.probing[lease] = self.now + self.policy.probe_timeout
        self.become(self.breaker.using(lease, self.now, self.policy), {})

    @rule(effect=EFFECTS, is_leased=st.booleans(), chance=CHANCES)
    def probe_ends(self, effect, is_leased, chance):
        lease = self.probing.popitem()[0] if is_leased and self.probing else ""
        before = self.breaker
        after = before.after_call(effect, self.now, lease, "run", self.now, self.policy, chance)
        self.become(after, {"half_open": ["open", "closed"]})
        if before.state == "half_open":
            is_last = effect == "answer" and before.passed + 1 == self.policy.probes
            assert after.state == ("open" if effect == "failure" else "closed" if is_last else "half_open")
            self.unleased_answer = self.unleased_answer or (effect == "answer" and not lease)

    @rule(state=st.sampled_from([None] * 9 + ["forced_open", "disabled", "closed"]))
    def operator_overrules(self, state):
        if state is None:  # most of the time, or the other rules would get nowhere
            return
        self.now += 0.25
        self.breaker = self.breaker.overruled(state, 60, "ada", "a test", self.now)
        self.held, self.probing = {}, {}
        if state == "closed":
            self.calls = []
        assert (self.breaker.state, self.breaker.who) == (state, "ada")

    @invariant()
    def probes_are_bounded(self):
        for later in (self.now, self.now + USE_WITHIN - 0.1, self.now + 20):
            crowded, crowd = self.breaker, [f"greedy{number}" for number in range(5)]
            for lease in crowd:
                crowded = crowded.leasing(lease, 0, later, self.policy)
            out = sum(until > later for until in (*self.held.values(), *self.probing.values()))
            out += sum(crowded.grants(lease, later) for lease in crowd)
            assert out + (0 if self.unleased_answer else self.breaker.passed) <= self.policy.probes
            assert len(crowded.leases) <= self.policy.probes
            assert self.breaker.state == "half_open" or not out

    @invariant()
    def a_dead_holder_frees_its_lease(self):
        if self.breaker.state == "half_open":
            later = self.now + self.policy.probe_timeout
            assert self.breaker.leasing("new", 60, later, self.policy).grants("new", later)

    @invariant()
    def time_alone_closes_it(self):
        breaker = self.breaker
        for _ in range(2):
            breaker = breaker.at(breaker.until, self.policy)
        assert breaker.state == "closed"

    @invariant()
    def buckets_stay_small(self):
        buckets = [bucket for window in self.windows for bucket in window.buckets.values()]
        assert all(len(bucket.failed_at) <= 5 and len(bucket.runs) <= 3 for bucket in buckets)


TestFleet = Fleet.TestCase
TestFleet.settings = settings(QUICK, stateful_step_count=40)


@QUICK
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("abcde"), st.booleans()), max_size=30), st.randoms())
def test_neither_the_replica_nor_the_order_of_arrival_matters(calls, random):
    def verdict(numbered, split):
        windows = [Window(), Window(), Window()]
        for number, (replica, run, failed) in numbered:
            window, at = windows[replica * split], START + 2 * number
            window.add_failure(run, at, POLICY) if failed else window.add_answers(1, at, POLICY)
        totals = add_up(windows, 0, START + 60, POLICY)
        return totals.calls, totals.failures, totals.cause_to_trip(START + 60, POLICY)

    numbered = list(enumerate(calls))
    assert verdict(numbered, split=False) == verdict(random.sample(numbered, len(calls)), split=True)


def test_a_busy_agent_takes_over_an_idle_ones_lease_once_that_has_run_out():
    breaker = half_open()
    now = breaker.since
    breaker = breaker.leasing("idle", 60, now, POLICY).leasing("busy", 1, now, POLICY)
    assert not breaker.grants("busy", now)
    assert not breaker.leasing("idle", 60, now + 1, POLICY).grants("idle", now + 1)
    later = now + breaker.vacancy_for(1, now)
    assert breaker.leasing("busy", 1, later, POLICY).grants("busy", later)


def test_equals_do_not_snatch_a_lease_from_each_other():
    now = half_open().since
    breaker = half_open().leasing("first", 5, now, POLICY)
    assert breaker.leasing("second", 4, now, POLICY) == breaker


def test_a_call_begun_before_it_turned_half_open_is_no_probe_unless_it_has_a_lease():
    now = half_open().since
    breaker = half_open().leasing("lease", 1, now, POLICY)
    assert breaker.after_call("answer", now - 5, "", "run", now, POLICY, 0) == breaker
    assert breaker.after_call("answer", now - 5, "lease", "run", now, POLICY, 0).state == "closed"


def test_the_open_time_never_overflows():
    assert POLICY.time_open(10**6, 0) == POLICY.max_open_time


@pytest.mark.parametrize(
    ("verdict", "rule", "effect"),
    [
        (Verdict("failed", "timeout"), {}, "failure"),
        (Verdict("failed", "unavailable"), {}, "failure"),
        (Verdict("failed", "auth"), {}, "answer"),
        (Verdict("failed", "rate_limited"), {}, "answer"),
        (Verdict("failed", "auth"), {"shared_credentials": True}, "failure"),
        (Verdict("failed", "rate_limited"), {"shared_credentials": True}, "failure"),
        (Verdict("failed", "parse_error"), {}, "answer"),
        (Verdict("failed", "parse_error"), {"fleet_reasons": ("parse_error",)}, "failure"),
        (Verdict("failed", "not_found"), {}, "answer"),
        (Verdict("failed", "invalid_arguments"), {}, "nothing"),
        (Verdict("failed", "unavailable", code="BREAKER_OPEN"), {}, "nothing"),
        (Verdict("blocked", "breaker_open"), {}, "nothing"),
        (Verdict("paused"), {}, "nothing"),
        (Verdict("unverified"), {}, "answer"),
    ],
)
def test_what_a_call_says_of_its_tool(verdict, rule, effect):
    assert effect_of(verdict, ToolRule(**rule)) == effect


def test_a_key_that_is_a_credential_is_hashed():
    assert as_key("acme") == "acme"
    assert "sk-" not in as_key("sk-" + "a1" * 12)


def test_the_replay_counts_what_would_have_been_saved_and_lost():
    name = BreakerId("shop", "prod", "search")
    # A call a second, down for the first 50. It opens at 4.5 s, a probe fails at 35 s, and one works at 96 s.
    calls = [
        ReplayedCall(name, f"run{n}", START + n, START + n + 0.5, "failure" if n < 50 else "answer") for n in range(200)
    ]
    calls += [ReplayedCall(name._replace(tool="other"), "run", START + n, START + n, "failure") for n in range(50)]
    (outcome,) = replay(reversed(calls), POLICY)
    assert (outcome.breaker, outcome.trace_id, outcome.opened_at) == (name, "run4", START + 4.5)
    assert (outcome.outages, outcome.saved_calls, outcome.lost_calls) == (1, 44, 46)
