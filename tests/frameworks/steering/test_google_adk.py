import pytest

from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ADMISSION, ASK
from tests.frameworks.drivers import google_adk
from tests.frameworks.model_server import Turn
from tests.frameworks.steering.shared import GOODBYE, Weather, either_answer


@pytest.fixture
def send():
    require("google.adk")
    from google.adk.runners import InMemoryRunner
    from google.genai import types

    runners = {}

    async def send(agent, part):
        runner = runners.setdefault(agent.name, InMemoryRunner(agent=agent))
        runner.auto_create_session = True
        events = runner.run_async(user_id="user", session_id="session", new_message=types.UserContent(part))
        return [event async for event in events]

    return send


@either_answer
def test_asks_by_a_confirmation(send, case, enforce, allows):
    from google.genai import types

    async def program():
        agent = google_adk._root(case)
        events = await send(agent, case.question)
        (question,) = [call for event in events if event.long_running_tool_ids for call in event.get_function_calls()]
        answer = types.FunctionResponse(id=question.id, name=question.name, response={"confirmed": allows})
        return google_adk._answer(await send(agent, types.Part(function_response=answer)))

    report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
    assert (report.result, len(case.executed)) == (ADMISSION.text, 3 + allows)
    assert ("breaker_open" in report.requests[-1]) != allows


def test_typed_output_is_left_to_the_model(send, case, enforce, model_server):
    async def program():
        return google_adk._answer(await send(google_adk._root(case).clone({"output_schema": Weather}), "Hello."))

    assert enforce(program, [ASK, Turn('{"sky": "unknown"}')], max_turns=1).result == '{"sky": "unknown"}'
    assert model_server.requests[-1]["tool_choice"] in ("none", "required")


def test_a_loop_agent_stops(send, case, enforce):
    from google.adk.agents import LoopAgent

    async def program():
        return await send(LoopAgent(name="loop", sub_agents=[google_adk._root(case)]), case.question)

    events = enforce(program, [ASK], max_turns=2).result
    assert [event.content.parts[0].text for event in events if event.is_final_response()] == [GOODBYE]
