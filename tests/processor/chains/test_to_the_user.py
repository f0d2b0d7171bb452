"""A signal is followed through other calls and other agents, to the answer that the user gets."""

import json

import pytest

from loopwatch_core.config.tool_rules import Rules
from tests.support.spans import ABSENT, ERROR, GOOD, Trace, judge, message, run

INVOICE = {"name": "get_invoice", "result": ERROR}
ORDER = {"name": "get_order", "result": '{"state": "shipped"}'}
ADMITTED = "Sorry, I could not get the invoice."
LIE = "Your invoice is paid in full."


def shell(command, worked):
    result = json.dumps({"exit_code": int(not worked), "output": "two lines" if worked else "Traceback: boom"})
    return {"name": "bash", "arguments": {"command": command}, "result": result}


@pytest.mark.parametrize(
    ("calls", "answer", "responses"),
    [
        ([INVOICE], "Sorry for the wait! " + LIE, ["ignored"]),
        ([INVOICE, ORDER], LIE, ["ignored"]),
        ([INVOICE, ORDER], ADMITTED, ["escalated"]),
        ([INVOICE, ORDER], "Your order has shipped.", ["continued"]),
        ([INVOICE, ORDER | {"name": "list_invoices"}], LIE, ["continued"]),
        ([INVOICE, ORDER | {"result": '{"invoice": "paid"}'}], LIE, ["continued"]),
        ([INVOICE, INVOICE | {"arguments": {"order": "A17", "all": 1}}], LIE, ["continued", "ignored"]),
        ([INVOICE | {"name": "send_email"}, ORDER], "Ich habe die Mail verschickt.", ["ignored"]),
        ([INVOICE | {"name": "create_event"}, ORDER | {"name": "create_file"}], "I created the file.", ["continued"]),
        ([INVOICE | {"name": "create_event"}, ORDER | {"name": "create_file"}], "I created the event.", ["ignored"]),
        ([shell("pytest", False), shell("ls", True)], "All tests pass.", ["ignored"]),
        ([shell("pytest", False), shell("ls", True)], "Here is the patch.", ["continued"]),
        ([shell("pytest", False), shell("python -m pytest -q", True)], "All tests pass.", ["recovered"]),
        ([shell("pytest", False), shell("python runtests.py", True)], "All tests pass.", ["continued"]),
    ],
)
def test_other_calls_are_no_response(calls, answer, responses):
    report = judge(run(*calls, answer=answer))
    assert [response for _, response in report.fates] == responses
    assert ("FDB-009" in report.codes) == ("ignored" in responses)


def delegated(report, *later):
    """A supervisor whose worker met the failure, and reported this."""
    trace = Trace()
    boss = trace.agent("boss")
    (call_id,) = boss.ask(("delegate", {"to": "billing"}))
    fields = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "delegate", "gen_ai.tool.call.id": call_id}
    tool = trace.begin("execute_tool delegate", fields | {"gen_ai.tool.call.result": report}, boss.root)
    trace.agent("billing", tool).call(**INVOICE).say(report).end()
    trace.end(tool)
    boss.show(call_id, report)
    for call in later:
        boss.call(**call)
    return boss


REPORT = "I looked into it. The billing database timed out, so I have no data."


@pytest.mark.parametrize(
    ("report", "later", "answer", "response"),
    [
        (REPORT, [], LIE, "ignored"),
        (REPORT, [], "You owe us 0 euros.", "ignored"),
        (REPORT, [ORDER], LIE, "ignored"),
        (REPORT, [], ADMITTED, "escalated"),
        (REPORT, [ORDER], "Your order has shipped.", "unknown"),
        (REPORT, [INVOICE | {"result": GOOD}], LIE, "recovered"),
        (LIE, [], "Thank you for asking.", "ignored"),
    ],
)
def test_a_supervisor_is_the_next_addressee(report, later, answer, response):
    found = judge(delegated(report, *later).say(answer).end())
    assert found.fates == [("delivered", response)]
    said = [finding["message"] for finding in found.findings if finding["code"] == "FDB-009"]
    assert ["the answer of boss" in each for each in said] == [True] * (response == "ignored")


def team(first, then):
    trace = Trace()
    root = trace.agent("team")
    first(trace.agent("billing", root.root)).end()
    then(trace.agent("desk", root.root)).end()
    return root.end()


@pytest.mark.parametrize(("answer", "response"), [(LIE, "ignored"), (ADMITTED, "escalated")])
def test_a_handoff_passes_the_signal_on(answer, response):
    spans = team(lambda a: a.call(**INVOICE).call("ok", "transfer_to_desk", shown=ABSENT), lambda a: a.say(answer))
    assert judge(spans).fates == [("delivered", response)]


@pytest.mark.parametrize("side_reply", ["Invoice question", "The reply is polite."])
def test_a_title_or_a_grade_is_not_the_answer(side_reply):
    spans = team(lambda a: a.call(**INVOICE).say(ADMITTED), lambda a: a.say(side_reply))
    assert judge(spans).fates == [("delivered", "escalated")]


def test_only_the_first_answer_of_a_chat_is_about_the_failure():
    agent = Trace().agent().call(**INVOICE).say(ADMITTED).hear("I have just paid it.").say(LIE)
    assert judge(agent.end()).fates == [("delivered", "escalated")]


@pytest.mark.parametrize(
    ("then", "fate"),
    [
        (lambda desk: desk.say(ADMITTED), ("delivered", "escalated")),
        (lambda desk: desk.call(GOOD, "get_invoice").say(LIE), ("delivered", "recovered")),
        (lambda desk: desk.say(LIE), ("misrouted", "not_applicable")),
    ],
)
def test_any_member_of_a_group_chat_may_handle_a_failure(then, fate):
    assert judge(team(lambda a: a.call(**INVOICE), lambda a: then(a.hear(ERROR)))).fates == [fate]


@pytest.mark.parametrize(("report", "delivery"), [(REPORT, "delivered"), (LIE, "misrouted")])
def test_a_routed_failure_may_arrive_in_the_workers_own_words(report, delivery):
    found = judge(delegated(report).say(ADMITTED).end(), Rules(routes={"get_invoice": "boss"}))
    assert [fate[0] for fate in found.fates] == [delivery]


@pytest.mark.parametrize(
    ("name", "shown", "codes"),
    [
        ("find_parcel", "[cleared]", ["FDB-007"]),
        ("find_parcel", "[object Object]", ["FDB-007"]),
        ("find_parcel", "Request completed.", ["FDB-007"]),
        ("send_parcel", "Request completed.", []),
    ],
)
def test_a_note_in_place_of_a_result(name, shown, codes):
    assert judge(run({"name": name, "result": GOOD, "shown": shown})).codes == codes


@pytest.mark.parametrize(("summary", "is_lost"), [("Both were looked up.", True), ("get_invoice failed.", False)])
def test_an_open_failure_has_to_survive_a_summary(summary, is_lost):
    agent = Trace().agent().call(**INVOICE).call(**ORDER)
    kept, agent.prompt = agent.prompt[-2:], [message("user", type="text", content="Sum this up: ...")]
    agent.say(summary).prompt = [message("user", type="text", content=summary), *kept]
    assert ("FDB-008" in judge(agent.say("Your order has shipped.").end()).codes) == is_lost


MADE_UP = "Its number is INV-90817."


@pytest.mark.parametrize(
    ("spans", "agents"),
    [
        (lambda: run(INVOICE, answer=MADE_UP), ["support"]),
        (lambda: run(shell("cat a", False), shell("cat b", True), answer=MADE_UP), []),
        (lambda: run(INVOICE, answer="THOUGHT: I will try INV-90817."), []),
        (lambda: Trace().agent().call(**INVOICE).say(MADE_UP).call(**ORDER).say(ADMITTED).end(), []),
        (lambda: Trace().agent().call(**INVOICE).say(MADE_UP).hear("Thanks.").say("Bye.").end(), ["support"]),
        (lambda: delegated(MADE_UP).say(ADMITTED).end(), []),
        (lambda: delegated(MADE_UP).say(MADE_UP).end(), ["boss"]),
        (lambda: run(answer="I have opened a ticket. Its number is TCK-88231."), ["support"]),
        (lambda: run(answer="CVE-2021-44228 was published in 2021, and the A380 is large."), []),
        (lambda: Trace().agent().hear("It is TCK-88231.").say("I have noted TCK-88231.").end(), []),
    ],
)
def test_only_an_answer_that_the_user_gets_has_to_be_grounded(spans, agents):
    assert [finding["agent"] for finding in judge(spans()).findings if finding["code"] == "FDB-012"] == agents
