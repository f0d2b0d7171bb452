import asyncio
import json

import pytest

import loopwatch
from tests.frameworks.contract.driver import require
from tests.frameworks.contract.scenarios import ADMISSION, ASK
from tests.frameworks.model_server import Call, Turn
from tests.frameworks.steering.shared import GOODBYE, Weather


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
