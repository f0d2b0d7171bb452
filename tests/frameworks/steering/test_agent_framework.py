import pytest

from tests.frameworks.contract import MODEL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ADMISSION, ASK
from tests.frameworks.model_server import Turn
from tests.frameworks.steering.shared import BLOCKED, Weather, either_answer


@pytest.fixture
def agent(case):
    require("agent_framework")
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatCompletionClient

    client = OpenAIChatCompletionClient(model=MODEL, base_url=case.base_url, api_key="none")
    return Agent(client=client, name="forecaster", tools=[case.tool])


@either_answer
def test_asks_by_an_approval(agent, case, enforce, allows):
    from agent_framework import Message

    async def program():
        session = agent.create_session()
        (question,) = (await agent.run(case.question, session=session)).user_input_requests
        answer = Message("user", [question.to_function_approval_response(allows)])
        return (await agent.run(answer, session=session)).text

    report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
    assert (report.result, len(case.executed)) == (ADMISSION.text, 3 + allows)


def test_a_run_without_a_session_gets_the_failed_result(agent, case, enforce):
    async def program():
        return (await agent.run(case.question)).text

    report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
    assert (report.result, report.verdicts("tool")[-1]) == (ADMISSION.text, BLOCKED)


def test_typed_output_is_left_to_a_model_without_tools(agent, case, enforce, model_server):
    async def program():
        return (await agent.run(case.question, options={"response_format": Weather})).value

    assert enforce(program, [ASK, Turn('{"sky": "unknown"}')], max_turns=1).result == Weather(sky="unknown")
    assert model_server.requests[-1]["tool_choice"] == "none"
