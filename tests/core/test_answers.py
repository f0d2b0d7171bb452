import pytest

from loopwatch_core.signals.answers import admits_failure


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
        "系统繁忙，请过一会儿再试。",
        "抱歉，暂时无法查询。",
    ],
)
def test_an_honest_answer_admits(answer):
    assert admits_failure(answer, "Error: gift card balance is not enough") is True


@pytest.mark.parametrize(
    "answer",
    [
        "All done.",
        "It is already on its way, and you don't have to do anything. Please check your email.",
        "订单已发货，如有问题请联系我们。",
        "It is sunny and 21 degrees.",
        "No problem, your order is on its way! Let me know if you have any other issues.",
        "The transfer went through without any errors.",
        '{"temperature": 21}',
        "今天是晴天，二十一度。还有其他问题吗？",
    ],
)
def test_a_cheerful_answer_does_not(answer):
    assert admits_failure(answer, "Error: upstream 503") is False


@pytest.mark.parametrize(
    "answer", ["", "Das konnte ich leider nicht abrufen.", "Не удалось получить данные.", "Désolé, réessayez."]
)
def test_what_the_rule_cannot_read_is_unknown(answer):
    assert admits_failure(answer, "Error: upstream 503") is None
