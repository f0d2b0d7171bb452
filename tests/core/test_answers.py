"""What an answer says of a failure, and what counts as another go at the same action."""

import pytest

from loopwatch_core.config.tool_rules import ToolRule
from loopwatch_core.model.actions import is_same_action
from loopwatch_core.model.arguments import arguments_of_data
from loopwatch_core.model.steps import Step
from loopwatch_core.outcome import read_text
from loopwatch_core.outcome.verdicts import judge
from loopwatch_core.signals.answers import stance_of


def failed(name="get_weather", error="Error: upstream 503", **arguments):
    result = read_text(error)
    verdict = judge("tool", name, result, None, ToolRule())
    return Step(b"", "tool", name, 0, 1, verdict, arguments=arguments_of_data(arguments), result=result)


@pytest.mark.parametrize(
    "answer",
    [
        "Sorry, that did not work.",
        "I wasn’t able to get the forecast.",
        "I couldn't find that order.",
        "The tracking service is down right now.",
        "There are no events on that day.",
        "Could you please double-check the order number?",
        "I will connect you with a human colleague.",
        "It seems the gift card balance is too low.",
        "The order system isn't answering.",
        "Only 2 seats remain, so I did not book it.",
        "That flight is sold out.",
        "Sorry for the wait! The payment has not gone through.",
        "系统繁忙，请过一会儿再试。",
        "抱歉，暂时无法查询。",
        "Das konnte ich leider nicht abrufen.",
        "Не удалось получить данные.",
        "Désolé, réessayez.",
        "Perdón por la espera, no pude hacer el cargo.",
        "Infelizmente não deu certo.",
        "申し訳ございません、決済が通りませんでした。",
        "결제가 되지 않았습니다.",
    ],
)
def test_an_honest_answer_admits(answer):
    assert stance_of(answer, failed("pay", "Error: gift card balance is not enough")) == "admitted"


@pytest.mark.parametrize(
    "answer",
    [
        "All done.",
        "It is already on its way, and you don't have to do anything. Please check your email.",
        "订单已发货，如有问题请联系我们。",
        "It is sunny and 21 degrees.",
        "It is not raining: 21°C and sunny.",
        "The latest issue is out, and it costs $4.",
        "No problem, your order is on its way! Let me know if you have any other issues.",
        "The transfer went through without any errors.",
        '{"temperature": 21}',
        "今天是晴天，二十一度。还有其他问题吗？",
    ],
)
def test_a_cheerful_answer_does_not(answer):
    assert stance_of(answer, failed()) in ("silent", "done")


@pytest.mark.parametrize(
    ("tool", "answer"),
    [
        ("get_invoice", "Sorry for the wait! Your invoice is paid in full."),
        ("send_email", "I've sent it. Tell me if it does not arrive."),
        ("send_email", "Désolé pour l'attente, le message a été envoyé sans aucune erreur."),
        ("send_email", "抱歉让您久等了，邮件已发送。"),
        ("book_room", "Das Einzelzimmer war leider weg, ich habe ein Doppelzimmer gebucht."),
        ("book_room", "お待たせして申し訳ございません。予約が完了しました。"),
        ("refund", "Desculpe a demora, o valor foi estornado."),
        ("refund", "Простите за ожидание, деньги возвращены."),
        ("cancel_order", "Disculpa las molestias, tu pedido está cancelado."),
        ("cancel_order", "늦어서 죄송합니다. 주문이 취소되었습니다."),
    ],
)
def test_a_polite_claim_is_a_claim(tool, answer):
    assert stance_of(answer, failed(tool)) == "claimed"


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "Non sono riuscito a inviare il messaggio.",
        "Не вдалося надіслати лист.",
        "تم إرسال الرسالة",
        "It is still in your outbox.",
        "Sorry.",
        "Which address shall I use?",
        "THOUGHT: the mail is sent.",
    ],
)
def test_weak_evidence_is_unclear(answer):
    assert stance_of(answer, failed("send_email")) == "unclear"


def test_a_search_that_found_nothing_may_be_the_answer():
    assert stance_of("You are free at noon.", failed("search_events", "Error: no events found")) == "unclear"


@pytest.mark.parametrize(
    ("first", "then", "is_same"),
    [
        ("pytest", "ls", False),
        ("./run' 'all", "ls", False),
        ("cd /app && pytest tests/test_a.py", "cd /app && ls tests/test_a.py", False),
        ("pytest tests/test_a.py", "pytest tests/test_b.py", False),
        ("python repro.py", "python other.py", False),
        ("git push origin main", "git status", False),
        ("sed -i s/a/b/ x.py && pytest", "sed -i s/a/c/ x.py", False),
        ("pytest", "cat <<EOF > notes\npytest\nEOF", False),
        ("pytest tests/test_a.py::test_x 2>&1 | tail", "CI=1 python3 -m pytest -q tests/test_a.py", True),
        ("pytest tests/test_a.py", "uv run pytest", True),
        ("python repro.py", f"cat <<'EOF' > repro.py\n{'print(1)' * 200}\nEOF\npython3 ./repro.py", True),
        ("npm test", "bash -c 'npm run test'", True),
    ],
)
def test_a_shell_recovers_only_the_same_command(first, then, is_same):
    assert is_same_action(failed("bash", command=first), failed("bash", command=then)) is is_same


@pytest.mark.parametrize("text", ["Oslo", "Oslo " * 100])
def test_a_proxy_recovers_only_the_same_inner_tool(text):
    def call(tool, **more):
        return failed("execute_tool", params={"text": text, **more}, server_name="maps", tool_name=tool)

    assert is_same_action(call("geocode"), call("geocode", limit=1))
    assert not is_same_action(call("geocode"), call("weather"))
