import asyncio

import pytest

from tests.frameworks.contract import WITHHELD, require
from tests.frameworks.contract.scenarios import ANSWER, BAD, GOOD

require("pydantic_ai")
import pydantic_ai as ai  # noqa: E402
from pydantic_ai.capabilities import AbstractCapability  # noqa: E402
from pydantic_ai.models.function import FunctionModel  # noqa: E402

ASK = ai.ToolCallPart("get_weather", {"city": "Oslo"})
SAY = ai.TextPart(ANSWER.text)


def agent_with(result, parts=(ASK, SAY), **options):
    def get_weather(city: str) -> dict:
        if isinstance(result, Exception):
            raise result
        return result

    turns = iter(parts)
    return ai.Agent(FunctionModel(lambda *_: ai.ModelResponse([next(turns)])), tools=[get_weather], **options)


def run(agent):
    return asyncio.run(agent.run("The weather?"))


def test_an_agent_still_takes_its_name_from_its_variable(watch):
    async def program():
        forecaster = agent_with(GOOD)
        async with forecaster.iter("The weather?") as nodes:
            async for _ in nodes:
                pass

    assert watch(lambda: asyncio.run(program())).verdicts("agent") == [("forecaster", "ok", None)]


@pytest.mark.parametrize(
    ("result", "asked", "verdict"),
    [
        (ai.ModelRetry("name a bigger place"), ASK, ("failed", "invalid_arguments")),
        (GOOD, ai.ToolCallPart("get_weather", {"town": 1}), ("failed", "invalid_arguments")),
        (GOOD, ai.ToolCallPart("get_wether", {}), ("failed", "invalid_arguments")),
        (ai.ToolReturn(BAD), ASK, ("failed", "timeout")),
    ],
    ids=["retry", "invalid", "unknown", "wrapped"],
)
def test_failures_that_the_model_is_told_of(result, asked, verdict, watch):
    report = watch(lambda: run(agent_with(result, (asked, SAY))))
    assert report.verdicts("tool") == [(asked.tool_name.replace("get_wether", "(unknown tool)"), *verdict)]
    assert [delivery for _, delivery, _ in report.fates] == ["delivered"]


def test_a_tool_that_defers_itself_is_one_paused_step(watch):
    report = watch(lambda: run(agent_with(ai.ApprovalRequired(), output_type=[str, ai.DeferredToolRequests])))
    assert report.verdicts("tool") == [("get_weather", "paused", None)]
    assert [run.state for run in report.runs] == ["paused"]


def test_structured_output_is_an_answer(watch):
    output = ai.ToolCallPart("final_result", {"response": ["sunny and warm in Oslo"]})
    report = watch(lambda: run(agent_with(BAD, (ASK, output), output_type=list[str], name="forecaster")))
    assert report.fates == [("forecaster", "delivered", "ignored")]


def test_a_capability_that_withholds_a_result_is_named(watch):
    class NoWeather(AbstractCapability):
        async def after_tool_execute(self, ctx, **_):
            return WITHHELD

    report = watch(lambda: run(agent_with(GOOD, capabilities=[NoWeather()])))
    (finding,) = [finding for finding in report.findings if finding.code == "FDB-007"]
    assert "NoWeather" in finding.message


def test_a_tool_that_calls_an_mcp_server_is_one_step(watch):
    require("mcp")
    from mcp import Client
    from mcp.server import MCPServer

    server = MCPServer("weather")
    server.add_tool(lambda city: BAD, "get_weather")

    async def program():
        async with Client(server) as client:

            async def get_weather(city: str):
                return (await client.call_tool("get_weather", {"city": city})).content[0].text

            turns = iter((ASK, SAY))
            await ai.Agent(FunctionModel(lambda *_: ai.ModelResponse([next(turns)])), tools=[get_weather]).run("Hi")

    assert watch(lambda: asyncio.run(program())).verdicts("tool") == [("get_weather", "failed", "timeout")]


def test_each_attempt_of_a_fallback_model_is_a_step(watch):
    from pydantic_ai.models.fallback import FallbackModel

    def refuse(*_):
        raise ai.ModelHTTPError(503, "first")

    models = (
        FunctionModel(refuse, model_name="first"),
        FunctionModel(lambda *_: ai.ModelResponse([SAY]), model_name="next"),
    )
    report = watch(lambda: run(ai.Agent(FallbackModel(*models))))
    assert report.verdicts("model") == [("first", "failed", "unavailable"), ("next", "ok", None)]


def test_a_conversation_that_is_saved_and_loaded(watch):
    from pydantic_ai.conversation_store import InMemoryConversationStore

    async def program():
        store, result = InMemoryConversationStore(), await agent_with(BAD).run("The weather?")
        await store.load(result.conversation_id)
        await store.save(result)
        await store.load(result.conversation_id)

    steps = watch(lambda: asyncio.run(program())).of_kind("memory_read", "memory_write")
    assert [(step.name.rpartition(".")[2], step.verdict.outcome) for step in steps] == [
        ("load", "empty"),
        ("save", "ok"),
        ("load", "ok"),
    ]
