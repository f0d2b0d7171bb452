"""Whole days of seeded traffic, dealt out by the agent's own hash and judged by the processor's own decision."""

import math
import random

from loopwatch_core.shared.policies import gets_canary
from loopwatch_processor.learning.policies import model
from loopwatch_processor.learning.policies.model import Canary, PolicyState, PolicyTarget
from loopwatch_processor.learning.policies.trial import MOST_MEASURES, Arm, CanaryMeasure, CanaryTrial


def rolled_back_after(seed, conversations, bad, canary_bad=None, measures=MOST_MEASURES, evaluated=(1, 1)):
    """The conversation at which it happens, or None. The rates swing over the day, and it looks after each bad one."""
    dice, canary = random.Random(seed), Canary(1, 0.2, seed, 10**18)
    state = PolicyState(PolicyTarget("shop", "live", "prompt"), canary=canary)
    counts, taken = [[[0, 0], [0, 0]] for _ in range(measures)], [0, 0]
    for number in range(conversations):
        arm = int(not gets_canary(canary.salt, f"conversation-{number}", canary.share))
        taken[arm] += 1
        if dice.random() >= evaluated[arm]:
            continue
        swing, has_news = 1 + 0.5 * math.sin(2 * math.pi * number / conversations), False
        for index, count in enumerate(counts):
            is_bad = dice.random() < swing * (canary_bad if canary_bad and index == arm == 0 else bad)
            count[arm][not is_bad] += 1
            has_news |= is_bad and arm == 0  # nothing else makes the canary look worse
        if has_news:
            trial = CanaryTrial(
                canary.share, *taken, [CanaryMeasure("m", Arm(*ours), Arm(*theirs)) for ours, theirs in counts]
            )
            if model.judge(state, canary, trial, 0)[0].canary is None:
                return number
    return None


def share_rolled_back(days, *arguments, **options):
    return sum(rolled_back_after(seed, *arguments, **options) is not None for seed in range(days)) / days


def test_a_healthy_canary_is_rolled_back_at_most_5_percent_of_the_time():
    assert share_rolled_back(200, 1000, 0.13) <= 0.05


def test_a_canary_that_is_only_evaluated_more_often_is_not_taken_for_worse():
    assert share_rolled_back(40, 1000, 0.2, measures=1, evaluated=(1, 0.25)) <= 0.05
    assert share_rolled_back(20, 1000, 0.2, measures=1, evaluated=(1, 0)) == 0


def test_a_pass_rate_that_falls_from_87_to_61_percent_is_caught():
    assert share_rolled_back(50, 500, 0.13, 0.39, measures=1) >= 0.9


def test_only_negative_feedback_is_enough():
    trial = CanaryTrial(0.2, 200, 800, [CanaryMeasure("follow_up", Arm(30, 0), Arm(10, 0))])
    assert trial.verdict()[0] == "worse"


def test_a_canary_that_no_agent_takes_up_has_not_helped():
    trial = CanaryTrial(0.2, 0, 1000, [CanaryMeasure("follow_up", Arm(0, 0), Arm(300, 0), is_evaluation=True)])
    assert trial.verdict()[0] == "not_evaluated"
