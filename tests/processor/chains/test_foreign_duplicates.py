"""Another emitter's trace of a run that loopwatch, in the agent, has told of too."""

import pytest

from tests.support.spans import Trace, batch, judge_batches, key_values


@pytest.mark.parametrize(("environment", "runs"), [("production", 1), ("staging", 2)])
def test_a_run_at_the_same_time_is_a_duplicate_only_in_the_same_environment(environment, runs):
    own, other = (Trace().agent().say("Hello.").end() for _ in range(2))
    own[-1].attributes.extend(key_values({"loopwatch.signal.count": 0}))
    key = "deployment.environment.name"
    report = judge_batches([batch(own, scope="loopwatch", **{key: "production"}), batch(other, **{key: environment})])
    assert sum(step["kind"] == "agent" for step in report.steps) == runs
