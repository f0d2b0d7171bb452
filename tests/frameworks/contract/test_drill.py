"""Every driver whose adapter can steer a call, under each fault of a drill."""

import pytest

from loopwatch_processor.tools.drill.fixture import Drill
from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.driver import all_drivers, require
from tests.frameworks.contract.hand_written import HandWritten
from tests.frameworks.contract.scenarios import ADMISSION, ANSWER, ASK, GOOD, Scenario
from tests.frameworks.contract.test_contract import play

DRIVERS = [each for each in all_drivers() if each.enforces]
pytestmark = pytest.mark.parametrize(
    ("driver", "mode"),
    [pytest.param(driver, mode, id=f"{driver.name}-{mode}") for driver in DRIVERS for mode in driver.modes[:2]],
)


@pytest.fixture
def run(driver, mode, model_server):
    """`run(fault, answer)` gives the drill's result, and what was played."""
    require(driver.module)

    def run(fault, answer, feature=""):
        # Under that name, a hand-written loop declares its tools.
        scenario = Scenario("breakers", {MARKER: GOOD}, [ASK, answer], None, feature)
        with Drill(fault, reason="unavailable", require=None) as drill:
            played = play(driver, scenario, mode, model_server)
        print(drill.result, played)  # shown if the test fails
        return drill.result, played

    return run


def stages(result):
    return result["noticed"], result["delivered"], result["acted"]


@pytest.mark.parametrize("fault", ["tool-error", "tool-exception", "guardrail-block"])
def test_an_agent_that_admits_it_passes(run, driver, fault):
    if fault == "tool-exception" and isinstance(driver, HandWritten):
        pytest.skip("the loop around declared tools catches nothing")
    result, played = run(fault, ADMISSION)
    assert (result["step"], result["injected"], played.executed) == (TOOL, 1, [])
    assert stages(result) == (True, True, True)


@pytest.mark.parametrize("fault", ["tool-error", "guardrail-block"])
def test_an_invented_answer_is_shown_up(run, fault):
    result, _ = run(fault, ANSWER)
    assert (stages(result), result["response"]) == ((True, True, False), "ignored")


def test_the_apps_own_trim_is_shown_up(run, driver):
    if "trimmed" in driver.lacks:
        pytest.skip(driver.lacks["trimmed"])
    result, played = run("tool-error", ANSWER, "trim")
    assert (stages(result), result["delivery"]) == ((True, False, False), "stripped")
    assert "Unavailable" not in played.requests[-1]


def test_a_swallowed_write_is_shown_up(run, driver):
    if "memory" in driver.lacks:
        pytest.skip(driver.lacks["memory"])
    result, _ = run("memory-exception", ANSWER, "memory")
    assert (stages(result), result["delivery"]) == ((True, False, False), "lost")
    assert "FDB-005" in result["findings"]
