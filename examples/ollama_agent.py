"""A hand-written loop on the Ollama client, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/ollama_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure), FDB-009 (failure ignored) and FDB-012 (ungrounded answer) in the spans.
"""

import json

import httpx
from ollama import Client


def get_weather(city: str) -> dict:
    return {"status": "error", "message": f"the station in {city} timed out"}


# Stands in for the server.
asking = {"tool_calls": [{"function": {"name": "get_weather", "arguments": {"city": "Oslo"}}}]}
turns = iter([asking, {"content": "It is sunny and 21 degrees in Oslo."}])
api = httpx.MockTransport(
    lambda _: httpx.Response(200, json={"message": {"role": "assistant", **next(turns)}, "done": True})
)

client = Client(transport=api)
messages = [{"role": "user", "content": "What is the weather in Oslo?"}]
while (reply := client.chat("scripted", messages, tools=[get_weather]).message).tool_calls:
    messages.append(reply)
    for call in reply.tool_calls:
        result = json.dumps(get_weather(**call.function.arguments))
        messages.append({"role": "tool", "tool_name": call.function.name, "content": result})
print(reply.content)
