"""An ordinary MCP client, and a server in the same process. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/mcp_agent.py

The tool reports a timeout as a normal result, so the protocol's error flag stays off.
Look for FDB-003 (silent failure) in the spans.
"""

import asyncio

from mcp import Client
from mcp.server import MCPServer

server = MCPServer("weather")


@server.tool()
def get_weather(city: str) -> dict:
    return {"status": "error", "message": f"the station in {city} timed out"}


async def main():
    async with Client(server) as client:
        result = await client.call_tool("get_weather", {"city": "Oslo"})
    print("is_error:", result.is_error)


asyncio.run(main())
