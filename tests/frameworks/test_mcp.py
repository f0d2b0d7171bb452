import asyncio

import pytest

import loopwatch
from tests.frameworks.contract import require
from tests.frameworks.contract.scenarios import BAD

require("mcp.client.client")


def call_tool(city="Oslo"):
    from mcp import Client
    from mcp.server import MCPServer

    server = MCPServer("weather")

    @server.tool()
    def get_weather(city: str) -> dict:
        return BAD

    async def call():
        async with Client(server) as client:
            return await client.call_tool("get_weather", {"city": city})

    return asyncio.run(call())


@pytest.mark.parametrize(
    ("name", "city", "steps"),
    [
        ("weather_get_weather", "Rome", ["weather_get_weather"]),
        ("weather_GetWeather", "Rome", ["weather_GetWeather"]),
        ("forget_weather", "Rome", ["forget_weather", "get_weather"]),
        ("plan_20270104", "Rome", ["plan_20270104", "get_weather"]),
        ("look_outside", "Oslo", ["look_outside"]),
        ("plan_trip", "Rome", ["plan_trip", "get_weather"]),
    ],
)
def test_a_tool_that_stands_for_the_call_is_its_one_step(name, city, steps, watch):
    def outer(city):
        return call_tool()

    outer.__name__ = outer.__qualname__ = name
    report = watch(lambda: loopwatch.tool(outer)(city=city))
    assert [step.name for step in report.of_kind("tool")] == steps


def test_invalid_arguments_are_a_flagged_failure(watch):
    report = watch(lambda: call_tool(city=[]))
    assert report.result.is_error
    assert report.verdicts("tool") == [("get_weather", "failed", "invalid_arguments")]
    assert report.codes == set()


def test_a_call_that_needs_input_is_paused(watch):
    from mcp import Client
    from mcp.server import MCPServer
    from mcp.types import InputRequiredResult

    server = MCPServer("weather")

    @server.tool()
    def get_weather() -> InputRequiredResult:
        return InputRequiredResult(request_state="waiting")

    async def call():
        async with Client(server) as client:
            await client.session.call_tool("get_weather", allow_input_required=True)

    assert watch(lambda: asyncio.run(call())).verdicts("tool") == [("get_weather", "paused", None)]


@pytest.mark.parametrize("reply", [{"is_error": True}, {"structured_content": {"status": "error"}}], ids=str)
def test_a_failure_is_seen_under_a_tool_that_passes_on_only_the_text(reply, watch):
    from mcp import Client
    from mcp.server import MCPServer
    from mcp.types import CallToolResult, TextContent

    server = MCPServer("rooms")
    text = [TextContent(type="text", text="That day is fully booked.")]

    @server.tool(name="book_room")
    def served() -> CallToolResult:
        return CallToolResult(content=text, **reply)

    @loopwatch.tool
    async def book_room():
        async with Client(server) as client:
            return (await client.call_tool("book_room")).content[0].text

    assert watch(lambda: asyncio.run(book_room())).verdicts("tool") == [("book_room", "failed", "error_result")]
