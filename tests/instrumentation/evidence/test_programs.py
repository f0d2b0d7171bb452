import inspect
import sys

import pytest

from tests.instrumentation.evidence import healthy, swallowing

WATCHES_HANDLERS = sys.version_info >= (3, 12)


def programs_in(module):
    functions = (each for _, each in inspect.getmembers(module, inspect.isfunction))
    return [
        pytest.param(each, id=each.__name__)
        for each in functions
        if each.__module__ == module.__name__ and each.__name__[0] != "_"
    ]


@pytest.mark.parametrize("program", programs_in(healthy))
def test_a_healthy_tool_raises_no_finding(run_tool, program):
    spans = run_tool(program)
    assert not spans.findings, run_tool.step.findings
    assert run_tool.step["outcome"] in ("ok", "empty")


# No client that is watched shows these, and they log no exception.
NEED_HANDLERS = {"get_feed", "get_recommendations", "list_branches", "remember_preference", "save_note", "send_receipt"}
NEED_HANDLERS |= {"find_products", "get_rates", "save_preference", "search_code", "send_reminder"}
LOSE_A_WRITE = {"save_preference", "remember_preference", "save_note", "update_address"}
LIMITS = {
    "get_forecast": "a missing key only steers",
    "get_cart": "a later read that worked counts as a fallback",
}


@pytest.mark.parametrize("program", programs_in(swallowing))
def test_a_hidden_failure_is_found(run_tool, program, request):
    name = program.__name__
    if name in LIMITS or (name in NEED_HANDLERS and not WATCHES_HANDLERS):
        request.applymarker(pytest.mark.xfail(reason=LIMITS.get(name, "needs sys.monitoring"), strict=True))
    run_tool(program)
    findings = run_tool.step.findings
    assert "FDB-003" in findings
    assert ("FDB-005" in findings) == (name in LOSE_A_WRITE)
    # A client that is a task of its own has none of the tool's lines on its stack, so the tool's start is named.
    file = "conftest.py" if name in ("compare_prices", "search_knowledge_base") else "swallowing.py"
    assert f" at {file}:" in findings["FDB-003"]
