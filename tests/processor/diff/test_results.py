"""The measures of results and of behaviour, from spans."""

import json
import random

import pytest

from loopwatch_core.config.tool_rules import Rules
from loopwatch_core.outcome import read_text, result_profile
from loopwatch_core.outcome.profiles import hide_profile
from loopwatch_processor.compare.changes import ranked
from loopwatch_processor.compare.significance import find_changes
from loopwatch_processor.compare.sources import Traces, added_up
from loopwatch_processor.pipeline.chains.assembler import NO_HURRY
from loopwatch_processor.pipeline.counts import Snapshot
from loopwatch_processor.pipeline.details import is_detail
from loopwatch_processor.pipeline.observations import Observer
from loopwatch_processor.pipeline.pipeline import Pipeline
from tests.support.spans import Trace, batch
from tests.support.traffic import RUN, call, judged, timed, traffic


def order(number):
    return {"id": number + 1, "items": [{"sku": "a", "price": 3}] * 4, "address": {"city": "Oslo"}}


def observed(result_of):
    pipeline = Pipeline(Rules(), NO_HURRY, [traces := Traces()])
    for number in range(25):
        agent = Trace().agent()
        agent.call("It is sunny today.", name="weather")
        if (result := result_of(number)) is not None:
            agent.call(json.dumps(result), name="order", arguments={"id": number})
        pipeline.add(batch(agent.say("Here it is.").end()), 0)
    pipeline.assembler.finish()
    return added_up(traces.observations.values())


@pytest.mark.parametrize(
    ("result_of", "measure", "value"),
    [
        (lambda n: order(n) | {"address": {"city": None}}, "fields_null", "address.city"),
        (lambda n: order(n) | {"address": {"town": "Oslo"}}, "fields_lost", "address.city"),
        (lambda n: order(n) | {"items": []}, "lists_empty", "items"),
        (lambda n: order(n) | {"items": [{"sku": "a", "price": 0}] * 4}, "fields_zero", "items[].price"),
        (lambda n: order(n) | {"id": str(n)}, "fields_retyped", "id"),
        (lambda n: order(n) | {"items": order(n)["items"][:1]}, "shorter", "3 items in items"),
        (lambda n: order(0), "same_result", ""),
        (lambda n: None if n % 5 else order(n), "skipped", ""),
    ],
)
def test_a_plausible_result_or_a_skipped_step_is_named(result_of, measure, value):
    after = observed(result_of)
    (change,) = ranked(find_changes(observed(order), after).changes, after)
    assert (change.direction, change.measure.place.step, *change.measure[1:3]) == ("worse", "order", measure, value)


@pytest.mark.parametrize("keys", [["ann@example.com"], ["4711000123", "x"], ["ann", "bob", "eve"]])
def test_keys_that_are_data_never_become_names(keys):
    profile = result_profile(read_text(json.dumps({"users": {key: {"age": 31} for key in keys}})))
    assert profile.split()[1:] == [":object", "users:object", "users.*:object", "users.*.age:number"]
    assert not any(name in hide_profile(profile) for name in ("users", "age"))


def test_runs_that_are_only_added_up_count_as_they_would_one_by_one():
    runs = traffic(random.Random(1), 100) + [[RUN, *call("order") * 2, *call("search", agent="helper")]] * 300
    at = timed(runs)[0][0]
    counted, added = [], 0
    for observer in (Observer(), Observer(samples=True)):
        found = [each for n, run in enumerate(runs) for each in observer.observe(judged(at + n, f"{n:032x}", run))]
        snapshot = Snapshot()
        for each in found + observer.take_uneventful():
            snapshot.add(each)
            added += each.runs > 1
        facts = ((place, *each) for place, counts in snapshot.items() for each in counts.items())
        counted.append({(place, fact): (n.count, n.runs) for place, fact, n in facts if not is_detail(fact)})
    assert added
    assert counted[0] == counted[1]
