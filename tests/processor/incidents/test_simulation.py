"""A short run of `benchmarks.incidents`, and the sequential test's own guarantee."""

import random

import pytest

from benchmarks.incidents import PAST, Rig, calls_until_open, healthy_days, sized
from benchmarks.simulated_services import CODER, HOUR, MONDAY, SHOP
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.compare.sequential import Excursion, advance


def test_a_score_reaches_its_bar_as_seldom_as_is_claimed_though_it_is_looked_at_after_every_run():
    draw, alarms, runs, excursion = random.Random(1), 0, 60_000, None
    for _ in range(runs):
        excursion = excursion or Excursion(Share(0, 0), limit=0.1, bar=4, worse=0.3, began=0, first_trace_id=b"")
        share = draw.choice((0.5, 1.0)) if draw.random() < 0.1 / 0.75 else 0.0  # right at the limit
        if not advance(excursion, share, 1, share > 0) or excursion.score >= excursion.bar:
            alarms, excursion = alarms + (excursion.score >= excursion.bar), None
    assert 0 < alarms < runs / 2.718**4


@pytest.mark.parametrize("calls_a_day", [3_000, 3_000_000])
def test_two_healthy_weeks_open_nothing_and_a_broken_step_opens_one(calls_a_day):
    service, rig = sized(SHOP, calls_a_day, seed=7), Rig()
    rig.add_up(service, MONDAY, MONDAY + PAST, HOUR)
    assert rig.detector.news == []
    service.faults = {"close_account": {"fails": 1.0}}
    assert calls_until_open(rig.fork(), service, MONDAY + PAST, "close_account") == (5, 1)


def test_a_healthy_coding_agent_opens_nothing():
    assert healthy_days(sized(CODER, 3_000, seed=7), days=5).detector.news == []
