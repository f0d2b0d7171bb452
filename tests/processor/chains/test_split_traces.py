"""A rebalance sends a trace's spans to two replicas. Each may say `unknown`, and neither may say what is false."""

from itertools import compress, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch_core.config.tool_rules import Rules, ToolRule
from tests.support.random_traces import agents
from tests.support.spans import ABSENT, ADMISSION, ERROR, GOOD, INVENTION, Trace, judge, run

RULES = Rules(
    tools={"find_parcel": ToolRule(required=True)},
    routes={"notify": "agent0"},
)
WITH_IDS = st.fixed_dictionaries({"whole_history": st.booleans()})
LOOPS = ("FDB-010", "FDB-011")


def claims(report):
    """A loop that goes on is found again by the second replica, at a later call."""
    return {("" if f.code in LOOPS else f.step.call_id or f.step.span_id, f.code) for _, f in report.tally.findings}


def fates(report):
    return {s.step.call_id or s.step.span_id: (s.delivery, s.response) for _, s in report.tally.signals}


def assert_nothing_false(part, whole):
    truth = fates(whole)
    undecided = {call for call, (delivery, _) in truth.items() if delivery == "unknown"}
    assert {claim for claim in claims(part) if claim[0] not in undecided} <= claims(whole)
    for call, (delivery, response) in fates(part).items():
        if call not in undecided:
            assert delivery in ("unknown", truth[call][0])
            # An inner agent that fails looks like the end of the run, to a replica that never sees its parent.
            assert response in ("unknown", "escalated", truth[call][1])


@given(st.data())
@settings(max_examples=100)
def test_a_trace_that_moves_to_another_replica_gives_no_false_verdict(data):
    spans = data.draw(agents(Trace(), None, 0, WITH_IDS))
    whole, cut = judge(spans, RULES), data.draw(st.integers(0, len(spans)))
    for part in (spans[:cut], spans[cut:]):
        assert_nothing_false(judge(part, RULES), whole)


def numbered(result, number):
    return {"result": result, "arguments": {"order": number}}


@pytest.mark.parametrize("whole_history", [True, False])
@pytest.mark.parametrize(
    "results",
    [
        [ERROR, ERROR, GOOD, ERROR, ERROR, GOOD],
        [GOOD, GOOD, GOOD, GOOD, "Left the hub.", GOOD, GOOD],
        [numbered(f"Parcel {n} has left hub {n}.", n) for n in range(5)],
        [numbered("Its tracking number is 884213907.", 1), numbered(GOOD, 2), numbered(ERROR, 3), numbered(GOOD, 4)],
    ],
)
def test_a_trace_that_moves_away_and_comes_back_gives_no_false_finding(results, whole_history):
    spans = run(*results, answer=f"{ADMISSION} Its tracking number is 884213907.", whole_history=whole_history)
    whole = judge(spans, RULES)
    assert not set(whole.codes) & set(LOOPS)
    last_call = len(spans) - 2  # a prompt after the gap is what shows that there is one
    for left in range(1, last_call):
        for back in range(left + 1, last_call + 1):
            for part in (spans[:left] + spans[back:], spans[left:back]):
                assert claims(judge(part, RULES)) <= claims(whole), (left, back)


def test_a_result_whose_next_prompt_went_elsewhere_is_unknown():
    spans = run(ERROR, "Left the hub.", "On its way.", whole_history=False)
    assert judge(spans[:2] + spans[4:]).fates == [("unknown", "unknown")]


def test_a_fault_after_the_gap_is_still_found():
    spans = run(GOOD, "Left the hub.", "On its way.", {"result": ERROR, "shown": ABSENT})
    assert judge(spans[:2] + spans[4:]).fates == [("dropped", "not_applicable")]


def test_a_response_is_unknown_if_the_recovery_may_have_gone_elsewhere():
    spans = run(ERROR, {"name": "notify"}, GOOD)
    assert judge(spans).fates == [("delivered", "recovered")]
    assert judge(spans[:5]).fates == [("delivered", "unknown")]


def test_a_route_is_not_misrouted_if_its_agent_may_have_gone_elsewhere():
    trace = Trace()
    router = trace.agent("router")
    trace.agent("retriever", router.root).call(ERROR).say(INVENTION).end()
    spans = router.say(INVENTION).end()
    rules = Rules(routes={"find_parcel": "router"})
    assert judge(spans, rules).fates == [("misrouted", "not_applicable")]
    assert judge(spans[:-2], rules).fates == [("unknown", "unknown")]


def test_without_content_a_required_tool_is_missed_only_in_a_run_that_is_seen_from_its_start():
    def without_messages(spans):
        for span in spans:
            kept = [pair for pair in span.attributes if not pair.key.endswith(".messages")]
            del span.attributes[:]
            span.attributes.extend(kept)
        return spans

    assert judge(without_messages(run(GOOD))[2:], RULES).codes == []
    assert "FDB-014" in judge(without_messages(run()), RULES).codes


def test_a_call_is_not_out_of_order_if_the_one_before_it_may_have_gone_elsewhere():
    rules = Rules(tools={"notify": ToolRule(after="find_parcel")})
    assert judge(run(GOOD, {"name": "notify"}, whole_history=False)[2:], rules).codes == []
    assert judge(run({"name": "notify"}, whole_history=False), rules).codes == ["FDB-014"]


@pytest.mark.parametrize("whole_history", [True, False])
def test_a_healthy_trace_gives_no_finding_whichever_of_its_spans_come(whole_history):
    spans = run(*(numbered(f"Parcel {n} has left hub {n}.", n) for n in range(3)), whole_history=whole_history)
    for chosen in product([False, True], repeat=len(spans)):
        assert judge(list(compress(spans, chosen))).codes == [], chosen
