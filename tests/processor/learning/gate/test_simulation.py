"""How often the gate accepts, on simulated sets of 200 cases. `pytest -s` prints the figures."""

import random

import pytest

from loopwatch_processor.learning.gate.checks import Background, GateLimits
from loopwatch_processor.learning.gate.decision import decide
from loopwatch_processor.learning.gate.sides import GateSide
from loopwatch_processor.learning.results.model import CaseResult

pytestmark = pytest.mark.slow


def case(draw, fixed, broken, flaky):
    """Its chance of passing, before and after."""
    kind = draw.random()
    if kind < fixed + broken:
        return (0, 1) if kind < fixed else (1, 0)
    chance = draw.uniform(0.2, 0.8) if kind > 1 - flaky else float(draw.random() < 0.7)
    return chance, chance


def side(draw, chances, runs):
    scores = ((str(at), str(run), draw.random() < chance) for at, chance in enumerate(chances) for run in range(runs))
    return GateSide("", [CaseResult(name, float(passed), run) for name, run, passed in scores])


def accepted(trials, fixed=0.0, broken=0.0, flaky=0.0, runs=1, cases=200, no_worse=False, margin=None):
    draw, count, limits = random.Random(7), 0, GateLimits(no_worse, margin)
    for _ in range(trials):
        before, after = zip(*(case(draw, fixed, broken, flaky) for _ in range(cases)), strict=True)
        count += decide(side(draw, before, runs), side(draw, after, runs), limits, Background()).accepted
    print(f"{fixed=} {broken=} {flaky=} {runs=} {cases=} {limits}: {count / trials:.1%} of {trials}")
    return count / trials


@pytest.mark.parametrize(
    "change", [{"fixed": 0.05, "broken": 0.05}, {"flaky": 0.2}, {"flaky": 1}, {"flaky": 0.2, "runs": 3}], ids=str
)
def test_a_change_that_does_nothing_is_seldom_accepted(change):
    assert accepted(1000, **change) <= 0.06


@pytest.mark.parametrize("noise", [{}, {"flaky": 0.1}, {"flaky": 0.2, "runs": 3}], ids=str)
def test_a_change_that_fixes_15_and_breaks_5_percent_is_mostly_accepted(noise):
    assert accepted(500, fixed=0.15, broken=0.05, **noise) >= 0.85


def test_one_run_of_a_flaky_set_misses_the_same_change_more_often():
    assert 0.7 <= accepted(500, fixed=0.15, broken=0.05, flaky=0.2) < 0.9


@pytest.mark.parametrize("sets", [{"cases": 10}, {"cases": 30}, {"cases": 60, "flaky": 0.5}], ids=str)
def test_a_small_or_noisy_set_does_not_let_a_loss_past_a_margin(sets):
    assert accepted(1000, broken=0.1, no_worse=True, margin=0.1, **sets) <= 0.06


def test_no_worse_mostly_accepts_a_harmless_change():
    assert accepted(500, flaky=0.2, no_worse=True) >= 0.9


@pytest.mark.parametrize(("cases", "most"), [(10, 0.4), (200, 0.0)])
def test_without_a_margin_only_a_small_set_lets_a_loss_through(cases, most):
    assert accepted(500, broken=0.1, no_worse=True, cases=cases) <= most
