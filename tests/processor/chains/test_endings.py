"""Unusable replies and unfinished runs, from other emitters' spans."""

import json

import pytest

from tests.frameworks.contract.report import Report
from tests.support.spans import ERROR, GOOD, Trace, judge, message, request, run

QUESTION = json.dumps([message("user", type="text", content="Where is my parcel?")])
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
BROKEN = {"type": "tool_call", "id": "c1", "name": "find_parcel", "arguments": '{"order": "A1'}
WRITTEN = '{"name": "find_parcel", "arguments": {"order": "A17"}}'


def conventional(*parts, finish="stop", **more):
    reply = json.dumps([{"role": "assistant", "parts": parts, "finish_reason": finish}])
    return {"gen_ai.input.messages": QUESTION, "gen_ai.output.messages": reply, **more}


def raw(reply):
    return {"input.value": QUESTION, "output.value": json.dumps(reply)}


def text(content):
    return {"type": "text", "content": content}


def judge_call(fields):
    agent = Trace().agent()
    agent.trace.span("chat m", CHAT | fields, agent.root)
    report = judge(agent.end())
    return next(step["reason"] for step in report.steps if step["kind"] == "model"), report.codes


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (conventional(text("It is on the"), finish="length"), "truncated"),
        (conventional(finish="content_filter"), "filtered"),
        (conventional(), "empty_reply"),
        (conventional(text("\n")), "empty_reply"),
        (conventional(BROKEN, finish="tool_call"), "malformed_call"),
        (conventional(text(f"<tool_call>{WRITTEN}</tool_call>")), "malformed_call"),
        (conventional(text(WRITTEN), **{"gen_ai.tool.definitions": '[{"name": "find_parcel"}]'}), "malformed_call"),
        ({"gen_ai.response.finish_reasons": '["FinishReason.MAX_TOKENS"]'}, "truncated"),
        ({"ai.response.finishReason": "content-filter"}, "filtered"),
        (
            {"input.value": QUESTION, "llm.output_messages.0.message.role": "assistant", "llm.finish_reason": "stop"},
            "empty_reply",
        ),
        (raw({"choices": [{"finish_reason": "stop", "message": {"refusal": "No."}}]}), "filtered"),
        (raw({"choices": [{"message": {}, "error": {"code": 429, "message": "Slow down"}}]}), "rate_limited"),
        (raw({"type": "message", "role": "assistant", "content": [], "stop_reason": "refusal"}), "filtered"),
        (raw({"object": "response", "output": [], "incomplete_details": {"reason": "max_output_tokens"}}), "truncated"),
        (raw({"candidates": [{"content": {"role": "model", "parts": []}, "finishReason": "SAFETY"}]}), "filtered"),
    ],
)
def test_an_unusable_reply(fields, reason):
    found, codes = judge_call(fields)
    assert (found, codes[:1]) == (reason, ["FDB-019"])


@pytest.mark.parametrize(
    "fields",
    [
        {"gen_ai.response.finish_reasons": '["stop"]'},
        conventional(text("yes"), finish="length", **{"gen_ai.request.max_tokens": 1}),
        {"llm.finish_reason": "length", "llm.invocation_parameters": '{"max_tokens": 1}'},
        conventional(finish=""),
        conventional(finish="tool_call"),
        conventional(**{"gen_ai.usage.output_tokens": 200}),
        conventional() | {"gen_ai.input.messages": '[{"role": "user", "parts": []}]'},
        conventional({"type": "blob", "modality": "image"}),
        conventional(text(WRITTEN)),
        conventional(text(f"Hermes writes `<tool_call>{WRITTEN}</tool_call>`")),
        conventional({"type": "tool_call", "id": "c1", "name": "Parcel", "arguments": {}}, finish="tool_call"),
        conventional(text("Let me search."), finish="pause_turn"),
    ],
)
def test_a_healthy_or_hidden_reply(fields):
    assert judge_call(fields) == (None, [])


def test_a_later_reply_makes_up_for_one():
    agent = Trace().agent()
    agent.trace.span("chat m", CHAT | conventional(), agent.root)
    assert judge(agent.say("It is at the depot.").end()).codes == []


@pytest.mark.parametrize(("tool", "codes"), [("send_reply", []), ("find_parcel", ["FDB-019", "FDB-020"])])
def test_nothing_is_left_to_say_after_a_tool_that_spoke(tool, codes):
    agent = Trace().agent().call(name=tool)
    agent.trace.span("chat m", CHAT | conventional() | {"gen_ai.input.messages": json.dumps(agent.prompt)}, agent.root)
    assert judge(agent.end()).codes == codes


@pytest.mark.parametrize(
    ("options", "idle", "codes"), [({}, 0, ["FDB-020"]), ({"tool_spans": False}, 0, []), ({}, 5 * 10**9, [])]
)
def test_a_last_request_did_not_run_only_if_its_span_would_have_been_seen(options, idle, codes):
    agent = Trace().agent(**options).call()
    agent.ask(("find_parcel", {"order": "B2"}))
    agent.trace.now += idle - 10**9
    assert judge(agent.end()).codes == codes


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"input": "?", "output": text})])
def test_an_agent_whose_output_is_a_notice(wrap):
    agent = Trace().agent().call()
    agent.root.attributes.add(key="output.value").value.string_value = wrap("Agent stopped due to max iterations.")
    report = judge(agent.end())
    assert (report.codes, report.tally.runs) == (["FDB-020"], {"failed": 1})


def test_a_notice_in_place_of_a_result():
    assert judge(run("Agent stopped due to iteration limit or time limit.")).outcomes == [("failed", "unfinished")]


def test_a_limit_that_passes_up_through_agents_is_one_finding():
    outer = Trace().agent("lead")
    outer.trace.agent("helper", outer.root).end(raises="MaxTurnsExceeded: Max turns (2) exceeded")
    findings = judge(outer.end(raises="MaxTurnsExceeded: Max turns (2) exceeded")).findings
    assert [finding["agent"] for finding in findings if finding["code"] == "FDB-020"] == ["helper"]


@pytest.mark.parametrize(("reply", "codes"), [("What shall I do?", ["FDB-010"]), ("__REDACTED__", [])])
def test_the_same_reply_again_and_again(reply, codes):
    agent = Trace().agent()
    for _ in range(6):
        agent.say(reply).hear("Go on.")
    assert judge(agent.end()).codes == codes


def test_hosted_search_is_a_further_call():
    agent = Trace().agent().call(ERROR)
    agent.chat({"type": "server_tool_call", "id": "s1", "name": "web_search"}, text("It weighs 14.75 kg."))
    report = judge(agent.end())
    assert (report.fates, report.codes) == ([("delivered", "continued")], ["FDB-003"])


@pytest.mark.parametrize("counted", [12, 9012])
def test_cached_tokens_count_once(counted):
    agent = Trace().agent().call(GOOD)
    usage = {"input_tokens": counted, "output_tokens": 8, "cache_read.input_tokens": 9000}
    agent.trace.span("chat m", CHAT | {f"gen_ai.usage.{key}": value for key, value in usage.items()}, agent.root)
    assert [step.tokens for step in Report([request(agent.end()).SerializeToString()]).of_kind("model")] == [120, 9020]


def test_a_tool_that_ran_with_arguments_that_were_cut_and_repaired():
    agent, call = Trace().agent(), "llm.output_messages.0.message.tool_calls.0.tool_call."
    asked = {f"{call}id": "c1", f"{call}function.name": "save", f"{call}function.arguments": '{"text": "Sales ro"}'}
    generations = [[{"generation_info": {"finish_reason": "length"}}]]
    agent.trace.span("chat m", CHAT | asked | raw({"generations": generations}), agent.root)
    agent.execute("c1", "save", {"text": "Sales ro"}, "saved")
    agent.show("c1", "saved")
    assert [(each["code"], each["step"]) for each in judge(agent.say("Saved.").end()).findings] == [("FDB-019", "save")]
