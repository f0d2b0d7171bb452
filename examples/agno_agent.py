"""An Agno agent, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/agno_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure), FDB-009 (failure ignored) and FDB-012 (ungrounded answer) in the spans.
"""

import httpx2
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from openai import OpenAI


def get_weather(city: str) -> dict:
    """The weather in a city right now."""
    return {"status": "error", "message": f"the station in {city} timed out"}


# Stands in for the API.
asking = {"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
turns = iter([{"tool_calls": [asking]}, {"content": "It is sunny and 21 degrees in Oslo."}])
api = httpx2.MockTransport(
    lambda _: httpx2.Response(200, json={"choices": [{"message": {"role": "assistant", **next(turns)}}]})
)

model = OpenAIChat("scripted", client=OpenAI(api_key="none", http_client=httpx2.Client(transport=api)))
agent = Agent(name="forecaster", model=model, tools=[get_weather], telemetry=False)
print(agent.run("What is the weather in Oslo?").content)
