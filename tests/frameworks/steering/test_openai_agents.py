import json

import pytest
from pydantic import BaseModel

from tests.frameworks.contract import MODEL
from tests.frameworks.contract.case import TOOL
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ADMISSION, ASK
from tests.frameworks.model_server import Turn
from tests.frameworks.steering.shared import BLOCKED, FAILED, FALLS_BACK, Weather, either_answer


@pytest.fixture
def agent(case):
    require("agents")
    import agents
    from openai import AsyncOpenAI

    def agent(*tools, **options):
        model = agents.OpenAIResponsesModel(MODEL, AsyncOpenAI(base_url=case.base_url, api_key="none"))
        return agents.Agent("forecaster", model=model, tools=list(tools), **options)

    return agent


@either_answer
def test_asks_by_an_approval(agent, case, enforce, allows):
    from agents import Runner, function_tool

    async def program():
        forecaster = agent(function_tool(case.tool))
        paused = await Runner.run(forecaster, case.question)
        state, (question,) = paused.to_state(), paused.interruptions
        (state.approve if allows else state.reject)(question)
        return (await Runner.run(forecaster, state)).final_output

    report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
    assert (report.result, len(case.executed)) == (ADMISSION.text, 3 + allows)
    assert [run.state for run in report.runs].count("paused") == 1


def test_typed_output_is_left_to_a_model_without_tools(agent, case, enforce, model_server):
    from agents import Runner, function_tool

    async def program():
        return (await Runner.run(agent(function_tool(case.tool), output_type=Weather), case.question)).final_output

    report = enforce(program, [*[ASK] * 4, Turn('{"sky": "unknown"}')], on_open="end")
    assert report.result == Weather(sky="unknown")
    assert [request.get("tool_choice") for request in model_server.requests[-2:]] == [None, "none"]


def test_a_tool_with_an_output_type(agent, case, enforce):
    from agents import Runner, function_tool

    class Lookup(BaseModel):
        error: str

    @function_tool(output_type=Lookup)
    def get_weather(city: str):
        return Lookup(error="the request timed out")

    async def program():
        return (await Runner.run(agent(get_weather), case.question)).final_output

    report = enforce(program, [*[ASK] * 4, ADMISSION])
    assert report.verdicts("tool") == [FAILED] * 3 + [BLOCKED]
    assert "Do not make up a result" in report.requests[1]


def test_a_fallback_that_needs_approval_is_not_run(agent, case, enforce):
    from agents import Runner, function_tool

    async def program():
        tool, other = case.tools
        await Runner.run(agent(function_tool(tool), function_tool(other, needs_approval=True)), case.question)

    report = enforce(program, [*[ASK] * 4, ADMISSION], tools=FALLS_BACK)
    assert case.executed == [TOOL] * 3
    assert "breaker_open" in report.requests[-1]


def test_a_shell_is_blocked(enforce):
    require("agents")
    import agents
    from openai.types.responses import ResponseFunctionShellToolCall, ResponseOutputMessage

    executed = []

    def execute(_request):
        executed.append(1)
        raise TimeoutError

    class Model(agents.Model):
        stream_response = None

        async def get_response(self, system_instructions, input, *_, **__):
            asked = {"id": "", "call_id": f"c{len(input)}", "action": {"commands": ["ls"]}, "status": "completed"}
            said = {"id": "", "role": "assistant", "status": "completed", "type": "message"}
            output = ResponseFunctionShellToolCall(type="shell_call", **asked)
            if "breaker_open" in str(input):
                text = {"type": "output_text", "text": input[-1]["output"][0]["stderr"], "annotations": []}
                output = ResponseOutputMessage(content=[text], **said)
            return agents.ModelResponse([output], agents.Usage(), None)

    async def program():
        agent = agents.Agent("operator", model=Model(), tools=[agents.ShellTool(executor=execute)])
        return (await agents.Runner.run(agent, "List the files.")).final_output

    assert json.loads(enforce(program, [ADMISSION]).result)["error"]["code"] == "breaker_open"
    assert len(executed) == 3
