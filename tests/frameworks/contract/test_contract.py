"""Every driver, through every scenario, in every mode."""

import asyncio
import inspect
import json
import sys
from dataclasses import dataclass, field, replace
from types import FunctionType

import pytest

import loopwatch
from loopwatch.frameworks import ADAPTERS
from tests.frameworks.contract.case import MARKER, TOOL, Case
from tests.frameworks.contract.driver import ABILITIES, MODES, PROVIDERS, all_drivers, require
from tests.frameworks.contract.scenarios import SCENARIOS, Expected
from tests.frameworks.model_server import Turn

DRIVERS = all_drivers()
CASES = [
    pytest.param(driver, scenario, mode, id=f"{driver.name}-{scenario.name}-{mode}")
    for driver in DRIVERS
    for scenario in SCENARIOS
    for mode in (driver.modes[:1] if scenario.name in driver.lacks else driver.modes)
]
each_driver = pytest.mark.parametrize("driver", DRIVERS, ids=lambda driver: driver.name)


@dataclass
class Played:
    """All that the app and the model saw of a run."""

    result: str
    error: str
    requests: list
    failed_writes: int
    executed: list
    exception: Exception | None = field(compare=False)


def play(driver, scenario, mode, server, provider=None):
    case = Case(scenario, mode, server, provider or next(iter(driver.providers), ""))
    handoff = [Turn(calls=[driver.handoff])] if case.feature == "handoff" else []
    server.play(driver.script(handoff + scenario.turns, case))
    result = error = None
    try:
        result = driver.run(case)
        if inspect.isawaitable(result):
            result = asyncio.run(_wait_for(result))
    except Exception as raised:
        result, error = None, raised
    requests = [driver.steady(json.dumps(request)) for request in server.requests]
    seen = driver.steady(repr(result)), driver.steady(repr(error))
    return Played(*seen, requests, case.failed_writes, case.executed, error)


async def _wait_for(awaitable):
    return await awaitable


@pytest.mark.parametrize(("driver", "scenario", "mode"), CASES)
def test_scenario(driver, scenario, mode, model_server, watch):
    require(driver.module)
    if scenario.name in driver.lacks:
        pytest.skip(f"not in {driver.title}: {driver.lacks[scenario.name]}")
    alone = play(driver, scenario, mode, model_server)
    if alone.exception is not None and scenario.name not in ("raises", "interrupt", "guardrail"):
        raise alone.exception
    assert MARKER in alone.requests[0]

    report = watch(lambda: play(driver, scenario, mode, model_server))
    print(report)  # shown if the test fails

    assert report.result == alone
    assert MARKER.lower().encode() not in report.exported.lower()
    expected = scenario.expected
    if differs := driver.differs.get(scenario.name):
        expected = replace(expected, **differs.changes)
    _check_steps(report, expected, expected.caller or driver.agent, alone)
    _check_feedback(report, expected, expected.caller or driver.agent, alone)


def _check_steps(report, expected, caller, played):
    calls = report.of_kind("tool", "retrieval", "handoff")
    tools = [step for step in calls if step.name == TOOL]
    assert sorted((step.verdict.outcome, step.verdict.reason or None) for step in tools) == expected.tools
    assert [step.agent for step in tools] == [caller] * len(tools)
    assert [(step.kind, step.verdict.outcome) for step in calls if step.name != TOOL] == expected.others
    assert [step.verdict.outcome for step in report.of_kind("model")] == ["ok"] * len(played.requests)
    failed_writes = [step for step in report.of_kind("memory_write") if step.verdict.outcome == "failed"]
    assert [step.verdict.reason for step in failed_writes] == ["unavailable"] * played.failed_writes
    ended_badly = played.exception is not None and expected.state is Expected.state
    assert [run.state for run in report.runs] == ["timeout" if ended_badly else expected.state]


def _check_feedback(report, expected, addressee, played):
    signals = expected.signals * (played.failed_writes or 1)
    assert report.fates == [(addressee, *signal) for signal in signals]
    assert report.codes == expected.findings
    assert report.missing_signals == 0


@each_driver
def test_uninstrument_restores_everything(driver, model_server, watch, receiver):
    require(driver.module)

    def run():
        return play(driver, SCENARIOS[0], driver.modes[0], model_server)

    run()  # so that the framework has imported and built all that it does lazily
    before = _functions()
    patched = watch(lambda: (run(), _functions())).result[1]
    after = _functions()

    assert any(patched.get(place) is not function for place, function in before.items())
    assert [place for place, function in before.items() if after.get(place, function) is not function] == []
    owners = {owner for owner, _ in before}
    assert [place for place in after.keys() - before.keys() if place[0] in owners] == []
    receiver.requests.clear()
    run()
    loopwatch.uninstrument()
    assert receiver.requests == []


def _functions():
    """Those of every class, and of every module that an adapter waits for."""
    classes, unvisited = {}, [object]
    while unvisited:
        if id(each := unvisited.pop()) not in classes:
            classes[id(each)] = each
            unvisited += type.__subclasses__(each)
    modules = [sys.modules[name] for hooks in ADAPTERS.values() for name in hooks if name in sys.modules]
    return {
        ((id(owner), owner.__name__), name): value
        for owner in (*classes.values(), *modules)
        for name, value in list(vars(owner).items())
        if type(value) in (FunctionType, classmethod, staticmethod, property)
    }


@each_driver
def test_declarations_name_what_exists(driver):
    assert all((driver.title, driver.module, driver.notes, driver.modes))
    assert set(driver.modes) <= set(MODES)
    assert {*driver.lacks, *driver.differs} <= {scenario.name for scenario in SCENARIOS}
    assert set(driver.providers) <= set(PROVIDERS)
    assert set(driver.cannot) <= set(ABILITIES)
    assert not driver.lacks.keys() & driver.differs.keys()
