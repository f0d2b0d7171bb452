"""Every driver on each further provider that it names: one step for each call, whatever runs below the framework."""

from copy import copy
from dataclasses import replace

import pytest

from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ANSWER, ASK_BOTH, BAD, ELSEWHERE, GOOD, Scenario
from tests.frameworks.contract.test_contract import DRIVERS, play

PATHS = {
    "OpenAI": ("/chat/completions", "/responses"),
    "Anthropic": "/messages",
    "Bedrock": ("/converse", "/converse-stream"),
    "Gemini": "enerateContent",
    "Ollama": "/api/chat",
    "LiteLLM": "",  # any
}


def _modes(driver):
    """One whole, and one streamed."""
    return {"stream" in mode: mode for mode in reversed(driver.modes)}.values()


@pytest.mark.parametrize(
    ("driver", "provider", "mode"),
    [
        pytest.param(driver, provider, mode, id=f"{driver.name}-{provider}-{mode}")
        for driver in DRIVERS
        for provider in driver.providers[1:]
        for mode in _modes(driver)
    ],
)
def test_provider(driver, provider, mode, model_server, watch):
    require(driver.module)
    cached = copy(driver)
    cached.script = lambda turns, case: [replace(turn, cached=9000) for turn in driver.script(turns, case)]
    scenario = Scenario("providers", {MARKER: BAD, ELSEWHERE: GOOD}, [ASK_BOTH, ANSWER], None)
    report = watch(lambda: play(cached, scenario, mode, model_server, provider))
    print(report)  # shown if the test fails
    if report.result.exception is not None:
        raise report.result.exception

    assert [path.endswith(PATHS[provider]) for path in model_server.paths] == [True, True]
    assert [step.verdict.outcome for step in report.of_kind("model")] == ["ok", "ok"]
    assert sorted(report.verdicts("tool")) == [(TOOL, "failed", "timeout"), (TOOL, "ok", None)]
    assert report.fates == [(driver.agent, "delivered", "ignored")]
    assert (report.codes, len(report.runs)) == ({"FDB-003", "FDB-009"}, 1)
    assert MARKER.lower().encode() not in report.exported.lower()
    if model_server.sent_usage:
        assert [step.tokens for step in report.of_kind("model")] == [9018, 9018]
