"""A hand-written loop on Bedrock's Converse, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/bedrock_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure), FDB-009 (failure ignored) and FDB-012 (ungrounded answer) in the spans.
"""

import boto3
from botocore.stub import Stubber


def get_weather(city: str) -> dict:
    return {"status": "error", "message": f"the station in {city} timed out"}


client = boto3.client("bedrock-runtime", "us-east-1", aws_access_key_id="none", aws_secret_access_key="none")

# Stands in for the API.
api = Stubber(client)
asking = {"toolUse": {"toolUseId": "call_1", "name": "get_weather", "input": {"city": "Oslo"}}}
counts = {"usage": {"inputTokens": 9, "outputTokens": 9, "totalTokens": 18}, "metrics": {"latencyMs": 1}}
for block, reason in (asking, "tool_use"), ({"text": "It is sunny and 21 degrees in Oslo."}, "end_turn"):
    output = {"message": {"role": "assistant", "content": [block]}}
    api.add_response("converse", {"output": output, "stopReason": reason, **counts})
api.activate()

tools = {"tools": [{"toolSpec": {"name": "get_weather", "inputSchema": {"json": {"type": "object"}}}}]}
messages = [{"role": "user", "content": [{"text": "What is the weather in Oslo?"}]}]
while True:
    reply = client.converse(modelId="scripted", messages=messages, toolConfig=tools)["output"]["message"]
    results = [
        {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"json": get_weather(**use["input"])}]}}
        for block in reply["content"]
        if (use := block.get("toolUse"))
    ]
    if not results:
        break
    messages += [reply, {"role": "user", "content": results}]
print(reply["content"][0]["text"])
