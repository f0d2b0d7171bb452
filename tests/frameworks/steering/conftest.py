import asyncio
import json

import pytest

from loopwatch._runtime.breakers import questions
from tests.frameworks.contract.case import MARKER, Case
from tests.frameworks.contract.scenarios import BAD, Scenario
from tests.frameworks.steering.shared import GOODBYE


@pytest.fixture
def case(model_server):
    """Its tool fails silently, and its fallback works."""
    return Case(Scenario("breakers", {MARKER: BAD}, [], None, "fallback"), "async", model_server)


@pytest.fixture
def enforce(model_server, watch, monkeypatch):
    """`enforce(program, turns, **settings)` gives the report, with the model's `requests` as text."""
    monkeypatch.setattr(questions, "_pending", {})  # the scripted ids of calls are the same in every test

    def enforce(program, turns, **settings):
        for name, value in {"mode": "enforce", "end_message": GOODBYE, **settings}.items():
            monkeypatch.setenv(f"LOOPWATCH_{name.upper()}", json.dumps(value) if name == "tools" else str(value))
        model_server.play(turns)
        report = watch(lambda: asyncio.run(program()) if asyncio.iscoroutinefunction(program) else program())
        print(report)  # shown if the test fails
        report.requests = [json.dumps(request) for request in model_server.requests]
        return report

    return enforce
