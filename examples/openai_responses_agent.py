"""A hand-written loop on OpenAI's Responses, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/openai_responses_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure) and FDB-009 (failure ignored) in the spans.
"""

import json

import httpx2
from openai import OpenAI


def get_weather(city: str) -> dict:
    return {"status": "error", "message": f"the station in {city} timed out"}


# Stands in for the API.
asking = {"type": "function_call", "call_id": "call_1", "name": "get_weather", "arguments": '{"city": "Oslo"}'}
answer = {"type": "message", "content": [{"type": "output_text", "text": "It is sunny and 21 degrees in Oslo."}]}
turns = iter([{"id": "resp_1", "output": [asking]}, {"id": "resp_2", "output": [answer]}])
api = httpx2.MockTransport(lambda _: httpx2.Response(200, json=next(turns)))

client = OpenAI(api_key="none", http_client=httpx2.Client(transport=api))
tools = [{"type": "function", "name": "get_weather", "parameters": {"type": "object"}}]
response = client.responses.create(model="scripted", input="What is the weather in Oslo?", tools=tools)
while calls := [item for item in response.output if item.type == "function_call"]:
    results = []
    for call in calls:
        result = get_weather(**json.loads(call.arguments))
        results.append({"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(result)})
    response = client.responses.create(model="scripted", input=results, tools=tools, previous_response_id=response.id)
print(response.output_text)
