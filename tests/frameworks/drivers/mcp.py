import json
from typing import Any

from tests.frameworks.contract import MODEL, WITHHELD, Differs, Driver
from tests.frameworks.contract.hand_written import SCHEMA

TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": SCHEMA}}]


class Mcp(Driver):
    title = "MCP client"
    providers = ()
    module = "mcp.client.client"  # of version 2; CrewAI brings version 1, which has another API for servers
    enforces = True
    modes = ("async",)
    agent = "assistant"
    lacks = {
        "interrupt": "A client has no run to pause. A call that gives `InputRequiredResult` is `paused`.",
        "handoff": "The protocol has no agents.",
        "memory": "The protocol has no memory.",
    }
    differs = {
        "raises": Differs("The server does not tell the client what was raised.", tools=[("failed", "error_result")]),
    }
    notes = """
        `call_tool` is a tool step, unless a framework's tool around it is one already. A framework that calls its
        session from a background task gets two steps for one call. To see what a tool hides inside its server, follow
        [the recipe](recipes.md#mcp-servers).

        A fallback has to be a tool of the same server.
    """

    async def run(self, case):
        from mcp import Client
        from openai import AsyncOpenAI

        messages = [{"role": "user", "content": case.question}]
        async with Client(_server(case)) as tools, AsyncOpenAI(base_url=case.base_url, api_key="none") as model:
            while True:
                reply = await model.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS)
                messages.append(message := reply.choices[0].message)
                if not message.tool_calls:
                    return message.content
                messages += [await _call(tools.session, call, case) for call in message.tool_calls]


def _server(case):
    from mcp.server import MCPServer

    server = MCPServer("weather")

    @server.tool()
    def get_weather(city: str) -> Any:
        return case.look_up(city)

    @server.tool()
    def get_forecast(city: str) -> dict[str, Any]:
        return case.forecast(city)

    return server


async def _call(session, call, case):
    result = await session.call_tool(call.function.name, json.loads(call.function.arguments))
    text = "".join(block.text for block in result.content)
    text = {"trim": case.trim(text), "guardrail": WITHHELD}.get(case.feature, text)
    return {"role": "tool", "tool_call_id": call.id, "content": text}
