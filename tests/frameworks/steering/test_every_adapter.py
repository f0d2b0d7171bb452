import pytest

from tests.frameworks.contract.case import FALLBACK, MARKER, TOOL
from tests.frameworks.contract.driver import all_drivers, require
from tests.frameworks.contract.scenarios import ADMISSION, ASK, BAD, Scenario
from tests.frameworks.contract.test_contract import play
from tests.frameworks.model_server import Call, Turn


@pytest.mark.parametrize("driver", [each for each in all_drivers() if each.enforces], ids=lambda driver: driver.name)
def test_a_blocked_call_leaves_the_one_beside_it_alone(driver, enforce, model_server):
    require(driver.module)
    turns = [ASK, ASK, ASK, Turn(calls=[*ASK.calls, Call(FALLBACK, {"city": MARKER})]), ADMISSION]
    scenario = Scenario("breakers", {MARKER: BAD}, turns, None, "fallback")
    report = enforce(lambda: play(driver, scenario, driver.modes[0], model_server), turns)
    assert report.result.executed == [TOOL] * 3 + [FALLBACK]
    assert "breaker_open" in report.requests[-1]
    assert "drizzle" in report.requests[-1]
