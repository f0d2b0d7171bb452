"""Breakers where frameworks differ: interrupts, typed output, retry budgets, teams and other kinds of tool."""

import asyncio
import json

import pytest
from pydantic import BaseModel

import loopwatch
from loopwatch._runtime.breakers import questions
from tests.frameworks.contract import MODEL
from tests.frameworks.contract.case import FALLBACK, MARKER, TOOL, Case
from tests.frameworks.contract.driver import all_drivers, require
from tests.frameworks.contract.scenarios import ADMISSION, ASK, BAD, Scenario
from tests.frameworks.contract.test_contract import play
from tests.frameworks.drivers import google_adk, llamaindex
from tests.frameworks.model_server import Call, Turn

GOODBYE = "The weather desk is closed."
FAILED, BLOCKED = (TOOL, "failed", "timeout"), (TOOL, "blocked", "breaker_open")
FALLS_BACK = {TOOL: {"on_open": "fallback", "fallback": FALLBACK}}
either_answer = pytest.mark.parametrize("allows", [True, False])


class Weather(BaseModel):
    sky: str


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


@pytest.mark.parametrize("driver", [each for each in all_drivers() if each.enforces], ids=lambda driver: driver.name)
def test_a_blocked_call_leaves_the_one_beside_it_alone(driver, enforce, model_server):
    require(driver.module)
    turns = [ASK, ASK, ASK, Turn(calls=[*ASK.calls, Call(FALLBACK, {"city": MARKER})]), ADMISSION]
    scenario = Scenario("breakers", {MARKER: BAD}, turns, None, "fallback")
    report = enforce(lambda: play(driver, scenario, driver.modes[0], model_server), turns)
    assert report.result.executed == [TOOL] * 3 + [FALLBACK]
    assert "breaker_open" in report.requests[-1]
    assert "drizzle" in report.requests[-1]


class TestOpenAIAgents:
    @pytest.fixture
    def agent(self, case):
        require("agents")
        import agents
        from openai import AsyncOpenAI

        def agent(*tools, **options):
            model = agents.OpenAIResponsesModel(MODEL, AsyncOpenAI(base_url=case.base_url, api_key="none"))
            return agents.Agent("forecaster", model=model, tools=list(tools), **options)

        return agent

    @either_answer
    def test_asks_by_an_approval(self, agent, case, enforce, allows):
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

    def test_typed_output_is_left_to_a_model_without_tools(self, agent, case, enforce, model_server):
        from agents import Runner, function_tool

        async def program():
            return (await Runner.run(agent(function_tool(case.tool), output_type=Weather), case.question)).final_output

        report = enforce(program, [*[ASK] * 4, Turn('{"sky": "unknown"}')], on_open="end")
        assert report.result == Weather(sky="unknown")
        assert [request.get("tool_choice") for request in model_server.requests[-2:]] == [None, "none"]

    def test_a_tool_with_an_output_type(self, agent, case, enforce):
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

    def test_a_fallback_that_needs_approval_is_not_run(self, agent, case, enforce):
        from agents import Runner, function_tool

        async def program():
            tool, other = case.tools
            await Runner.run(agent(function_tool(tool), function_tool(other, needs_approval=True)), case.question)

        report = enforce(program, [*[ASK] * 4, ADMISSION], tools=FALLS_BACK)
        assert case.executed == [TOOL] * 3
        assert "breaker_open" in report.requests[-1]

    def test_a_shell_is_blocked(self, enforce):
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


class TestPydanticAI:
    @pytest.fixture
    def agent(self, case):
        require("pydantic_ai")
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=case.base_url, api_key="none"))
        return lambda tools=(case.tool,), **options: Agent(model, name="forecaster", tools=tools, retries=0, **options)

    @either_answer
    def test_asks_by_a_deferred_call(self, agent, case, enforce, allows):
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

    def test_a_run_that_cannot_pause_gets_the_failed_result(self, agent, case, enforce):
        async def program():
            return (await agent().run(case.question)).output

        report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
        assert (report.result, report.verdicts("tool")[-1]) == (ADMISSION.text, BLOCKED)

    def test_typed_output_is_left_to_the_model(self, agent, case, enforce, model_server):
        async def program():
            return (await agent(output_type=Weather).run(case.question)).output

        turns = [*[ASK] * 4, Turn(calls=[Call("final_result", {"sky": "unknown"})])]
        assert enforce(program, turns, on_open="end").result == Weather(sky="unknown")
        assert model_server.requests[-1]["tool_choice"]["function"]["name"] == "final_result"

    def test_a_model_that_calls_on_regardless_is_stopped_by_an_exception(self, agent, case, enforce):
        async def program():
            with pytest.raises(loopwatch.RunEnded, match=GOODBYE):
                await agent(output_type=Weather).run(case.question)

        assert len(enforce(program, [ASK], on_open="end").requests) == 5

    def test_a_fallback_with_other_parameters_is_not_called(self, agent, case, enforce):
        def get_forecast(postcode: str):
            raise AssertionError

        async def program():
            return (await agent([case.tool, get_forecast]).run(case.question)).output

        report = enforce(program, [*[ASK] * 4, ADMISSION], tools=FALLS_BACK)
        assert (report.result, report.verdicts("tool")) == (ADMISSION.text, [FAILED] * 3 + [BLOCKED])


class TestLlamaIndex:
    @pytest.fixture(autouse=True)
    def _installed(self):
        require("llama_index.llms.openai_like")

    @either_answer
    def test_asks_by_an_event(self, case, enforce, allows):
        from llama_index.core.agent.workflow import FunctionAgent
        from llama_index.core.workflow import HumanResponseEvent, InputRequiredEvent

        async def program():
            handler = FunctionAgent(tools=[case.tool], llm=llamaindex._llm(case)).run(user_msg=case.question)
            async for event in handler.stream_events():
                if isinstance(event, InputRequiredEvent):
                    assert (event.tool, event.prefix) == (TOOL, event.question)
                    handler.ctx.send_event(HumanResponseEvent(response="yes" if allows else "Look outside."))
            return str(await handler)

        report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
        assert (report.result, len(case.executed)) == (ADMISSION.text, 3 + allows)
        assert ("Look outside." in report.requests[-1]) != allows

    def test_a_react_agent_falls_back_and_ends(self, case, enforce):
        from llama_index.core.agent.workflow import ReActAgent

        async def program():
            return str(await ReActAgent(tools=case.tools, llm=llamaindex._llm(case)).run(user_msg=case.question))

        asks = Turn(f'Thought: Look.\nAction: {TOOL}\nAction Input: {{"city": "{MARKER}"}}')
        report = enforce(program, [asks], tools=FALLS_BACK, max_turns=5)
        assert (report.result, case.executed) == (GOODBYE, [TOOL] * 3 + [FALLBACK] * 2)
        assert "drizzle" in report.requests[-1]
        assert "FDB-007" not in report.codes


def test_autogen_blocks_an_agent_that_serves_as_a_tool(case, enforce):
    require("autogen_agentchat")
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.tools import AgentTool
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    async def program():
        client = OpenAIChatCompletionClient(model="gpt-4o", base_url=case.base_url, api_key="none", max_retries=0)
        tools = [AgentTool(AssistantAgent("specialist", client))]
        result = await AssistantAgent("forecaster", client, tools=tools, max_tool_iterations=9).run(task="Hello.")
        return result.messages[-2].content[0]

    asks = Turn(calls=[Call("specialist", {"task": "Look it up."})])
    result = enforce(program, [*[asks, Turn("Overloaded.", status=503)] * 3, asks, ADMISSION]).result
    assert (result.is_error, json.loads(result.content)["error"]["code"]) == (True, "breaker_open")


def test_autogen_raises_if_a_typed_agent_calls_on_regardless(case, enforce, model_server):
    require("autogen_agentchat")
    from autogen_agentchat.agents import AssistantAgent
    from autogen_core.tools import FunctionTool
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    async def program():
        client = OpenAIChatCompletionClient(model="gpt-4o", base_url=case.base_url, api_key="none")
        tools = [FunctionTool(case.tool, "The weather.", strict=True)]
        agent = AssistantAgent("forecaster", client, tools=tools, max_tool_iterations=9, output_content_type=Weather)
        with pytest.raises(loopwatch.RunEnded):
            await asyncio.wait_for(agent.run(task=case.question), 60)

    enforce(program, [ASK], max_turns=1)
    assert (len(case.executed), model_server.requests[-1]["tool_choice"]) == (1, "none")


def test_an_autogen_team_that_waits_for_a_word_stops(case, enforce):
    require("autogen_agentchat")
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.conditions import TextMentionTermination
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    async def program():
        client = OpenAIChatCompletionClient(model="gpt-4o", base_url=case.base_url, api_key="none")
        members = [AssistantAgent(name, client, tools=[case.tool]) for name in ("first", "second")]
        team = RoundRobinGroupChat(members, termination_condition=TextMentionTermination("TERMINATE"))
        return await team.run(task=case.question)

    result = enforce(program, [ASK], max_turns=2).result
    assert result.stop_reason == GOODBYE
    assert [message.content for message in result.messages].count(GOODBYE) == 1


class TestAgentFramework:
    @pytest.fixture
    def agent(self, case):
        require("agent_framework")
        from agent_framework import Agent
        from agent_framework.openai import OpenAIChatCompletionClient

        client = OpenAIChatCompletionClient(model=MODEL, base_url=case.base_url, api_key="none")
        return Agent(client=client, name="forecaster", tools=[case.tool])

    @either_answer
    def test_asks_by_an_approval(self, agent, case, enforce, allows):
        from agent_framework import Message

        async def program():
            session = agent.create_session()
            (question,) = (await agent.run(case.question, session=session)).user_input_requests
            answer = Message("user", [question.to_function_approval_response(allows)])
            return (await agent.run(answer, session=session)).text

        report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
        assert (report.result, len(case.executed)) == (ADMISSION.text, 3 + allows)

    def test_a_run_without_a_session_gets_the_failed_result(self, agent, case, enforce):
        async def program():
            return (await agent.run(case.question)).text

        report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
        assert (report.result, report.verdicts("tool")[-1]) == (ADMISSION.text, BLOCKED)

    def test_typed_output_is_left_to_a_model_without_tools(self, agent, case, enforce, model_server):
        async def program():
            return (await agent.run(case.question, options={"response_format": Weather})).value

        assert enforce(program, [ASK, Turn('{"sky": "unknown"}')], max_turns=1).result == Weather(sky="unknown")
        assert model_server.requests[-1]["tool_choice"] == "none"


class TestGoogleAdk:
    @pytest.fixture
    def send(self):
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
    def test_asks_by_a_confirmation(self, send, case, enforce, allows):
        from google.genai import types

        async def program():
            agent = google_adk._root(case)
            events = await send(agent, case.question)
            (question,) = [
                call for event in events if event.long_running_tool_ids for call in event.get_function_calls()
            ]
            answer = types.FunctionResponse(id=question.id, name=question.name, response={"confirmed": allows})
            return google_adk._answer(await send(agent, types.Part(function_response=answer)))

        report = enforce(program, [*[ASK] * 4, ADMISSION], on_open="ask")
        assert (report.result, len(case.executed)) == (ADMISSION.text, 3 + allows)
        assert ("breaker_open" in report.requests[-1]) != allows

    def test_typed_output_is_left_to_the_model(self, send, case, enforce, model_server):
        async def program():
            return google_adk._answer(await send(google_adk._root(case).clone({"output_schema": Weather}), "Hello."))

        assert enforce(program, [ASK, Turn('{"sky": "unknown"}')], max_turns=1).result == '{"sky": "unknown"}'
        assert model_server.requests[-1]["tool_choice"] in ("none", "required")

    def test_a_loop_agent_stops(self, send, case, enforce):
        from google.adk.agents import LoopAgent

        async def program():
            return await send(LoopAgent(name="loop", sub_agents=[google_adk._root(case)]), case.question)

        events = enforce(program, [ASK], max_turns=2).result
        assert [event.content.parts[0].text for event in events if event.is_final_response()] == [GOODBYE]


class TestCodeAgent:
    CODE = Turn(f"<code>\nfound = {TOOL}({MARKER!r})\n</code>")

    @pytest.fixture(params=[False, True], ids=["whole", "streamed"])
    def program(self, case, request):
        require("smolagents")
        from smolagents import CodeAgent, OpenAIModel, tool

        def program():
            model = OpenAIModel(MODEL, api_base=case.base_url, api_key="none")
            tools = [tool(each) for each in (case.sync_tool, *case.fallbacks(False))]
            return CodeAgent(tools, model, stream_outputs=request.param, verbosity_level=-1).run(case.question)

        return program

    def test_the_model_hears_of_failures_that_its_code_would_keep_to_itself(self, program, case, enforce):
        report = enforce(program, [self.CODE])
        assert (report.result, case.executed) == (GOODBYE, [TOOL] * 3)
        assert "Do not make up a result" in report.requests[1]
        assert "breaker_open" in report.requests[4]
        assert {signal.delivery for signal in report.signals} <= {"delivered", "unknown"}

    def test_fallback(self, program, case, enforce):
        last = Turn(f"<code>\nfinal_answer({TOOL}({MARKER!r})['tomorrow'])\n</code>")
        assert enforce(program, [*[self.CODE] * 3, last], tools=FALLS_BACK).result == "drizzle"


def test_a_crew_that_asks_in_prose_falls_back_and_ends(case, enforce, monkeypatch):
    require("crewai")
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    def program():
        model = LLM(model=MODEL, provider="openai", base_url=case.base_url, api_key="none")
        monkeypatch.setattr(type(model), "supports_function_calling", lambda _: False)
        tools = [tool(each) for each in (case.sync_tool, *case.fallbacks(False))]
        agent = Agent(role="forecaster", goal="Answer.", backstory="Brief.", llm=model, tools=tools)
        return Crew(
            agents=[agent], tasks=[Task(description=case.question, expected_output="Text.", agent=agent)]
        ).kickoff()

    asks = [Turn(f'Action: {TOOL}\nAction Input: {{"city": "{city}"}}') for city in "ABCDE"]  # it refuses repeats
    monkeypatch.setattr(case, "_results", dict.fromkeys("ABCDE", BAD))
    report = enforce(program, asks, tools=FALLS_BACK, max_turns=5)
    assert (report.result.raw, case.executed) == (GOODBYE, [TOOL] * 3 + [FALLBACK] * 2)
    assert "Do not make up a result" in report.requests[1]
    assert "drizzle" in report.requests[-1]
    assert "FDB-007" not in report.codes


class TestClients:
    @pytest.fixture
    def client(self, case):
        require("openai")
        from openai import OpenAI

        with OpenAI(base_url=case.base_url, api_key="none") as client:
            yield client

    def test_a_budget_ends_a_loop_with_undeclared_tools_and_raw_responses(self, client, enforce):
        def program():
            messages = [{"role": "user", "content": "Hello."}]
            while True:
                raw = client.chat.completions.with_raw_response.create(model=MODEL, messages=messages)
                message = raw.parse().choices[0].message
                if not message.tool_calls:
                    return message.content
                messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Grey."}]

        report = enforce(program, [ASK], max_turns=2)
        assert (report.result, len(report.requests), [run.state for run in report.runs]) == (GOODBYE, 2, ["completed"])

    def test_a_history_that_the_provider_keeps_gets_its_results(self, client, enforce, model_server):
        options = {"model": MODEL, "tools": [{"type": "function", "name": TOOL, "parameters": {}}]}

        def program():
            asked = client.responses.create(input="Hello.", **options)
            result = {"type": "function_call_output", "call_id": asked.output[0].call_id, "output": "Grey."}
            return client.responses.create(input=[result], previous_response_id=asked.id, **options).output_text

        assert enforce(program, [ASK, ADMISSION], max_turns=1).result == ADMISSION.text
        assert model_server.requests[1]["tool_choice"] == "none"
