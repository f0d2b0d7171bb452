"""The caution that split traces need must cost a whole trace none of its verdicts."""

from unittest import mock

import pytest

from loopwatch_core.config.tool_rules import Rules, ToolRule
from loopwatch_core.signals.tracker import MAX_PARALLEL_FAILURES, MAX_TRAILS, Tracker
from loopwatch_processor.pipeline.chains import memory
from tests.support.spans import ERROR, GOOD, INVENTION, SECOND, Trace, judge, message, run


def side_call(agent):
    prompt, agent.prompt = agent.prompt, [message("user", type="text", content="Write a title for this chat.")]
    agent.say("A parcel").prompt = prompt


def test_side_calls_hide_no_loop():
    agent = Trace().agent()
    for _ in range(3):
        side_call(agent.call(ERROR))
    report = judge(agent.say(INVENTION).end())
    assert "FDB-010" in report.codes
    assert [delivery for delivery, _ in report.fates] == ["delivered"] * 3


def test_two_conversations_of_one_agent_may_take_turns():
    agent = Trace().agent()
    other = list(agent.prompt)
    agent.call(ERROR)
    agent.prompt, other = other, agent.prompt
    agent.call(GOOD, name="notify")
    agent.prompt = other
    assert judge(agent.say(INVENTION).end()).fates[0][0] == "delivered"


def test_an_agent_may_answer_what_another_asked_for_in_their_shared_history():
    trace = Trace()
    team = trace.agent("team")
    first, second = trace.agent("first", team.root), trace.agent("second", team.root)
    second.prompt = first.call(ERROR).call(GOOD, name="notify").prompt
    first.prompt = second.call(GOOD, name="weigh").prompt
    first.call(GOOD).say(INVENTION).end()
    second.end()
    assert judge(team.end()).fates == [("delivered", "recovered")]


def test_a_very_long_loop_keeps_its_responses():
    fates = judge(run(*[ERROR] * (MAX_TRAILS + 5), whole_history=False)).fates
    assert fates.count(("delivered", "repeated")) == MAX_TRAILS + 4


@pytest.mark.parametrize(
    ("order", "delivery"), [(["router"], "delivered"), (["writer", "router"], "misrouted"), (["writer"], "unknown")]
)
def test_routes_between_agents_whose_parent_is_never_sent(order, delivery):
    trace = Trace()
    parent = trace.begin("POST /chat", {})
    retriever = trace.agent("retriever", parent).call(ERROR)
    retriever.end()
    for at, name in enumerate(order):
        agent = trace.agent(name, parent)
        agent.prompt = agent.prompt if at else retriever.prompt
        agent.say(INVENTION).end()
    assert judge(trace.spans, Rules(routes={"find_parcel": "router"})).fates[0][0] == delivery


def test_a_slow_start_hides_no_missing_call():
    agent = Trace().agent()
    agent.trace.now += 60 * SECOND
    assert "FDB-014" in judge(agent.call().say(INVENTION).end(), Rules(tools={"notify": ToolRule(required=True)})).codes


def test_a_loop_is_found_without_its_requests_if_no_other_turn_had_time_to_run():
    agent = Trace().agent().call(ERROR).say("Let me see.")
    for call_id in ("second", "third"):
        agent.execute(call_id, "find_parcel", {"order": "A17"}, ERROR)
        agent.show(call_id, ERROR)
        agent.say("Let me see.")
    for span in agent.trace.spans:
        span.end_time_unix_nano += SECOND
    assert "FDB-010" in judge(agent.end()).codes


def test_calls_with_no_agent_span_can_be_out_of_order():
    trace = Trace()
    root = trace.begin("POST /chat", {})
    trace.span("execute_tool notify", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "notify"}, root)
    trace.end(root)
    assert judge(trace.spans, Rules(tools={"notify": ToolRule(after="find_parcel")})).codes == ["FDB-014"]


def test_a_parallel_result_is_dropped_though_the_request_has_no_span():
    agent = Trace().agent(whole_history=False)
    lost, shown = agent.ask(("find_parcel", {}), ("notify", {}))
    calls = [agent.execute(lost, "find_parcel", {}, ERROR), agent.execute(shown, "notify", {}, GOOD)]
    calls[1].start_time_unix_nano = calls[0].start_time_unix_nano + 1
    agent.show(shown, GOOD)
    assert judge(agent.say(INVENTION).end()[1:]).fates == [("dropped", "not_applicable")]


def test_a_release_that_frees_nothing_adds_no_weight():
    once = memory.of_what_is_left(100_000, 1.0, 50)
    assert memory.of_what_is_left(once, 1.0, 50) == once


def test_the_short_cut_for_a_crowd_of_failures_changes_no_verdict():
    agent = Trace().agent(whole_history=False)
    ids = agent.ask(*(("find_parcel", {"n": number}) for number in range(MAX_PARALLEL_FAILURES + 100)))
    for number, call_id in enumerate(ids):
        result = ERROR if number % 9 else f"Parcel {number} is here."
        agent.execute(call_id, "find_parcel", {"n": number}, result)
        if number == 300:
            agent.execute(call_id, "find_parcel", {"n": number}, result := "Found at the second try.")
        agent.show(call_id, result)
    spans = agent.say("It will be there tomorrow.").end()
    quick = judge(spans)
    assert {("unknown", "unknown"), ("delivered", "recovered")} < set(quick.fates)
    with mock.patch.object(Tracker, "_concerns_a_trail", return_value=True):
        assert judge(spans).unordered() == quick.unordered()
