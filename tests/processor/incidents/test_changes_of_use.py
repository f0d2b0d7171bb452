"""Steps that lose their calls, and models that come, in an agent whose runs differ."""

import random

import pytest

from benchmarks.incidents import Rig
from benchmarks.simulated_services import MONDAY, ONCE, SECOND
from loopwatch_core.model.steps import Origin
from loopwatch_processor.pipeline.counts import Observation, Place
from loopwatch_processor.pipeline.details import bucket_of
from loopwatch_processor.pipeline.slices import ObservedTrace

USUAL = {"find_user": 0.97, "get_order": 0.6, "search": 0.4}


class Agent:
    def __init__(self):
        self.rig, self.now, self.random = Rig(), MONDAY, random.Random(1)

    def play(self, hours, tools=None, models=None):
        """Two runs a minute. `tools` has the share of runs that call each, and `models` the milliseconds of each."""
        for _ in range(round(hours * 120)):
            self.now += 30 * SECOND
            called = [name for name, share in (USUAL | (tools or {})).items() if self.random.random() < share]
            steps = [("tool", name, {"calls": ONCE}) for name in called]
            for name, took in (models or {"small": 1000}).items():
                steps.append(("model", name, {"calls": ONCE, f"time:{bucket_of(took)}": ONCE}))
            steps.append(("", "", {"runs": ONCE, "ended": ONCE}))
            about = Origin("shop", "production", "1"), self.now, self.random.randbytes(16), ""
            made = [Observation(Place("shop", "production", "support", *step), *about, facts) for *step, facts in steps]
            self.rig.feed([ObservedTrace(self.now, made)], self.now)

    @property
    def told(self):
        return [(each.history[-1].event, each.step, each.measure) for each in self.rig.detector.news]


@pytest.fixture
def agent():
    made = Agent()
    made.play(2.5)
    return made


@pytest.mark.parametrize(("step", "share"), [("get_order", 0), ("search", 0), ("find_user", 0.3)])
def test_a_step_that_loses_its_calls_opens_an_incident_that_ends_when_they_are_back(agent, step, share):
    agent.play(3, {step: share})
    assert agent.told == [("opened", step, "skipped")]
    agent.play(2)
    assert agent.told[1:] == [("resolved", step, "skipped")]


@pytest.mark.parametrize(
    "tools",
    [
        {"get_order": 0.2, "search": 0.9},
        {"find_user": 0.5},
        {"find_user": 0, "find_customer": 0.97},
        {"get_order": 0, "read_order": 0.6},
    ],
)
def test_a_shift_of_traffic_or_a_rename_opens_nothing(agent, tools):
    agent.play(4, tools)
    assert agent.told == []


def test_a_seldom_called_new_step_is_no_replacement(agent):
    agent.play(2, {"get_order": 0, "survey": 0.1})
    assert agent.told == [("opened", "get_order", "skipped")]


def test_a_step_that_came_for_a_while_may_go(agent):
    agent.play(2, {"migrate": 0.9})
    agent.play(3)
    assert agent.told == []


def test_a_step_that_rests_at_night_is_told_of_once(agent):
    for _ in range(3):
        agent.play(4, {"get_order": 0})
        agent.play(3)
    assert [event for event, *_ in agent.told] == ["opened", "resolved"]


@pytest.mark.parametrize(
    ("models", "told"), [({"large": 8000}, [("opened", "large", "slower")]), ({"small": 1000, "large": 8000}, [])]
)
def test_a_slower_model_is_named_if_it_replaces_the_old_one(agent, models, told):
    agent.play(1, models=models)
    assert agent.told == told
