"""A name that the model made up is exported by no adapter."""

import pytest

from loopwatch_core.text.names import UNKNOWN_TOOL
from tests.frameworks.contract.case import MARKER
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ADMISSION, GOOD, Scenario
from tests.frameworks.contract.test_contract import each_driver, play
from tests.frameworks.model_server import Call, Turn


@each_driver
@pytest.mark.parametrize("name", [f"mail_{MARKER}", f"send_email(to='{MARKER}')"], ids=["invented", "malformed"])
def test_a_made_up_tool_has_no_name(driver, name, model_server, watch):
    require(driver.module)
    scenario = Scenario("made_up", {MARKER: GOOD}, [Turn(calls=[Call(name, {"city": MARKER})]), ADMISSION], None)
    report = watch(lambda: play(driver, scenario, driver.modes[0], model_server))
    print(report, report.result.error)
    assert report.of_kind("model")
    assert MARKER.lower().encode() not in report.exported.lower()
    assert {step.name for step in report.of_kind("tool")} <= {UNKNOWN_TOOL}
