"""Delivery, response and loops, from spans to verdicts."""

import json

import pytest

from loopwatch_core.config.tool_rules import Rules, ToolRule
from tests.support.spans import ABSENT, ADMISSION, ERROR, GOOD, INVENTION, LONG_ERROR, Trace, judge, key_values, run

EMITTERS = [{}, {"whole_history": False}, {"call_ids": False}]
RAISES = {"result": ABSENT, "raises": "RuntimeError: the depot is on fire"}
FAILED_JSON = json.dumps({"scans": ["depot", "van"], "status": "failed"})


@pytest.mark.parametrize("emitter", EMITTERS, ids=str)
@pytest.mark.parametrize(
    ("call", "delivery", "codes"),
    [
        ({"result": ERROR}, "delivered", ["FDB-003"]),
        ({"result": ERROR, "shown": f"<result>{ERROR}</result>"}, "delivered", ["FDB-003"]),
        ({"result": ERROR, "shown": "That service is unavailable for now"}, "delivered", ["FDB-003"]),
        ({"result": LONG_ERROR, "shown": LONG_ERROR[-60:]}, "delivered", ["FDB-003"]),
        ({**RAISES, "shown": "the depot is on fire"}, "delivered", []),
        ({"result": LONG_ERROR, "shown": LONG_ERROR[:100]}, "stripped", ["FDB-003", "FDB-008"]),
        ({"result": FAILED_JSON, "shown": FAILED_JSON[:26]}, "stripped", ["FDB-003", "FDB-008"]),
        ({"result": FAILED_JSON, "shown": '{"scans": ["depot", "van"]}'}, "stripped", ["FDB-003", "FDB-008"]),
        (
            {"result": '{"status": "failed", "data": null}', "shown": '{"data": null}'},
            "stripped",
            ["FDB-003", "FDB-008"],
        ),
        ({**RAISES, "result": '{"rows": 3, "of": null}', "shown": {"rows": 3, "of": None}}, "delivered", []),
        ({**RAISES, "shown": "[]"}, "stripped", ["FDB-008"]),
        ({"result": ERROR, "shown": "[redacted]"}, "dropped", ["FDB-003", "FDB-007"]),
        ({"result": GOOD, "shown": "[removed]"}, "dropped", ["FDB-007"]),
        ({"result": GOOD, "shown": ""}, "dropped", ["FDB-007"]),
        ({"result": GOOD, "shown": "This content violates our policy."}, "dropped", ["FDB-007"]),
        ({"result": "null"}, "lost", ["FDB-003"]),
        ({**RAISES, "shown": "null"}, "lost", []),
    ],
)
def test_delivery(call, delivery, codes, emitter):
    report = judge(run(call, answer=ADMISSION, **emitter))
    assert report.fates == [(delivery, "escalated" if delivery == "delivered" else "not_applicable")]
    assert report.codes == codes
    assert [(signal["agent"], signal["feedback_to"]) for signal in report.signals] == [("support", "support")]


@pytest.mark.parametrize("result", [GOOD, ERROR])
def test_a_result_missing_from_the_next_prompt_is_dropped(result):
    assert judge(run({"result": result, "shown": ABSENT})).fates == [("dropped", "not_applicable")]


@pytest.mark.parametrize(
    "shown",
    [
        GOOD[:40],
        "Saved as output.txt",
        "Parcels leave at noon.",
        GOOD.replace("depot", "[REDACTED]"),
        repr(json.loads(GOOD)),
    ],
)
def test_shortening_or_masking_a_good_result_is_ordinary(shown):
    report = judge(run({"result": GOOD, "shown": shown}))
    assert (report.signals, report.findings) == ([], [])


def test_no_cut_of_a_good_result_in_its_envelope_is_a_drop():
    wrapped = json.dumps({"_meta": None, "content": [{"type": "text", "text": GOOD}], "isError": False}, indent=1)
    for cut in range(8, len(wrapped), 3):
        for shown in (wrapped[:cut], wrapped[-cut:]):
            assert judge(run({"result": wrapped, "shown": shown})).signals == [], shown


def test_a_result_pasted_into_the_users_text_is_delivered():
    agent = Trace().agent().call(ERROR, shown=ABSENT).hear(f"The tool said: {ERROR}")
    assert judge(agent.say(ADMISSION).end()).fates == [("delivered", "escalated")]


def test_a_result_that_may_be_in_text_too_long_to_keep_is_unknown():
    agent = Trace().agent().call(ERROR, shown=ABSENT).hear("filler " * 500 + ERROR + " filler" * 500)
    assert judge(agent.say(INVENTION).end()).fates == [("unknown", "unknown")]


def test_with_no_later_prompt_the_delivery_is_unknown():
    assert judge(Trace().agent().call(ERROR).end()).fates == [("unknown", "unknown")]


def test_an_exception_that_ends_the_run_was_delivered():
    report = judge(Trace().agent().call(**RAISES, shown=ABSENT).end(raises=RAISES["raises"]))
    assert report.fates == [("delivered", "escalated")]
    assert report.tally.runs == {"failed": 1}


@pytest.mark.parametrize("emitter", [*EMITTERS, {"tool_spans": False}], ids=str)
@pytest.mark.parametrize(
    ("then", "answer", "response"),
    [
        ([GOOD], INVENTION, "recovered"),
        ([{"result": GOOD, "arguments": {"order": "A17", "fresh": True}}], INVENTION, "recovered"),
        ([ERROR, GOOD], INVENTION, "recovered"),
        ([ERROR], ADMISSION, "repeated"),
        ([], ADMISSION, "escalated"),
        ([{"name": "transfer_to_billing", "result": "ok"}], INVENTION, "escalated"),
        ([{"name": "transfer_to_human_agents", "result": "ok"}], INVENTION, "escalated"),
        ([{"result": GOOD, "arguments": {"order": "Z9"}}], INVENTION, "continued"),
        ([{"result": GOOD, "name": "get_hours"}], INVENTION, "continued"),
        ([{"result": GOOD, "name": "get_hours"}], "We are not open on Sundays.", "continued"),
        ([{"result": GOOD, "name": "get_hours"}], ADMISSION, "escalated"),
        ([], INVENTION, "ignored"),
        ([], "Il pacco non è ancora partito.", "unknown"),
    ],
)
def test_response(then, answer, response, emitter):
    report = judge(run(ERROR, *then, answer=answer, **emitter))
    assert report.fates[0] == ("delivered", response)
    assert ("FDB-009" in report.codes) == (response == "ignored")


def test_a_declared_fallback_recovers():
    spans = run(ERROR, {"result": GOOD, "name": "ask_depot"})
    rules = Rules(tools={"find_parcel": ToolRule(fallback="ask_depot")})
    assert [judge(spans, given).fates[0][1] for given in (None, rules)] == ["continued", "recovered"]


def test_code_that_retries_under_one_id_recovers_and_is_no_loop():
    agent = Trace().agent()
    (call_id,) = agent.ask(("find_parcel", {}))
    for _ in range(3):
        agent.execute(call_id, "find_parcel", {}, ABSENT, raises="TimeoutError: slow")
    agent.execute(call_id, "find_parcel", {}, GOOD)
    agent.show(call_id, GOOD)
    report = judge(agent.say(INVENTION).end())
    assert (report.fates, report.codes) == ([("delivered", "recovered")] * 3, [])


@pytest.mark.parametrize("call_ids", [True, False])
def test_parallel_calls_each_meet_their_own_result(call_ids):
    agent = Trace().agent(call_ids=call_ids)
    good, bad = agent.ask(("find_parcel", {"order": "A"}), ("find_parcel", {"order": "B"}))
    failing = agent.execute(bad, "find_parcel", {"order": "B"}, LONG_ERROR)
    agent.execute(good, "find_parcel", {"order": "A"}, GOOD)
    agent.show(good, GOOD)
    agent.show(bad, LONG_ERROR[:80])
    (signal,) = judge(agent.say(INVENTION).end()).signals
    assert (signal["span_id"], signal["delivery"]) == (failing.span_id.hex(), "stripped")


def test_an_unresolved_failure_that_leaves_the_prompt():
    agent = Trace().agent().call(ERROR).call(GOOD, name="get_hours")
    del agent.prompt[1:3]
    report = judge(agent.say(INVENTION).end())
    assert (report.fates, report.codes) == ([("delivered", "continued")], ["FDB-003", "FDB-008"])


def test_an_emitter_that_sends_only_what_is_new_pushes_nothing_out():
    assert judge(run(ERROR, {"result": GOOD, "name": "get_hours"}, whole_history=False)).codes == ["FDB-003"]


def routed_to(hearer, result, **call):
    trace = Trace()
    top = trace.begin("invoke_workflow desk", {"gen_ai.operation.name": "invoke_workflow"})
    finder = trace.agent("finder", top).call(result, shown=ABSENT, **call)
    finder.end()
    other = trace.agent(hearer, top)
    other.show(finder.last_call_id, result)
    other.say(ADMISSION).end()
    trace.end(top)
    return trace.spans


@pytest.mark.parametrize("result", ["[]", ERROR])
def test_a_route_names_who_has_to_hear(result):
    rules = Rules(routes={"finder": "router"})
    assert judge(routed_to("router", result), rules).fates == [("delivered", "escalated")]
    report = judge(routed_to("writer", result), rules)
    assert report.fates == [("misrouted", "not_applicable")]
    (message,) = (finding["message"] for finding in report.findings if finding["code"] == "FDB-006")
    assert all(name in message for name in ("find_parcel", "router", "writer"))


def test_without_a_route_finding_nothing_is_no_signal():
    report = judge(routed_to("writer", "[]"))
    assert (report.signals, [finding["code"] for finding in report.findings]) == ([], ["FDB-002"])


def test_a_span_can_name_its_own_addressee():
    (signal,) = judge(routed_to("writer", ERROR, fields={"loopwatch.feedback_to": "router"})).signals
    assert (signal["feedback_to"], signal["delivery"]) == ("router", "misrouted")


def test_a_failed_sub_agent_is_a_signal_to_the_one_that_delegated():
    trace = Trace()
    boss = trace.agent("boss")
    trace.agent("helper", boss.root).end(raises="RuntimeError: out of turns")
    report = judge(boss.hear("helper: out of turns").say(ADMISSION).end())
    assert [(s["agent"], s["feedback_to"], s["delivery"]) for s in report.signals] == [("helper", "boss", "delivered")]
    assert report.tally.runs == {"completed": 1}


@pytest.mark.parametrize(
    "fields",
    [{"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}, {"gen_ai.operation.name": "retrieval"}],
)
@pytest.mark.parametrize("tool_spans", [True, False])
@pytest.mark.parametrize(("result", "delivery"), [(ERROR, "delivered"), ("[]", "lost"), (GOOD, "unknown")])
def test_a_failure_inside_a_call_is_one_signal(fields, tool_spans, result, delivery):
    agent = Trace().agent()
    (call_id,) = agent.ask(("find_parcel", {}))
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": result}
    around = agent.trace.begin("find_parcel", own, agent.root) if tool_spans else agent.root
    agent.trace.span("inside", fields, around, raises="ConnectionError: no route")
    if tool_spans:
        agent.trace.end(around)
    agent.show(call_id, result)
    assert [signal["delivery"] for signal in judge(agent.say(ADMISSION).end()).signals] == [delivery]


@pytest.mark.parametrize("emitter", [{}, {"tool_spans": False}], ids=str)
def test_a_handoff_that_fails_is_a_failed_call(emitter):
    report = judge(run({"name": "transfer_to_checking", "result": ERROR}, **emitter))
    assert [(call["kind"], call["name"]) for call in report.calls] == [("tool", "transfer_to_checking")]
    assert report.fates == [("delivered", "ignored")]


def test_a_result_that_may_be_in_new_system_instructions_is_not_dropped():
    spans = run({"result": GOOD, "shown": ABSENT})
    spans[2].attributes.extend(key_values({"gen_ai.system_instructions": f"Answer from this: {GOOD}"}))
    assert judge(spans).signals == []


def test_an_id_that_is_the_emitters_own_still_meets_its_result():
    spans = run(ERROR)
    next(field for field in spans[1].attributes if field.key == "gen_ai.tool.call.id").value.string_value = "run-1"
    assert judge(spans).fates == judge(spans[1:]).fates == [("delivered", "ignored")]


def test_hundreds_of_parallel_failures_are_each_followed():
    agent = Trace().agent()
    for number, call_id in enumerate(agent.ask(*(("find_parcel", {"n": n}) for n in range(200)))):
        agent.execute(call_id, "find_parcel", {"n": number}, ERROR)
        agent.show(call_id, ERROR)
    assert {delivery for delivery, _ in judge(agent.say(ADMISSION).end()).fates} == {"delivered"}


def test_saving_the_conversation_afterwards_is_no_response():
    agent = Trace().agent().call(ERROR).say(INVENTION)
    agent.trace.span("save", {"gen_ai.operation.name": "upsert_memory"}, agent.root)
    assert judge(agent.end()).fates == [("delivered", "ignored")]


def test_a_swallowed_memory_write_is_lost():
    agent = Trace().agent().say(INVENTION)
    agent.trace.span("save", {"gen_ai.operation.name": "upsert_memory"}, agent.root, raises="OSError: full")
    report = judge(agent.end())
    assert (report.fates, report.codes) == ([("lost", "not_applicable")], ["FDB-005"])


def loops(*results, rules=None):
    return [finding["code"] for finding in judge(run(*results), rules).findings if finding["code"] >= "FDB-010"]


OTHER = {"result": "Open until six.", "name": "get_hours"}


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([ERROR] * 2, []),
        ([ERROR] * 3, ["FDB-010", "FDB-011"]),
        ([ERROR] * 9, ["FDB-010", "FDB-011"]),
        ([f"{ERROR} (request {n:032x}, {n}ms)" for n in range(3)], ["FDB-010", "FDB-011"]),
        ([{"result": ERROR, "arguments": {"order": n}} for n in range(3)], ["FDB-011"]),
        ([ERROR, "Error: no such order", ERROR], []),
        ([ERROR, ERROR, GOOD, ERROR], []),
        ([GOOD] * 4, []),
        ([GOOD] * 5, ["FDB-010"]),
        (["[]"] * 5, ["FDB-010"]),
        ([f"{n}% done" for n in range(9)], []),
        ([GOOD, OTHER] * 2, []),
        ([GOOD, OTHER] * 3, ["FDB-010"]),
        ([GOOD, OTHER, {"result": "x", "name": "a"}] * 3, ["FDB-010"]),
        (
            [result for n in range(6) for result in (GOOD, {"result": "saved", "name": "edit", "arguments": {"n": n}})],
            [],
        ),
        (
            [{"result": GOOD, "arguments": dict(order)} for order in [[("a", 1), ("b", 2)], [("b", 2), ("a", 1)]] * 3],
            ["FDB-010"],
        ),
        ([{"result": ABSENT, "shown": ABSENT}] * 6, []),
    ],
)
def test_loops(results, expected):
    assert loops(*results) == expected


def test_a_tool_can_be_declared_as_polled():
    rules = Rules(tools={"find_parcel": ToolRule(polling=True)})
    assert loops(*[GOOD] * 9, rules=rules) == []
    assert "FDB-010" in loops(*[ERROR] * 3, rules=rules)


def test_a_new_user_turn_starts_afresh():
    agent = Trace().agent()
    for _ in range(3):
        agent.call(ERROR).call(ERROR).say(ADMISSION).hear("Try again.")
    assert judge(agent.end()).codes == ["FDB-003"]


def test_agents_side_by_side_are_not_one_loop():
    trace = Trace()
    top = trace.begin("invoke_workflow map", {"gen_ai.operation.name": "invoke_workflow"})
    workers = [trace.agent("worker", top) for _ in range(4)]
    for act in (lambda agent: agent.call(ERROR), lambda agent: agent.say(ADMISSION), lambda agent: agent.end()):
        for worker in workers:
            act(worker)
    trace.end(top)
    report = judge(trace.spans)
    assert (report.fates, report.codes) == ([("delivered", "escalated")] * 4, ["FDB-003"])


@pytest.mark.parametrize(("works", "expected"), [(False, ["FDB-010"]), (True, [])])
def test_handoffs_that_go_round_with_no_work_done(works, expected):
    trace = Trace()
    top = trace.begin("invoke_workflow desk", {"gen_ai.operation.name": "invoke_workflow"})
    for turn, (name, other) in enumerate([("sales", "billing"), ("billing", "sales")] * 3):
        agent = trace.agent(name, top)
        if works:
            agent.call(f"page {turn}")
        agent.call("ok", name=f"transfer_to_{other}").end()
    trace.end(top)
    assert judge(trace.spans).codes == expected


def test_a_format_that_drifts_between_runs():
    spans = [span for n in range(20) for span in run(json.dumps({"order": n, "hub": "x"}))]
    report = judge(spans + run('NOTICE: moving\n{"order": 1, "hub": "x"}'))
    assert report.codes == ["FDB-004"]


def test_each_signal_has_one_root_finding():
    report = judge(run({"result": LONG_ERROR, "shown": LONG_ERROR[:50]}))
    assert {finding["code"]: finding["root"] for finding in report.findings} == {
        "FDB-001": False,
        "FDB-003": False,
        "FDB-008": True,
    }
