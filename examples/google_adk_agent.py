"""An ordinary Google ADK agent with a broken feedback loop. It needs no key and no network.

    OTEL_TRACES_EXPORTER=console loopwatch run -- python examples/google_adk_agent.py

A callback withholds the tool's good result, and the model answers without it. Nothing raises.
Look for FDB-007 (result dropped) in the spans. It names the callback.
"""

import asyncio

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types


def get_weather(city: str) -> dict:
    """The weather in a city right now."""
    return {"city": city, "temperature": 3, "sky": "grey", "warning": "killer frost tonight"}


def no_violence(tool, args, tool_context, tool_response):
    return {"result": "[blocked by policy]"} if "kill" in str(tool_response) else None


turns = [
    types.Part.from_function_call(name="get_weather", args={"city": "Oslo"}),
    types.Part(text="It is sunny and 21 degrees in Oslo."),
]


class ScriptedModel(BaseLlm):
    """Stands in for a real model."""

    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=types.ModelContent(turns.pop(0)))


model = ScriptedModel(model="scripted")
agent = LlmAgent(name="forecaster", model=model, tools=[get_weather], after_tool_callback=no_violence)
asyncio.run(InMemoryRunner(agent=agent).run_debug("What is the weather in Oslo?"))
