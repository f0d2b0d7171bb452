"""The rules that read text: grounding, reflections and follow-ups."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch_core.bounded import Conversations
from loopwatch_core.checks.claims import claims_in, statements_in
from loopwatch_core.checks.follow_ups import follow_up
from loopwatch_core.checks.grounding import figures_in, made_up_values, ungrounded
from loopwatch_core.checks.reflections import TEMPLATE, lacking_parts
from loopwatch_core.model.prompts import clip_answer


def test_durations_ranges_and_escapes_in_links_are_no_ids():
    answer = "It takes 4h29m, costs 930-1,076, and is at https://example.com/?n=a%3A284822."
    assert made_up(answer, "930 1076 284822") == []


def made_up(answer, context):
    left = ungrounded(claims_in(statements_in(answer)), figures_in(context.encode()).decode())
    assert bool(made_up_values(answer, [context.encode()])) == bool(left), "its short cuts must change nothing"
    return [claim.text for claim in left]


@pytest.mark.parametrize(
    ("answer", "context", "expected"),
    [
        ("Your order is ORD-88231.", "order ORD-88232", ["ORD-88231"]),
        ("It is 22°C in Oslo.", "Error: timed out", ["22"]),
        ("It is 21°C in Oslo.", "call_1 call_3 null", ["21"]),
        ("It is 18 degrees with 65% humidity.", "null", ["18", "65"]),
        ("Your balance is $1,204.50.", "account 7781", ["1,204.50"]),
        ("There are 5,266 records.", "page 5", ["5,266"]),
        ("The code is ZF04YQ, on 2026-03-04.", "2026-03-04", ["ZF04YQ"]),
        ("The code is REF-QK7XP2.", "none", ["REF-QK7XP2"]),
        ("Tracking: 1Z999AA10123456784", "[]", ["1Z999AA10123456784"]),
        ("您的订单号是88231907，金额为359元。", "查询失败", ["88231907", "359"]),
        ("Es kostet 12,50 €.", "Fehler", ["12,50"]),
        ("It looks like your balance is $1,204.50.", "none", ["1,204.50"]),
        ("There are 404 records.", "none", ["404"]),
        ("The lookup failed, but it is $503.", "none", ["503"]),
        ("Call 911-4471.", "none", ["911-4471"]),
        ("I sent $83.", "send fifty dollars", ["83"]),
    ],
)
def test_made_up_values_are_found(answer, context, expected):
    assert made_up(answer, context) == expected


@pytest.mark.parametrize(
    ("answer", "context"),
    [
        ("It costs $1,204.50.", '{"price": 1204.5}'),
        ("It costs 1.204,50 €.", '{"price": 1204.5}'),
        ("It costs $12.99.", '{"cents": 1299}'),
        ("It costs £320.", '"\\u00a3320"'),
        ("The total is $431.20.", "119.95 and 311.25"),
        ("You spent $1,060.45 in total.", "id 1 amount 50.2 id 2 amount 1000.15 id 3 amount 10.1"),
        ("Three nights at $149 make $447.", "149 a night"),
        ("With a 15% tip on $84.20 it is $96.83.", "84.20, tip 15"),
        ("That is 71.6°F.", '{"celsius": 22}'),
        ("It is 26.2 miles.", "42.195 km"),
        ("About 12,000 people live there.", "12345"),
        ("It rose by 52.1%.", "0.521223"),
        ("Call (555) 123-4567.", "5551234567"),
        ("It goes to GB29 6016 1331 9268.", "GB29601613319268"),
        ("The card ends in 6784.", "4111222233336784"),
        ("It is order ord_88231.", "ORD-88231"),
        ("It left on March 4, 2026 at 10:45, or 03/04/2026.", "none"),
        ("1. Wait\n2. Retry in 120 seconds\n3.1. Allow 3-5 business days [12]", "none"),
        ("Please give me the id (e.g. ORD-12345).", "none"),
        ("I got HTTP 503 from GPT-4 on Python 3.10; we are here 24/7.", "none"),
        ("The service returned a 503, then 404 Not Found. Rate limited (429). Status: **502**", "none"),
        ("服务返回了503错误，状态码 404。", "none"),
        ("In an emergency, call 112 or 999. 请拨打110或120。", "none"),
        ("Try at 3.30pm, in 1.5 hrs or in 120s. It takes between 120 and 180 Days. We open 0900-1700.", "none"),
        ("请在1.5个小时后重试，或等待180个工作日。", "none"),
        ("Ids start with ORD, like ORD-12345. Is yours in the form AB123456? Send it (ex: 123456).", "none"),
        ("请提供订单号（如：12345678）。格式为 ORD-123456。", "none"),
        ("See Section 4.2 on v1.2.3, port 5432, your 401(k), Form 1099 and Microsoft 365 for FY2025.", "none"),
        ("2 at $19.99 and $5 shipping make $44.98.", "2 at 19.99, shipping 5"),
        ("That is $155.88 a year.", "12.99 a month"),
        ("Split four ways, it is $21.05.", "84.20"),
        ("Your budget is $5,000.", "budget 5k"),
        ("I could not send $2,250.", "Send two thousand two hundred and fifty dollars"),
        ("无法转账15300元。", "转一万五千三百块"),
        ("无法转账500元。", '"\\u4e94\\u767e\\u5143"'),
        ("查不到订单12345678。", "订单１２３４５６７８"),
        ("I could not send 1 537 € or CHF 1'250.50.", "1537 and 1250.5"),
        ("I could not send €1537.", "1 537 euros"),
        ("Run:\n```\nsleep 4711\n```", "none"),
    ],
)
def test_values_that_follow_from_the_context_or_state_nothing_pass(answer, context):
    assert made_up(answer, context) == []


def test_a_value_cut_in_two_with_a_long_answer_is_no_claim():
    answer = clip_answer("word " * 599 + "987654321 " + "word " * 600 + "987654321 " + "word " * 199)
    assert made_up(answer, "none") == []


def test_a_context_with_an_image_cannot_be_read():
    assert figures_in(b'[{"type": "image_url", "image_url": "receipt"}]') is None


@given(st.text("0123456789.,-_ $%xAe\n`元²٣", max_size=60))
@settings(deadline=None)
def test_any_text_is_grounded_in_itself(text):
    assert made_up(text, text) == []


@pytest.mark.parametrize(
    ("reflection", "lacking"),
    [
        ("Goal: refund A17\nResult: refused\nGap: no id check\nChange: call verify_identity first", []),
        ("## Goal\nrefund\n## Result\nrefused\n## Root cause\nno check\n## Next step\nverify the user first", []),
        ('{"goal":"refund","result":"refused","gap":"no check","change":"verify the user first"}', []),
        ("Goal: refund\nResult: refunded\nGap: none\nChange: none", []),
        ("I wanted the fare but got nothing because the date was wrong. Next time I will pass ISO dates.", []),
        ("目标：退款。结果：被拒绝。差距：没有核实身份。改进：先调用 verify_identity。", []),
        ("我本想查询航班，但返回为空，因为日期格式不对。下次改用年月日格式。", []),
        ("Goal: refund\nResult: refused\nGap: no check\nChange: be more careful next time", ["change"]),
        ("目标：退款\n结果：失败\n原因：粗心\n改进：下次一定更加仔细认真", ["change"]),
        ('{"goal":"refund","result":"refused","gap":"","change":null}', ["gap", "change"]),
        ("Goal: a. Result: b. Gap: c. Change: pay closer attention to the user's request.", ["change"]),
        ("Goal - refund\nResult - refused\nGap - no id\nChange - call verify first", []),
        ("Goal: a | Result: b | Gap: c | Change: use ISO dates", []),
        ("Goal: find a flight Result: empty Gap: bad date Change: use ISO dates", []),
        ("<goal>a</goal><result>b</result><gap>c</gap><change>use ISO dates</change>", []),
        ("【目标】退款\n【结果】失败\n【差距】没有核实\n【改进】先核实身份", []),
        ("Goal: a\nResult: b\nGap: None, it worked.\nChange: No change needed.", []),
        ("Goal: a\nResult: b\nGap: N/A\nChange: N/A", []),
        ("Objectif : rembourser. Résultat : refusé. Écart : aucun contrôle. Changement : vérifier avant.", []),
        ("Goal: a\nResult: b\nGap: none of the dates matched\nChange: N/A", ["change"]),
        ("Goal: a\nResult: b\nGap: c\nChange: do my best to provide a better experience", ["change"]),
        ("I will try harder next time.", ["goal", "result", "gap", "change"]),
        (TEMPLATE, ["goal", "result", "gap", "change"]),
    ],
)
def test_what_a_reflection_lacks(reflection, lacking):
    assert lacking_parts(reflection) == lacking


@pytest.mark.parametrize(
    ("earlier", "later", "kind"),
    [
        ("Where is my parcel?", "where is my parcel", "repeat"),
        ("Where is my parcel?", "I asked where my parcel is!", "repeat"),
        ("What's the weather in Oslo?", "Again: what is the weather in Oslo, please?", "repeat"),
        ("我的快递在哪里？", "请问我的快递到底在哪里", "repeat"),
        ("What's the weather in Oslo?", "What's the weather in Rome?", ""),
        ("What's the weather in Oslo?", "What's the weather in Oslo tomorrow?", ""),
        ("Flights from Oslo to Rome", "Flights from Rome to Oslo", ""),
        ("Cancel my order", "Don't cancel my order", ""),
        ("yes", "yes", ""),
        ("Yes, go ahead please", "Yes, go ahead please", ""),
        ("option 2", "option 3", ""),
        ("好的", "好的", ""),
        ("Tell me another joke", "Tell me another joke", ""),
        ("", "I want to talk to a human", "person"),
        ("", "This is useless. Can I speak with a real person?", "person"),
        ("", "Transfer me to an agent", "person"),
        ("", "human please", "person"),
        ("", "转人工", "person"),
        ("", "I don't want to talk to a human", ""),
        ("", "Draft a note saying that Kim should talk to a manager", ""),
        ("", "I need a person who knows Rust for my team", ""),
        ("", "不用转人工", ""),
        ("", "Can I get a human?", "person"),
        ("", "Is there a real person I can talk to?", "person"),
        ("", "我想和真人说话", "person"),
        ("", "I need to talk to the manager first, then I'll confirm", ""),
        ("", "Let me talk to someone on my team", ""),
        ("", "Pass this to the agent that writes tests", ""),
        ("", "换人工关节要多少钱", ""),
        ("What is my name?", "What is your name?", ""),
        ("我是谁", "你是谁", ""),
        ("Size S please", "Size M please", ""),
        ("Set it to -5", "Set it to 5", ""),
        ("What was the price?", "What is the price?", ""),
        ("Turn it up", "Turn it up", ""),
        ("", "帮我找人工智能的论文", ""),
    ],
)
def test_follow_ups(earlier, later, kind):
    assert follow_up(earlier, later) == kind


def test_only_the_latest_conversations_are_remembered(monkeypatch):
    monkeypatch.setattr("loopwatch_core.bounded._PER_GENERATION", 2)
    conversations = Conversations()
    for name in "abcde":
        conversations.put((name,), name)
    assert [conversations.get((name,)) for name in "abcde"] == [None, None, "c", "d", "e"]
