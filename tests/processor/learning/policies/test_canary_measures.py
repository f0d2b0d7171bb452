"""A canary is judged by the loop's own measures, also where every run completes."""

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.shared.policies import label
from loopwatch_processor.learning.policies.canaries import trial_of
from loopwatch_processor.learning.policies.model import Canary, PolicyState, PolicyTarget, summary
from loopwatch_processor.store.sink import Scratch
from tests.support.traffic import RUN, call, judged, timed

GOOD, BAD = call("save"), call("save", "failed", "timeout")


def trial(current, tried, conversation=""):
    state, scratch = PolicyState(PolicyTarget("shop", "production", "prompt")), Scratch(Rules())
    arms = [(label("prompt", state.current), current), (label("prompt", 1), tried)] * 40
    for each in timed([[labels._replace(policy=policy) for labels in (RUN, *calls)] for policy, calls in arms]):
        run = judged(*each)
        if run.runs[0].record.origin.policy == label("prompt", 1):
            run.runs[0].record.conversation = conversation
        scratch.sink.on_judged(run)
    return trial_of(scratch.store().database, state, Canary(1, 0.5, 0, 2**62))


@pytest.mark.parametrize(
    ("current", "tried", "result"),
    [(GOOD, BAD, "worse"), (BAD, GOOD, "better"), (GOOD, GOOD, "not_evaluated"), (GOOD, GOOD * 5, "not_evaluated")],
)
def test_the_steps_decide(current, tried, result):
    found = trial(current, tried)
    assert found.verdict()[0] == result
    assert ("save: failed" in summary(found)) == (result != "not_evaluated")


def test_one_long_conversation_rolls_nothing_back():
    assert trial(GOOD, BAD, conversation="stuck").verdict()[0] == "not_evaluated"
