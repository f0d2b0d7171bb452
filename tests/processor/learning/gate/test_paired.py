import random

import pytest

from loopwatch_processor.learning.gate.paired import cases_needed, paired
from loopwatch_processor.learning.results.model import spread

stats = pytest.importorskip("scipy.stats")


@pytest.mark.parametrize(("better", "worse"), [(4, 0), (5, 0), (1, 1), (0, 9), (30, 10), (20, 20), (50_300, 49_700)])
def test_pass_or_fail_gets_the_exact_sign_test(better, worse):
    test = paired([1] * better + [-1] * worse + [0] * 50)
    for p, alternative in ((test.p_gain, "greater"), (test.p_loss, "less")):
        assert p == pytest.approx(stats.binomtest(better, better + worse, alternative=alternative).pvalue, rel=1e-8)


@pytest.mark.parametrize("count", [17, 200, 5000])
@pytest.mark.parametrize("shift", [-0.05, 0, 0.02])
def test_many_graded_changes_get_the_t_test(count, shift):
    draw = random.Random(count)
    changes = [draw.gauss(shift, 0.2) for _ in range(count)]
    correction = min(map(abs, changes)) / count
    expected = stats.ttest_1samp(changes, correction, alternative="greater").pvalue
    assert paired(changes).p_gain == pytest.approx(expected, rel=1e-5)


def test_few_graded_changes_get_the_permutation_test():
    changes = [1 / 3, 2 / 3, -1 / 3, 1, 1 / 3, -2 / 3, 1]
    exact = stats.permutation_test(
        ([round(3 * one) for one in changes],), sum, permutation_type="samples", alternative="greater"
    )
    assert paired([*changes, 0, 0]).p_gain == pytest.approx(exact.pvalue)


def test_rounding_is_no_change():
    assert paired([0.1 + 0.2 - 0.3] * 100).p_gain == 1


@pytest.mark.parametrize("margin", [0.02, 0.05, 0.1])
def test_the_advised_number_of_cases_is_the_least_that_will_do(margin):
    needed = cases_needed(margin)
    assert paired([0] * (needed - 1)).at_least <= -margin < paired([0] * needed).at_least


def test_an_unfinished_run_adds_no_spread():
    whole = [(run, f"c{case}", float(case < passed)) for run, passed in (("a", 4), ("b", 6)) for case in range(10)]
    assert spread([("c", "c9", 0.0), *whole]) == pytest.approx(0.1 * 2**0.5)
    assert spread([("c", "c9", 0.0), *whole[:10]]) is None
