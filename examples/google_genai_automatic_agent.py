"""The Gemini client's automatic function calling, with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/google_genai_automatic_agent.py

Its tool reports a timeout as a normal result, and its model makes up an answer. Nothing raises.
Look for FDB-003 (silent failure), FDB-009 (failure ignored) and FDB-012 (ungrounded answer) in the spans.
"""

import httpx
from google import genai


def get_weather(city: str) -> dict:
    return {"status": "error", "message": f"the station in {city} timed out"}


# Stands in for the API.
asking = {"functionCall": {"name": "get_weather", "args": {"city": "Oslo"}}}
turns = iter([asking, {"text": "It is sunny and 21 degrees in Oslo."}])
api = httpx.MockTransport(
    lambda _: httpx.Response(200, json={"candidates": [{"content": {"role": "model", "parts": [next(turns)]}}]})
)

client = genai.Client(api_key="none", vertexai=False, http_options={"httpx_client": httpx.Client(transport=api)})
chat = client.chats.create(model="scripted", config={"tools": [get_weather]})
print(chat.send_message("What is the weather in Oslo?").text)
