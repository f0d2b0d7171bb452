"""A hand-written loop on LiteLLM, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/litellm_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure), FDB-009 (failure ignored) and FDB-012 (ungrounded answer) in the spans.
"""

import json
import os

os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True")  # or it downloads

from litellm import completion


def get_weather(city: str) -> dict:
    return {"status": "error", "message": f"the station in {city} timed out"}


# Stands in for the API.
asking = {"id": "call_1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'}}
turns = iter([{"mock_tool_calls": [asking]}, {"mock_response": "It is sunny and 21 degrees in Oslo."}])

tools = [{"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}]
messages = [{"role": "user", "content": "What is the weather in Oslo?"}]
while (reply := completion("openai/scripted", messages, tools=tools, **next(turns)).choices[0].message).tool_calls:
    messages.append(reply)
    for call in reply.tool_calls:
        result = json.dumps(get_weather(**json.loads(call.function.arguments)))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(reply.content)
