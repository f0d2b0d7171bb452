"""A framework's own MCP tools give each call one step, with the verdict of a server that has no loopwatch."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from tests.frameworks.contract import AGENT, MODEL, require
from tests.frameworks.contract.scenarios import ADMISSION
from tests.frameworks.model_server import Call, Turn

require("mcp")

SERVER = """
import mcp.server
from mcp.types import CallToolResult

server = (getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP)("rooms")

def add(name, text, **reply):
    def tool(floor: int = 1) -> CallToolResult:
        return CallToolResult.model_validate({"content": [{"type": "text", "text": text}], **reply})
    server.tool(name, description="Rooms.")(tool)

add("book_room", "The booking system timed out.", isError=True)
add("hold_room", "That day is fully booked.", structuredContent={"status": "error"})
add("search_rooms", "No results found.")
add("getRoom", "Room 4 has a view.")
server.run()
"""
EXPECTED = {
    "book_room": ("failed", "timeout"),
    "hold_room": ("failed", "error_result"),
    "search_rooms": ("empty", None),
    "getRoom": ("ok", None),
}


def asking_for(names):
    return [*(Turn(calls=[Call(name)]) for name in names), ADMISSION]


async def agno(command, model_server):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat
    from agno.tools.mcp import MCPTools
    from mcp import StdioServerParameters

    model = OpenAIChat(MODEL, api_key="none", base_url=model_server.base_url)
    async with MCPTools(server_params=StdioServerParameters(**command), timeout_seconds=60) as tools:
        await Agent(name=AGENT, model=model, tools=[tools], telemetry=False).arun("A room?")


async def pydantic_ai(command, model_server):
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(model_server.base_url, api_key="none"))
    tools = MCPToolset(StdioTransport(**command, keep_alive=False), init_timeout=60)
    await Agent(model, name=AGENT, toolsets=[tools]).run("A room?")


async def strands(command, model_server):
    """Its session runs on another thread."""
    from mcp import StdioServerParameters, stdio_client
    from strands import Agent
    from strands.models.openai import OpenAIModel
    from strands.tools.mcp import MCPClient

    model = OpenAIModel(model_id=MODEL, client_args={"api_key": "none", "base_url": model_server.base_url})
    with MCPClient(lambda: stdio_client(StdioServerParameters(**command)), startup_timeout=60) as client:
        await Agent(model, tools=client.list_tools_sync(), callback_handler=None).invoke_async("A room?")


async def crewai(command, model_server):
    """It puts the whole command before a tool's name, and then cuts the name."""
    from crewai import LLM, Agent
    from crewai.mcp import MCPServerStdio

    model = LLM(model=MODEL, provider="openai", base_url=model_server.base_url, api_key="none")
    agent = Agent(role=AGENT, goal="Answer.", backstory="Brief.", llm=model, mcps=[MCPServerStdio(**command)])
    model_server.play([ADMISSION])
    await asyncio.to_thread(agent.kickoff, "Hello.")
    model_server.play(asking_for(tool["function"]["name"] for tool in model_server.requests[0]["tools"]))
    await asyncio.to_thread(agent.kickoff, "A room?")


# By the length of the server's file name, CrewAI leaves a tool's name whole, or cuts it after a word or inside one.
@pytest.mark.parametrize(
    ("program", "length"), [(agno, 1), (pydantic_ai, 1), (strands, 1), (crewai, 1), (crewai, 45), (crewai, 70)]
)
def test_each_call_has_one_step_with_the_servers_verdict(program, length, model_server, watch, tmp_path, monkeypatch):
    require(program.__name__)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (server := Path("s" * length + ".py")).write_text(SERVER)
    command = {"command": "python", "args": ["-E", str(server)]}  # -E ignores the path that starts loopwatch
    model_server.play(asking_for(EXPECTED))
    report = watch(lambda: asyncio.run(program(command, model_server)))
    assert [verdict[1:] for verdict in report.verdicts("tool")] == list(EXPECTED.values())
