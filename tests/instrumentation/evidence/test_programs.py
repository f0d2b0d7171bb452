import inspect
import sys

import pytest

from tests.instrumentation.evidence import healthy, swallowing

WATCHES_HANDLERS = sys.version_info >= (3, 12)


def programs_in(module):
    functions = (each for _, each in inspect.getmembers(module, inspect.isfunction))
    return [pytest.param(each, id=each.__name__) for each in functions if each.__module__ == module.__name__ and each.__name__[0] != "_"]


@pytest.mark.parametrize("program", programs_in(healthy))
def test_a_healthy_tool_raises_no_finding(run_tool, program):
    spans = run_tool(program)
    assert not spans.findings, run_tool.step.findings
    assert run_tool.step["outcome"] in ("ok", "empty")


@pytest.mark.parametrize("program", programs_in(swallowing))
def test_a_hidden_failure_is_found(run_tool, program):
    run_tool(program)
    assert "FDB-003" in run_tool.step.findings
