import pytest

from loopwatch_processor.compare.rates import Share, design_effect, p_value, unsteadiness


def test_the_p_value_is_fishers_with_half_of_the_table_seen():
    assert p_value(Share(1, 4), Share(3, 4)) == pytest.approx((1 + 16 / 2) / 70)  # the lady tasting tea
    assert p_value(Share(10, 10), Share(0, 10)) == pytest.approx(0.5 / 184_756)
    assert p_value(Share(5, 50), Share(10, 100)) == pytest.approx(0.5, abs=0.02)
    assert 0 < p_value(Share(0, 10**9), Share(10**8, 10**9)) < 1e-200


def test_dependent_calls_count_for_less():
    assert p_value(Share(0, 100), Share(100, 100), 10) == pytest.approx(p_value(Share(0, 10), Share(10, 10)))
    assert design_effect([Share(10, 10), Share(0, 10)] * 20) == pytest.approx(10)
    assert design_effect([Share(1, 1), Share(0, 1)] * 20) == pytest.approx(1)


def test_a_rate_that_swings_is_unsteady_and_one_that_steps_is_not():
    calm, high = Share(100, 1000), Share(300, 1000)
    assert unsteadiness([calm, high] * 10) > 100
    assert unsteadiness([calm] * 10 + [high] * 10) == 1
