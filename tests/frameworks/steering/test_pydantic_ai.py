import pytest

import loopwatch
from tests.frameworks.contract import MODEL
from tests.frameworks.contract.case import TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ADMISSION, ASK
from tests.frameworks.model_server import Call, Turn
from tests.frameworks.steering.shared import BLOCKED, FAILED, FALLS_BACK, GOODBYE, Weather, either_answer


@pytest.fixture
def agent(case):
    require("pydantic_ai")
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=case.base_url, api_key="none"))
    return lambda tools=(case.tool,), **options: Agent(model, name="forecaster", tools=tools, retries=0, **options)


@either_answer
def test_asks_by_a_deferred_call(agent, case, enforce, allows):
    from pydantic_ai import DeferredToolRequests, DeferredToolResults

    async def program():
        forecaster = agent(output_type=[str, DeferredToolRequests])
        paused = await forecaster.run(case.question)
        ((call_id, question),) = paused.output.metadata.items()
        answers = DeferredToolResults(approvals={call_id: allows})
        resumed = await forecaster.run(message_history=paused.all_messages(), deferred_tool_results=answers)
        return question["tool"], resumed.output

    assert enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask").result == (TOOL, ADMISSION.text)
    assert len(case.executed) == 3 + allows


def test_a_run_that_cannot_pause_gets_the_failed_result(agent, case, enforce):
    async def program():
        return (await agent().run(case.question)).output

    report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
    assert (report.result, report.verdicts("tool")[-1]) == (ADMISSION.text, BLOCKED)


def test_typed_output_is_left_to_the_model(agent, case, enforce, model_server):
    async def program():
        return (await agent(output_type=Weather).run(case.question)).output

    turns = [*[ASK] * 4, Turn(calls=[Call("final_result", {"sky": "unknown"})])]
    assert enforce(program, turns, on_open="end").result == Weather(sky="unknown")
    assert model_server.requests[-1]["tool_choice"]["function"]["name"] == "final_result"


def test_a_model_that_calls_on_regardless_is_stopped_by_an_exception(agent, case, enforce):
    async def program():
        with pytest.raises(loopwatch.RunEnded, match=GOODBYE):
            await agent(output_type=Weather).run(case.question)

    assert len(enforce(program, [ASK], on_open="end").requests) == 5


def test_a_fallback_with_other_parameters_is_not_called(agent, case, enforce):
    def get_forecast(postcode: str):
        raise AssertionError

    async def program():
        return (await agent([case.tool, get_forecast]).run(case.question)).output

    report = enforce(program, [*[ASK] * 4, ADMISSION], tools=FALLS_BACK)
    assert (report.result, report.verdicts("tool")) == (ADMISSION.text, [FAILED] * 3 + [BLOCKED])
