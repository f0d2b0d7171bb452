"""A Strands agent, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/strands_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure), FDB-009 (failure ignored) and FDB-012 (ungrounded answer) in the spans.
"""

import boto3
from botocore.stub import Stubber
from strands import Agent, tool
from strands.models import BedrockModel


@tool
def get_weather(city: str) -> dict:
    """The weather in a city right now."""
    return {"status": "error", "message": f"the station in {city} timed out"}


model = BedrockModel(
    model_id="scripted", streaming=False, boto_session=boto3.Session("none", "none", None, "us-east-1")
)

# Stands in for the API.
api = Stubber(model.client)
asking = {"toolUse": {"toolUseId": "call_1", "name": "get_weather", "input": {"city": "Oslo"}}}
counts = {"usage": {"inputTokens": 9, "outputTokens": 9, "totalTokens": 18}, "metrics": {"latencyMs": 1}}
for block, reason in (asking, "tool_use"), ({"text": "It is sunny and 21 degrees in Oslo."}, "end_turn"):
    output = {"message": {"role": "assistant", "content": [block]}}
    api.add_response("converse", {"output": output, "stopReason": reason, **counts})
api.activate()

agent = Agent(model, name="forecaster", tools=[get_weather], callback_handler=None)
print(agent("What is the weather in Oslo?"))
