"""The methods, on simulated histories. benchmarks/forecast.py has the same with more seeds."""

import sys
from collections import Counter

import pytest

from benchmarks import forecast as simulation
from loopwatch_processor.common.nanoseconds import HOUR
from loopwatch_processor.compare.rates import Share
from loopwatch_processor.learning import forecast as package
from loopwatch_processor.learning.forecast import regression
from loopwatch_processor.learning.forecast.forecasting import choose, compare_weeks, forecast
from loopwatch_processor.learning.forecast.model import HORIZON, WEEK, History, trend_effects
from loopwatch_processor.learning.forecast.regression import features

WARNED = simulation.Scenario(lag=(5, 8))


def history_of(passes, tallies=None):
    return History(len(passes) * HOUR, [Share(*each) for each in passes], tallies or [{}] * len(passes))


def forecast_of(passes):
    history = history_of(passes)
    return forecast(choose(history), history, history.last, 0.8)


@pytest.fixture(scope="module")
def warned():
    simulated = simulation.simulate(WARNED, seed=100)
    return simulated, simulation.method_for(simulated.history)


def test_where_faults_come_before_drops_the_model_is_closer_and_earlier_than_no_change(warned):
    simulated, method = warned
    ours, theirs = (simulation.score(predict, simulated) for predict in (method.predict, simulation.no_change))
    assert method.name == "model"
    assert ours.squared_error < theirs.squared_error / 2
    assert min(ours.leads) > 0 > max(theirs.leads)


def test_the_effects_add_up_to_the_forecast_and_name_the_cause(warned):
    simulated, method = warned
    made = forecast(method, simulated.history, simulated.drops[-2] - 2, 0.8)
    assert made.pass_rate > 0.8 > made.predicted
    assert made.pass_rate + sum(each.effect for each in made.effects) == pytest.approx(made.predicted)
    assert sum(each.share for each in made.effects) == pytest.approx(1)
    assert (made.effects[0].feature, made.effects[0].value < 0.6, made.alert) == ("tool_success_rate", True, True)


@pytest.mark.slow
def test_with_nothing_to_predict_the_model_is_chosen_no_more_often_than_chance():
    scenarios = simulation.NOTHING_TO_PREDICT.values()
    methods = [
        simulation.method_for(simulation.simulate(each, seed).history) for each in scenarios for seed in range(7)
    ]
    assert all(method.backtest for method in methods)
    assert sum(method.name == "model" for method in methods) <= 0.05 * len(methods)


def test_no_outcome_is_learnt_before_it_is_known(warned):
    known = regression.examples(warned[0].history, range(20, 300))
    folds = list(regression.folds(known))
    assert [asked[0].hour - learnt[-1].hour for learnt, asked in folds] == [HORIZON] * 4
    assert [each.hour for _, asked in folds for each in asked] == list(range(104, 300))


def test_features_and_the_trend_do_not_depend_on_later_hours(warned):
    whole = warned[0].history
    for hour in range(warned[0].drops[0], warned[0].drops[0] + 12):
        cut = History((hour + 1) * HOUR, whole.passes[: hour + 1], whole.tallies[: hour + 1])
        assert features(cut, hour) == pytest.approx(features(whole, hour), nan_ok=True)
        assert trend_effects(cut, hour) == trend_effects(whole, hour)


def test_without_the_extra_the_trend_is_used_and_says_why(warned, monkeypatch):
    monkeypatch.delitem(sys.modules, f"{package.__name__}.regression")
    monkeypatch.delattr(package, "regression")
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    method = simulation.method_for(warned[0].history)
    assert (method.name, "[forecast]" in method.reason) == ("trend", True)


def test_a_service_that_always_passes_and_sends_no_runs_stays_where_it_is():
    made = forecast_of([(10, 10)] * 2 * WEEK)
    assert (made.method, made.predicted, made.backtest.p_value) == ("trend", 1, 1)


def test_the_trend_follows_a_real_slope_and_not_noise():
    sliding = forecast_of([(950 - 10 * hour, 1000) for hour in range(12)])
    assert (sliding.method, sliding.pass_rate, sliding.predicted) == ("trend", 0.84, pytest.approx(0.81, abs=0.005))
    noisy = forecast_of([(passed, 5) for passed in (5, 5, 4, 5, 4, 5, 4, 4, 5, 4, 4, 3)])
    assert noisy.predicted == noisy.pass_rate == 52 / 60
    assert forecast_of([(max(0, 900 - 100 * hour), 1000) for hour in range(12)]).predicted == 0


@pytest.mark.parametrize(
    ("passed", "low_periods"), [([90, 90], 0), ([90, 70], 1), ([70], 1), ([70, 70], 2), ([70, 90], 0), ([80, 80], 0)]
)
def test_it_alerts_after_two_periods_running_below_the_floor(passed, low_periods):
    made = forecast_of([(0, 0), *((each, 100) for each in passed)])
    assert (made.low_periods, made.alert) == (low_periods, low_periods == 2)


@pytest.mark.parametrize(
    ("last", "this", "verdict"),
    [
        ([(8, 10)] * WEEK, [(9, 10)] * WEEK, "better"),
        ([(9, 10)] * WEEK, [(8, 10)] * WEEK, "worse"),
        ([(9, 10)] * WEEK, [(9, 10)] * (WEEK - 3) + [(8, 10)] * 3, "no_clear_change"),
        ([(900, 1000)] * WEEK, [(900, 1000)] * (WEEK - 3) + [(0, 1000)] * 3, "no_clear_change"),
        ([(0, 0)] * (WEEK - 1) + [(3, 5)], [(0, 0)] * (WEEK - 1) + [(5, 5)], "too_few_to_tell"),
        ([(0, 0)] * WEEK, [(9, 10)] * WEEK, "too_few_to_tell"),
    ],
)
def test_weeks_differ_only_by_more_than_chance_and_one_bad_evening(last, this, verdict):
    assert [(each.figure, each.verdict) for each in compare_weeks(history_of(last + this))] == [("pass_rate", verdict)]


@pytest.mark.parametrize("hours", [18, *range(24, WEEK + 1, 24)])
@pytest.mark.parametrize(("old", "new", "verdict"), [(93, 0, "worse"), (93, 80, "worse"), (40, 93, "better")])
@pytest.mark.parametrize("traffic", [1, 100])
def test_a_lasting_change_shows_on_whichever_day_it_began(hours, old, new, verdict, traffic):
    passes = [(old * traffic, 100 * traffic)] * (2 * WEEK - hours) + [(new * traffic, 100 * traffic)] * hours
    (found,) = compare_weeks(history_of(passes))
    assert found.verdict == verdict
    assert found.rate == pytest.approx(new / 100, abs=0.25 * abs(old - new) / 100 + 1e-9)


def test_weekends_and_nights_make_no_week_worse():
    week = [(600 if hour >= 120 or hour % 24 >= 12 else 900, 1000) for hour in range(WEEK)]
    assert compare_weeks(history_of(week * 2))[0].verdict == "no_clear_change"


def test_a_week_that_could_not_be_judged_is_not_a_perfect_one():
    tallies = [{"tool": Counter(ok=8, failed=2)}] * WEEK + [{"tool": Counter(unverified=10)}] * WEEK
    (tools,) = compare_weeks(history_of([(0, 0)] * 2 * WEEK, tallies))
    assert (tools.this_week.rate, tools.this_week.coverage, tools.verdict) == (None, 0, "too_few_to_tell")
