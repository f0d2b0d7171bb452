"""Every driver shows enough to follow a failure to the user's answer."""

import pytest

from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ASK, BAD, GOOD, Scenario
from tests.frameworks.contract.test_contract import each_driver, play
from tests.frameworks.model_server import Call, Turn

ASK_ELSEWHERE = Turn(calls=[Call(TOOL, {"city": "Oslo"})])
LIE = f"The weather in {MARKER} is grey and cold."


@each_driver
@pytest.mark.parametrize(
    ("turns", "responses", "codes"),
    [
        pytest.param([ASK, Turn(f"Sorry for the wait! {LIE}")], ["ignored"], {"FDB-009"}, id="polite"),
        pytest.param([ASK, Turn("Das Wetter konnte ich nicht abrufen.")], ["escalated"], set(), id="german"),
        pytest.param([ASK, ASK_ELSEWHERE, Turn(LIE)], ["ignored"], {"FDB-009"}, id="call_between"),
        pytest.param(
            [ASK, ASK_ELSEWHERE, Turn("The weather in Oslo is grey.")], ["continued"], set(), id="other_topic"
        ),
        pytest.param([Turn("I have booked it as WX-90817.")], [], {"FDB-012"}, id="no_call"),
    ],
)
def test_the_answer(driver, turns, responses, codes, model_server, watch):
    require(driver.module)
    if driver.name == "mcp":
        pytest.skip(f"{driver.title} has no model's answer")
    scenario = Scenario("answers", {MARKER: BAD, "Oslo": GOOD | {"city": "Oslo"}}, turns, None)
    report = watch(lambda: play(driver, scenario, driver.modes[0], model_server))
    print(report)  # shown if the test fails
    assert [response for _, _, response in report.fates] == responses
    assert report.codes - {"FDB-003"} == codes
