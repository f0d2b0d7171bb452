import pytest

from tests.frameworks.contract import MODEL
from tests.frameworks.contract.case import MARKER, TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.model_server import Turn
from tests.frameworks.steering.shared import FALLS_BACK, GOODBYE

CODE = Turn(f"<code>\nfound = {TOOL}({MARKER!r})\n</code>")


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def program(case, request):
    require("smolagents")
    from smolagents import CodeAgent, OpenAIModel, tool

    def program():
        model = OpenAIModel(MODEL, api_base=case.base_url, api_key="none")
        tools = [tool(each) for each in (case.sync_tool, *case.fallbacks(False))]
        return CodeAgent(tools, model, stream_outputs=request.param, verbosity_level=-1).run(case.question)

    return program


def test_the_model_hears_of_failures_that_its_code_would_keep_to_itself(program, case, enforce):
    report = enforce(program, [CODE])
    assert (report.result, case.executed) == (GOODBYE, [TOOL] * 3)
    assert "Do not make up a result" in report.requests[1]
    assert "breaker_open" in report.requests[4]
    assert {signal.delivery for signal in report.signals} <= {"delivered", "unknown"}


def test_fallback(program, case, enforce):
    last = Turn(f"<code>\nfinal_answer({TOOL}({MARKER!r})['tomorrow'])\n</code>")
    assert enforce(program, [*[CODE] * 3, last], tools=FALLS_BACK).result == "drizzle"
