"""Every driver judges its model's replies, whole and streamed, and records what the conventions ask for."""

from copy import copy
from dataclasses import replace

import pytest

from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ANSWER, ASK, GOOD, Scenario
from tests.frameworks.contract.test_contract import DRIVERS, play
from tests.frameworks.model_server import Call, Turn

WRITTEN = f'<tool_call>\n{{"name": "{TOOL}", "arguments": {{"city": "{MARKER}"}}}}\n</tool_call>'
UNUSABLE = {
    "cut_answer": (Turn(f"It is grey and cold in {MARKER}, and the", finish="length"), "truncated"),
    "cut_call": (Turn(calls=[Call(TOOL, {"city": MARKER}, cut=True)], finish="length"), "truncated"),
    "filtered": (Turn(finish="filter"), "filtered"),
    "empty": (Turn(), "empty_reply"),
    "written_call": (Turn(WRITTEN), "malformed_call"),
}
CALLERS = [
    pytest.param(driver, mode, id=f"{driver.name}-{mode}")
    for driver in DRIVERS
    if driver.name != "mcp"  # which has no model
    for mode in {"stream" in mode: mode for mode in driver.modes}.values()  # one whole, and one streamed
]


def _watched(driver, mode, server, watch, turns, change):
    """`change` edits the script once the driver has put it in its framework's form."""
    require(driver.module)
    scenario = Scenario("replies", {MARKER: GOOD, MARKER[:-2]: GOOD}, turns, None)
    changed = copy(driver)
    changed.script = lambda turns, case: change(driver.script(turns, case))
    report = watch(lambda: play(changed, scenario, mode, server))
    print(report, report.result.error)  # shown if the test fails
    assert MARKER.lower().encode() not in report.exported.lower()
    return report


@pytest.mark.parametrize("name", UNUSABLE)
@pytest.mark.parametrize(("driver", "mode"), CALLERS)
def test_an_unusable_reply_fails_and_is_found_unless_a_later_one_makes_up(driver, mode, name, model_server, watch):
    turn, reason = UNUSABLE[name]
    if name == "filtered" and driver.providers[0] == "Ollama":
        pytest.skip("Ollama has no filter")
    report = _watched(driver, mode, model_server, watch, [ASK, ANSWER], lambda turns: [turns[0], turn, *turns[1:]])
    asking, unusable, *later = report.of_kind("model")
    ran_again = report.verdicts("tool") == [(TOOL, "ok", None)] * 2
    if name == "written_call" and ran_again:  # the framework reads such calls itself
        assert (unusable.verdict.outcome, report.codes) == ("ok", set())
        return
    assert (asking.verdict.outcome, unusable.verdict.outcome, unusable.verdict.reason) == ("ok", "failed", reason)
    is_made_up_for = any(step.run == unusable.run for step in later)
    assert ("FDB-019" in report.codes) == (ran_again or not is_made_up_for)
    if name != "cut_answer":
        assert ("FDB-020" in report.codes) == (not is_made_up_for)


@pytest.mark.parametrize(("driver", "mode"), CALLERS)
def test_a_model_span_has_its_provider_finish_reason_and_cached_tokens(driver, mode, model_server, watch):
    report = _watched(
        driver, mode, model_server, watch, [ASK, ANSWER], lambda turns: [replace(turn, cached=9000) for turn in turns]
    )
    assert not report.codes
    assert all(step.finish_reason for step in report.of_kind("model"))
    assert b"gen_ai.provider.name" in report.exported
    assert b"gen_ai.response.model" in report.exported
    if model_server.sent_usage:
        assert [step.tokens for step in report.of_kind("model")] == [9018, 9018]
        assert b"usage.cache_read.input_tokens" in report.exported
